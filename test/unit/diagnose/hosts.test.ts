import {describe, expect, it} from 'vitest'
import {exitOfCheck} from '../../../src/diagnose/check-report.js'
import {checkHosts} from '../../../src/diagnose/hosts/check.js'
import {sourceOf} from '../../../src/fleet/sources/files/index.js'
import {unknown} from '../../../src/model/seen.js'
import {condition, NOW, object, TestFleet} from './fleet.js'

const vmi = (name) => `VirtualMachineInstance/${name}`
const MIGRATABLE = condition('LiveMigratable')
const PINNED = condition('LiveMigratable', 'False', 'DisksNotLiveMigratable', 'its volume is not shared')
const REPLICA_SET = {
  apiVersion: 'kubevirt.io/v1',
  kind: 'VirtualMachineInstanceReplicaSet',
  name: 'r',
  uid: 'r',
}
const LEASE = 'Lease/controller-leader-election-capk'
const HOSTNAME = 'kubernetes.io/hostname'

/** Control plane cp, w0 and w1, on host-1 to host-3; workers w2 on host-1 and w3 on host-2. All under External. */
class Hosts extends TestFleet {
  constructor() {
    super(4)
    this.remove('Node/host-1').runBy('capk-controller-manager')
    for (const name of ['host-1', 'host-2', 'host-3'])
      this.add(
        object('v1', 'Node', name, {
          metadata: {labels: {[HOSTNAME]: name, 'kubevirt.io/schedulable': 'true'}},
          status: {allocatable: {memory: '64Gi'}, conditions: [condition('Ready')]},
        }),
      )
    const labels = {'cluster.x-k8s.io/control-plane': '', 'cluster.x-k8s.io/deployment-name': null}
    for (const name of ['w0', 'w1']) this.patch(`Machine/${name}`, {metadata: {labels}})
    this.patch('KubeadmControlPlane/blue', {spec: {replicas: 3}, status: {replicas: 3, readyReplicas: 3}})
    this.patch('MachineDeployment/md', {spec: {replicas: 2}, status: {replicas: 2, readyReplicas: 2}})
    this.patch('MachineSet/md-1', {spec: {replicas: 2}})
    for (const [name, host] of Object.entries({cp: 1, w0: 2, w1: 3, w2: 1, w3: 2}))
      this.on(name, `host-${host}`).spec(name, {
        evictionStrategy: 'External',
        domain: {memory: {guest: '4Gi'}, devices: {disks: [{name: 'root'}]}},
        volumes: [{name: 'root', dataVolume: {name: `${name}-root`}}],
      })
  }

  /** A pod of this Deployment holds the provider's Lease. Without `args`, the Deployment is not seen. */
  runBy(name, args?) {
    const spec = {template: {spec: {containers: [{name: 'manager', args}]}}}
    if (args) this.add(object('apps/v1', 'Deployment', name, {metadata: {namespace: 'capk-system'}, spec}))
    return this.patch(LEASE, {spec: {holderIdentity: `${name}-5d8f7c-x2x9k_1`}})
  }

  onExternalInfra() {
    return this.patch('KubevirtCluster/blue', {spec: {infraClusterSecretRef: {name: 'infra'}}})
  }

  on(name, nodeName) {
    return this.patch(vmi(name), {status: {nodeName}})
  }

  spec(name, spec) {
    return this.patch(vmi(name), {spec})
  }

  migrating(...names) {
    for (const name of names) this.spec(name, {evictionStrategy: 'LiveMigrate'}).set(vmi(name), MIGRATABLE)
    return this
  }

  ephemeral(...names) {
    for (const name of names) this.spec(name, {volumes: [{name: 'root', containerDisk: {image: 'node'}}]})
    return this
  }

  memory(memory, ...hosts) {
    for (const host of hosts) this.patch(`Node/${host}`, {status: {allocatable: {memory}}})
    return this
  }

  stranger(spec, metadata = {}) {
    const status = {phase: 'Running', nodeName: 'host-1', conditions: [condition('Ready'), PINNED]}
    return this.add(
      object('kubevirt.io/v1', 'VirtualMachineInstance', 'db', {
        metadata: {namespace: 'z', ...metadata},
        spec,
        status,
      }),
    )
  }

  localDisk(name, host) {
    const required = {
      nodeSelectorTerms: [{matchExpressions: [{key: HOSTNAME, operator: 'In', values: [host]}]}],
    }
    return this.add(
      object('v1', 'PersistentVolumeClaim', `${name}-root`, {
        spec: {volumeName: 'pv'},
        status: {phase: 'Bound'},
      }),
      object('v1', 'PersistentVolume', 'pv', {
        metadata: {namespace: undefined},
        spec: {nodeAffinity: {required}},
      }),
    )
  }

  /** `refuses` is asked about each read. */
  check(names = ['host-1'], refuses = (_kind, _namespace, _role) => false) {
    const source = this.source()
    for (const method of ['get', 'list']) {
      const read = source[method].bind(source)
      source[method] = (cluster, resource, query) =>
        refuses(resource.kind, query.namespace, cluster.role)
          ? unknown('forbidden', `You may not read ${resource.plural}.`)
          : read(cluster, resource, query)
    }
    const report: any = checkHosts(source, {names})
    if (report instanceof Error) throw report
    const said = (findings) => findings.map(({reason, message}) => `${reason}: ${message}`)
    return {
      ...report,
      said: said(report.findings),
      ifLost: said(report.suddenLoss),
      exit: exitOfCheck(report),
      vm: (wanted) => report.vms.find(({name}) => name === wanted),
    }
  }
}

const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern))

describe('what becomes of a VM', () => {
  it.each([
    ['LiveMigrate', true, 'Always', 'migrates', 'restarts'],
    ['LiveMigrate', false, 'Always', 'blocks', 'restarts'],
    ['LiveMigrateIfPossible', true, 'Manual', 'migrates', 'stays-down'],
    ['LiveMigrateIfPossible', false, 'Always', 'restarts', 'restarts'],
    ['LiveMigrateIfPossible', false, 'Manual', 'stays-down', 'stays-down'],
    ['None', true, 'Always', 'restarts', 'restarts'],
    ['None', true, 'RerunOnFailure', 'stays-down', 'restarts'],
    ['None', true, 'Once', 'stays-down', 'stays-down'],
    ['External', true, 'Always', 'restarts', 'restarts'],
    ['External', false, 'Once', 'restarts', 'stays-down'],
    ['External', false, 'Manual', 'stays-down', 'stays-down'],
    ['External', false, 'RerunOnFailure', 'stays-down', 'restarts'],
    ['External', false, 'Halted', 'blocks', 'stays-down'],
    ['Teleport', true, 'Always', 'unknown', 'restarts'],
  ])(
    '%s, migratable %s, %s: %s if drained, %s if lost',
    (evictionStrategy, canMigrate, runStrategy, drain, loss) => {
      const {vm, findings, exit} = new Hosts()
        .spec('w2', {evictionStrategy})
        .set(vmi('w2'), canMigrate ? MIGRATABLE : PINNED)
        .patch('VirtualMachine/w2', {spec: {runStrategy}})
        .check()
      expect([vm('w2').drain.fate, vm('w2').loss.fate]).toEqual([drain, loss])
      const reason = {blocks: 'DrainWouldHang', 'stays-down': 'VMWouldStayDown'}[drain]
      expect(findings.map((one) => one.reason)).toEqual(reason ? [reason] : [])
      expect(exit).toBe(reason ? 1 : drain === 'unknown' ? 3 : 0)
    },
  )

  it.each([
    [undefined, 'restarts'],
    ['LiveMigrate', 'migrates'],
    ['External', 'blocks'],
  ])("falls back on the cluster's default, %s", (evictionStrategy, fate) => {
    const fleet = new Hosts()
      .migrating('w2')
      .spec('w2', {evictionStrategy: null})
      .add(object('kubevirt.io/v1', 'KubeVirt', 'kubevirt', {spec: {configuration: {evictionStrategy}}}))
    expect(fleet.check().vm('w2')).toMatchObject({
      evictionStrategy: evictionStrategy ?? 'None',
      drain: {fate},
    })
    expect(fleet.check(['host-1'], (kind) => kind === 'KubeVirt').exit).toBe(3)
  })

  it('loses a container disk unless it migrates, and no CD-ROM', () => {
    const disks = [{name: 'root'}, {name: 'iso', cdrom: {}}, {name: 'scratch'}]
    const volumes = [
      {name: 'root', containerDisk: {}},
      {name: 'iso', containerDisk: {}},
      {name: 'scratch', emptyDisk: {}},
    ]
    const fleet = new Hosts().spec('w2', {domain: {devices: {disks}}, volumes})
    expect(fleet.check().vm('w2').drain).toMatchObject({isDrainedFirst: true, lostDisks: ['root', 'scratch']})
    expect(fleet.check().vm('cp').drain.lostDisks).toEqual([])
    const {drain, loss} = fleet.migrating('w2').check().vm('w2')
    expect([drain.lostDisks, loss.lostDisks]).toEqual([[], ['root', 'scratch']])
  })

  it('counts a VM that is migrating to the host, and none that has ended', () => {
    const {vms} = new Hosts()
      .patch(vmi('w3'), {status: {migrationState: {targetNode: 'host-1'}}})
      .patch(vmi('w2'), {status: {phase: 'Failed'}})
      .check()
    expect(vms.map(({name}) => name)).toEqual(['cp', 'w3'])
  })
})

const apart = (role) => ({
  affinity: {
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [
        {topologyKey: HOSTNAME, labelSelector: {matchLabels: {role}}},
      ],
    },
  },
})
const spread = (fleet, ...names) => {
  for (const name of names) fleet.patch(vmi(name), {metadata: {labels: {role: 'x'}}, spec: apart('x')})
  return fleet
}
const external = {spec: {kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {endpoints: ['e']}}}}}}
const lone = () => new Hosts().remove('Machine/w0', 'Machine/w1')

it.each<[string, (fleet: Hosts) => Hosts, ...RegExp[]]>([
  ['one member of three', (fleet) => fleet],
  ['two members that migrate', (fleet) => fleet.on('w0', 'host-1').migrating('cp', 'w0')],
  [
    'two members that the provider restarts',
    (fleet) => fleet.on('w0', 'host-1'),
    /^OneVMAtATime: .*2 of its 3 members, only if cp, w0 go one at a time: upstream's controller does not keep/,
  ],
  [
    'two members that KubeVirt shuts down',
    (fleet) => fleet.on('w0', 'host-1').spec('w0', {evictionStrategy: 'None'}),
    /^OneVMAtATime: .*neither KubeVirt nor upstream/,
  ],
  [
    'two members, of which one loses its disk',
    (fleet) => fleet.on('w0', 'host-1').ephemeral('w0'),
    /^QuorumWouldBeLost: .*1 healthy member would be left; not coming back with etcd's data: w0/,
  ],
  ['one member that loses its disk', (fleet) => fleet.ephemeral('cp')],
  ...Object.entries({
    Node: (fleet) => fleet.set('Node/w1', condition('Ready', 'Unknown')),
    VMI: (fleet) => fleet.set(vmi('w1'), condition('Ready', 'False')),
    etcd: (fleet) => fleet.set('Machine/w1', condition('EtcdMemberHealthy', 'False')),
    deletion: (fleet) => fleet.deleting('Machine/w1'),
    'stop request': (fleet) =>
      fleet.patch('VirtualMachine/w1', {status: {stateChangeRequests: [{action: 'Stop'}]}}),
  }).map(([by, stage]): any => [
    `a member elsewhere that is unwell by its ${by}`,
    stage,
    /^QuorumWouldBeLost: Without cp, Cluster a\/blue .*takes 2 of its 3 members.*not healthy now: w1/,
  ]),
  [
    'a member that the drain of another host is evicting',
    (fleet) => fleet.patch(vmi('w1'), {status: {evacuationNodeName: 'host-3'}}),
    /^OneVMAtATime: .*only if cp, w1 go/,
  ],
  [
    "a pool's other machine being evicted",
    (fleet) => fleet.patch(vmi('w3'), {status: {evacuationNodeName: 'host-2'}}),
    /^PoolWouldEmpty/,
  ],
  ['the unwell member itself', (fleet) => fleet.set('Node/cp', condition('Ready', 'False'))],
  ['the only member', lone, /^APIWouldStop: .*quorum goes with it until it is back/],
  ['the only member, on a container disk', () => lone().ephemeral('cp'), /^APIWouldStop: .*not come back/],
  [
    'two of three with external etcd',
    (fleet) => fleet.on('w0', 'host-1').patch('KubeadmControlPlane/blue', external),
  ],
  [
    'every API server, with external etcd',
    (fleet) => fleet.on('w0', 'host-1').on('w1', 'host-1').patch('KubeadmControlPlane/blue', external),
    /^APIWouldStop: .*etcd is external/,
  ],
  [
    'a whole pool',
    (fleet) => fleet.on('w3', 'host-1'),
    /^PoolWouldEmpty: MachineDeployment md of .*: w2, w3\.$/,
  ],
  ['a whole pool, of which one migrates', (fleet) => fleet.on('w3', 'host-1').migrating('w3')],
  [
    "a pool's last working machine",
    (fleet) => fleet.set(vmi('w3'), condition('Ready', 'False')),
    /^PoolWouldEmpty: .*w2; 1 other is not healthy/,
  ],
  [
    'a label that no other host has',
    (fleet) => fleet.migrating('w2').spec('w2', {nodeSelector: {gpu: 'yes'}}),
    /^NoHostLeft: There would be no host for VM a\/w2: no host that remains has the label gpu=yes/,
  ],
  [
    'a label that another host has',
    (fleet) =>
      fleet.spec('w2', {nodeSelector: {gpu: 'yes'}}).patch('Node/host-3', {metadata: {labels: {gpu: 'yes'}}}),
  ],
  [
    'hosts that are cordoned or down',
    (fleet) =>
      fleet
        .patch('Node/host-2', {spec: {unschedulable: true}})
        .set('Node/host-3', condition('Ready', 'False')),
    /^NoHostLeft: .*VMs a\/cp, a\/w2: no host that remains is ready/,
  ],
  [
    'a taint that only one VM tolerates',
    (fleet) => {
      for (const host of ['host-2', 'host-3'])
        fleet.patch(`Node/${host}`, {spec: {taints: [{key: 'k', effect: 'NoSchedule'}]}})
      return fleet.spec('cp', {tolerations: [{key: 'k', operator: 'Exists'}]})
    },
    /^NoHostLeft: .*VM a\/w2: .*taints/,
  ],
  [
    'members that must keep apart',
    (fleet) => spread(fleet, 'cp', 'w0', 'w1'),
    /^NoHostLeft: .*a\/cp: .*anti-affinity/,
  ],
  [
    'a disk on the host',
    (fleet) => fleet.localDisk('w2', 'host-1'),
    /^NoHostLeft: .*volume of claim w2-root/,
  ],
  [
    'a VM larger than any gap',
    (fleet) => fleet.spec('w2', {domain: {resources: {requests: {memory: '61Gi'}}}}),
    /^NoMemoryLeft: .*VM a\/w2: no host that would suit has 61Gi/,
  ],
  [
    'VMs that fit only one by one',
    (fleet) => fleet.memory('8Gi', 'host-2').memory('10Gi', 'host-3'),
    /^NoMemoryLeft: .*need 8Gi, and at most 6Gi is free/,
  ],
  ['VMs that just fit', (fleet) => fleet.memory('12Gi', 'host-2').memory('8Gi', 'host-3')],
  [
    'memory that is free only in pieces',
    (fleet) =>
      fleet
        .memory('15Gi', 'host-2')
        .memory('11Gi', 'host-3')
        .stranger(
          {evictionStrategy: 'None', domain: {memory: {guest: '4Gi'}}},
          {ownerReferences: [REPLICA_SET]},
        ),
    /^NoMemoryLeft: .*each needs 4Gi or more, and only 2 would fit/,
  ],
  [
    'a paused Cluster',
    (fleet) => fleet.patch('Cluster/blue', {spec: {paused: true}}),
    /^DrainWouldHang: .*VMs a\/cp, a\/w2: .*Cluster blue is paused/,
  ],
  [
    'a provider that is down',
    (fleet) => fleet.lease('capk-system', 'controller-leader-election-capk', 30),
    /^DrainWouldHang: .*only the provider can evict/,
  ],
  [
    'a provider that is down and not needed',
    (fleet) => fleet.migrating('cp', 'w2').lease('capk-system', 'controller-leader-election-capk', 30),
  ],
  [
    "upstream's controller, on external infra",
    (fleet) => fleet.onExternalInfra(),
    /^DrainWouldHang: .*VMs a\/cp, a\/w2: upstream's controller .* never evicts on an external infra cluster/,
  ],
  [
    "upstream's controller, and a guest that is not Ready",
    (fleet) => fleet.set(vmi('w2'), condition('Ready', 'False')),
    /^DrainWouldHang: .*VM a\/w2: upstream's controller .* not Ready/,
  ],
  [
    'reconcile as the provider, on external infra',
    (fleet) => fleet.onExternalInfra().runBy('kubectl-capk', ['reconcile', '--allow-disruption']),
  ],
  [
    'reconcile as the provider, without consent',
    (fleet) => fleet.runBy('kubectl-capk', ['reconcile']),
    /^DrainWouldHang: .*capk-system\/kubectl-capk runs `reconcile` without --allow-disruption/,
  ],
  [
    'a virt-handler that is down under guests that are well',
    (fleet) =>
      fleet
        .migrating('cp', 'w2')
        .patch('Node/host-1', {metadata: {labels: {'kubevirt.io/schedulable': 'false'}}}),
    /^VirtHandlerDown: .*host-1 does not answer/,
  ],
  ['a host that is down', (fleet) => fleet.set('Node/host-1', condition('Ready', 'Unknown')), /^HostDown/],
  [
    "a stranger's VM that cannot migrate",
    (fleet) => fleet.stranger({evictionStrategy: 'LiveMigrate'}),
    /^DrainWouldHang: .*VM z\/db: .*its volume is not shared/,
  ],
  [
    "a stranger's bare VMI",
    (fleet) => fleet.stranger({evictionStrategy: 'None'}),
    /^VMWouldStayDown: VM z\/db .*no VM/,
  ],
])('a drain, with %s', (_, stage, ...patterns) => {
  const {said, exit, notices} = stage(new Hosts()).check()
  expect(said).toEqual(matching(...patterns))
  expect(exit, notices.join('\n')).toBe(patterns.length > 0 ? 1 : 0)
})

it('judges hosts together that are each safe alone', () => {
  const fleet = new Hosts()
  expect(['host-1', 'host-2'].map((host) => fleet.check([host]).exit)).toEqual([0, 0])
  expect(fleet.check(['host-1', 'host-2', 'host-1']).said).toEqual(
    matching(/^OneVMAtATime/, /^PoolWouldEmpty/),
  )
  expect(
    spread(fleet, 'w2', 'w3').migrating('cp', 'w0', 'w2', 'w3').check(['host-1', 'host-2']).said,
  ).toEqual(matching(/^NoHostLeft: .*anti-affinity takes 2 hosts, and 1 would do/))
})

it('says of each VM on which the drain would hang that it blocks, and of no other', () => {
  const {vm, said} = new Hosts().set(vmi('w2'), condition('Ready', 'False')).check()
  expect(said).toEqual(matching(/^DrainWouldHang: .*VM a\/w2/))
  expect(vm('w2').drain).toEqual({fate: 'blocks', why: expect.stringContaining('not Ready'), lostDisks: []})
  expect(vm('cp').drain.fate).toBe('restarts')
})

it('counts a member of etcd whose Node has joined before its machine has a provider ID', () => {
  const fleet = new Hosts()
    .on('w0', 'host-1')
    .patch('Machine/w0', {spec: {providerID: null}, status: {nodeRef: null}})
    .patch('KubevirtMachine/w0', {spec: {providerID: null}})
  expect(fleet.check().said).toEqual(matching(/^OneVMAtATime.*2 of its 3 members/))
  fleet.migrating('cp')
  expect(fleet.check(['host-1'], (_kind, _namespace, role) => role === 'workload').exit).toBe(3)
})

it('tells what a loss would cost apart from a drain that is safe', () => {
  const {exit, ifLost} = new Hosts()
    .on('w0', 'host-1')
    .on('w3', 'host-1')
    .migrating('cp', 'w0', 'w2', 'w3')
    .check()
  expect(exit).toBe(0)
  expect(ifLost).toEqual(matching(/^QuorumWouldBeLost: Without cp, w0/, /^PoolWouldEmpty/))
})

describe('what cannot be read', () => {
  it.each<[string, (kind, namespace, role) => boolean, RegExp]>([
    ['hosts', (kind, _, role) => kind === 'Node' && role === 'infra', /whether the other hosts have room/],
    ['Nodes of the tenant', (_, __, role) => role === 'workload', /whether a\/blue would keep its quorum/],
    [
      'other namespaces',
      (kind, namespace) => kind === 'VirtualMachineInstance' && !namespace,
      /There may be other VMs/,
    ],
    ['VMIs', (kind) => kind === 'VirtualMachineInstance', /where the VMs of a\/blue run/],
    ['VMs', (kind) => kind === 'VirtualMachine', /what becomes of VMs a\/cp, a\/w2/],
    ['Machines', (kind) => kind === 'Machine', /Not all Machines are known/],
    ['KubevirtMachines', (kind) => kind === 'KubevirtMachine', /where the VMs of a\/blue run/],
    ['claims', (kind) => kind === 'PersistentVolumeClaim', /volumes can leave their host/],
    ["the provider's Lease", (kind) => kind === 'Lease', /whether the provider would evict.*leases/],
    ['Clusters', (kind) => kind === 'Cluster', /may be paused/],
  ])('is never safe: %s', (_, refuses, notice) => {
    const {said, exit, notices} = new Hosts().check(['host-1'], refuses)
    expect({said, exit}).toEqual({said: [], exit: 3})
    expect(notices).toContainEqual(expect.stringMatching(notice))
  })

  it.each<[string, (fleet: Hosts) => Hosts, RegExp]>([
    ['holds no Lease', (fleet) => fleet.remove(LEASE), /would evict.*holds no Lease/],
    [
      'runs on a workstation',
      (fleet) => fleet.patch(LEASE, {spec: {holderIdentity: 'laptop_1'}}),
      /held by laptop_1/,
    ],
  ])('includes a provider that %s, unless no VM waits for it', (_, stage, notice) => {
    expect(stage(new Hosts()).check()).toMatchObject({exit: 3, notices: matching(notice)})
    expect(stage(new Hosts()).migrating('cp', 'w2').check().exit).toBe(0)
  })

  it("includes the VMs that a dump's namespace or selector may have left out", () => {
    const {management, workload} = new Hosts()
      .migrating('cp', 'w2')
      .stranger({evictionStrategy: 'LiveMigrate'})
    const check = (items): any =>
      checkHosts(sourceOf({management: [{apiVersion: 'v1', kind: 'List', items}], workload}, {now: NOW}), {
        names: ['host-1'],
      })
    expect(exitOfCheck(check(management))).toBe(1)
    const selected = check(management.filter(({metadata}) => metadata.name !== 'db'))
    expect(exitOfCheck(selected)).toBe(3)
    expect(selected.notices[0]).toMatch(/^There may be other VMs on host-1.*selector/)
  })

  it('hides no finding that the VMIs alone show', () => {
    const {said} = new Hosts().on('w0', 'host-1').check(['host-1'], (kind) => kind === 'Node')
    expect(said).toEqual(matching(/^OneVMAtATime/))
  })

  it.each([
    [{evictionStrategy: 'External'}, {}, /controller that is not known/],
    [
      {evictionStrategy: 'None'},
      {
        labels: {'capk.cluster.x-k8s.io/kubevirt-machine-name': 'db'},
        ownerReferences: [REPLICA_SET],
      },
      /Machines of VM z\/db are not among/,
    ],
  ])("includes the stakes of somebody else's VM", (spec, metadata, notice) => {
    const {exit, notices} = new Hosts().stranger(spec, metadata).check()
    expect({exit, notices}).toEqual({exit: 3, notices: matching(notice)})
  })

  it.each([{affinity: {nodeAffinity: 'x'}}, {tolerations: 'all'}, {domain: {devices: {disks: 7}}}])(
    'includes a VMI that a file has mangled: %j',
    (spec) => {
      expect(new Hosts().spec('w2', spec).check()).toMatchObject({exit: 3, notices: matching(/wrong type/)})
    },
  )

  it('is told from a host that does not exist', () => {
    expect(() => new Hosts().check(['host-9'])).toThrow('There is no host host-9')
    expect(new Hosts().check(['host-9'], (kind) => kind === 'Node').exit).toBe(3)
  })
})

describe('why', () => {
  it('gives a notice for a quorum that rests on one host', () => {
    const {notices, exit} = new Hosts().on('w0', 'host-1').why()
    expect(notices).toEqual([
      'The etcd quorum of Cluster a/blue rests on host host-1, which runs 2 of its 3 members.',
    ])
    expect(exit).toBe(0)
  })

  it('gives none for members that are spread, a single one, or external etcd', () => {
    const fleets = [
      new Hosts(),
      new TestFleet(),
      new Hosts().on('w0', 'host-1').patch('KubeadmControlPlane/blue', external),
    ]
    expect(fleets.flatMap((fleet) => fleet.why().notices)).toEqual([])
  })
})
