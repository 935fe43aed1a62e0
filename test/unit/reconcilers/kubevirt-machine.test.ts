import {describe, expect, it} from 'vitest'
import {wakesOf} from '../../../src/engine/trigger.js'
import {OWNER_ANNOTATION} from '../../../src/model/annotations.js'
import {KubevirtClusters, KubevirtMachines} from '../../../src/model/capk.js'
import {Clusters, Machines} from '../../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {Nodes, Secrets} from '../../../src/model/core.js'
import {DataVolumes, VirtualMachineInstances, VirtualMachines} from '../../../src/model/kubevirt.js'
import {kubevirtMachine} from '../../../src/reconcilers/index.js'
import {
  ago,
  bootedMachine,
  CLUSTER_LABEL,
  conditionIn,
  False,
  INFRA,
  NOW,
  newMachine,
  node,
  True,
  WORKLOAD,
  type World,
} from './world.js'

const booted = (world?: World) => bootedMachine(kubevirtMachine, world)
const statusOf = (world: World) => world.find(KubevirtMachines).status
const condition = (world: World, type: string) => conditionIn(statusOf(world).conditions, type)
const vmSpec = (spec: object) => ({spec: {virtualMachineTemplate: {spec}}})
const deleting = {metadata: {deletionTimestamp: ago(1)}}

async function ready(world?: World) {
  const up = await booted(world)
  await up.settle(kubevirtMachine)
  return up
}

describe('before the VM', () => {
  const noData = {spec: {bootstrap: {dataSecretName: null}}}
  it.each([
    ['WaitingForClusterInfrastructure', (world: World) => world.change(Clusters, {status: null})],
    ['WaitingForControlPlaneAvailable', (world: World) => world.change(Machines, noData)],
    [
      'WaitingForBootstrapData',
      (world: World) =>
        world.change(Machines, {...noData, metadata: {labels: {'cluster.x-k8s.io/control-plane': ''}}}),
    ],
    ['WaitingForBootstrapData', (world: World) => world.change(Secrets, null, 'boot')],
  ])('it reports %s', async (reason, stage) => {
    const world = stage(newMachine())
    expect((await world.settle(kubevirtMachine)).writes).toEqual([
      'patch management KubevirtMachine',
      'patch management status',
    ])
    expect(condition(world, 'VMProvisioned')).toMatchObject({status: 'False', reason})
  })

  it("reads v1beta1's own field for the cluster's infrastructure", async () => {
    const world = newMachine().change(Clusters, {apiVersion: 'cluster.x-k8s.io/v1beta1'})
    expect((await world.settle(kubevirtMachine)).next.reason).toBe('WaitingForClusterInfrastructure')
    expect(
      (await world.change(Clusters, {status: {infrastructureReady: true}}).settle(kubevirtMachine)).next
        .reason,
    ).toBe('VMNotReady')
  })

  it('a paused Cluster stops every write', async () => {
    const world = newMachine().change(Clusters, {spec: {paused: true}})
    expect(await world.settle(kubevirtMachine)).toMatchObject({writes: [], next: {is: 'paused'}})
  })

  it('a missing VM template is an error with a next step', async () => {
    const world = newMachine().change(KubevirtMachines, {spec: {virtualMachineTemplate: null}})
    expect((await world.settle(kubevirtMachine)).next).toMatchObject({is: 'failed', reason: 'NoVMTemplate'})
    expect(world.find(Secrets, 'boot-userdata')).toBeUndefined()
  })

  it('an externally managed cluster needs no keys, and gets no user', async () => {
    const world = newMachine().change(KubevirtClusters, {
      metadata: {annotations: {'cluster.x-k8s.io/managed-by': 'x'}},
    })
    await ready(world)
    expect(
      world.find(Secrets, 'boot-userdata').data.userdata.equals(world.find(Secrets, 'boot').data.value),
    ).toBe(true)
    expect([world.bootstrapChecks, statusOf(world).ready]).toEqual([0, true])
  })
})

describe('the VM', () => {
  it('is the template, with our labels, cloud-init and data volumes of its own', async () => {
    const volumes = [
      {name: 'a', dataVolume: {name: 'disk'}},
      {name: 'b', persistentVolumeClaim: {claimName: 'disk'}},
      {name: 'c', dataVolume: {name: 'shared'}},
    ]
    const world = newMachine()
      .change(KubevirtMachines, {
        spec: {
          virtualMachineTemplate: {
            metadata: {namespace: 'own', labels: {name: 'lost', x: 'y'}, annotations: {n: '1'}},
          },
        },
      })
      .change(
        KubevirtMachines,
        vmSpec({
          dataVolumeTemplates: [{metadata: {name: 'disk'}}],
          template: {metadata: {labels: {inner: 'z'}}, spec: {volumes}},
        }),
      )
    const labels = {
      ...CLUSTER_LABEL,
      name: 'w-0',
      'kubevirt.io/vm': 'w-0',
      'cluster.x-k8s.io/role': 'worker',
      'capk.cluster.x-k8s.io/kubevirt-machine-name': 'w-0',
      'capk.cluster.x-k8s.io/kubevirt-machine-namespace': 'team',
    }
    expect((await world.plan(kubevirtMachine)).actions.at(-1).body).toEqual({
      metadata: {namespace: 'own', name: 'w-0', labels: {...labels, x: 'y'}, annotations: {n: '1'}},
      spec: {
        runStrategy: 'Always',
        dataVolumeTemplates: [{metadata: {name: 'w-0-disk'}}],
        template: {
          metadata: {labels: {...labels, inner: 'z'}},
          spec: {
            domain: {devices: {disks: [{name: 'root'}, {name: 'cloudinitvolume', disk: {bus: 'virtio'}}]}},
            volumes: [
              {name: 'a', dataVolume: {name: 'w-0-disk'}},
              {name: 'b', persistentVolumeClaim: {claimName: 'w-0-disk'}},
              {name: 'c', dataVolume: {name: 'shared'}},
              {name: 'cloudinitvolume', cloudInitConfigDrive: {secretRef: {name: 'boot-userdata'}}},
            ],
          },
        },
      },
    })
  })

  it('that the server refuses is reported as an error', async () => {
    const world = Object.assign(newMachine(), {shape: 'old'})
    const plan = await world.plan(kubevirtMachine)
    const refusal = {
      is: 'failed',
      action: plan.actions.at(-1),
      reason: 'WriteFailed',
      message: 'denied',
    } as const
    expect(
      (kubevirtMachine.report(plan.facts, plan, [refusal], NOW) as any).patch.status.conditions,
    ).toMatchObject(
      ['Ready', 'VMProvisioned'].map((type) => ({
        type,
        reason: 'VMCreateFailed',
        severity: 'Error',
        message: 'denied',
      })),
    )
  })

  const running = (reason: string) => [False('Running', {reason, message: 'no such image'})]
  it.each([
    [
      'Unschedulable',
      'no room',
      [False('PodScheduled', {reason: 'Unschedulable', message: 'no room'})],
      {phase: 'Pending'},
    ],
    ['VMNotReady', 'Starting', [True('PodScheduled')], {phase: 'Pending'}],
    ['DVPending', 'w-0-disk', [], {phase: 'Pending'}],
    ['DVFailed', 'Failed', [], {phase: 'Failed'}],
    [
      'DVImagePullFailed',
      'no such image',
      [],
      {phase: 'ImportInProgress', conditions: running('ImagePullFailed')},
    ],
    ['DVNotReady', 'no such image', [], {phase: 'ImportInProgress', conditions: running('Error')}],
    ['DVNotReady', 'ImportScheduled', [], {phase: 'ImportScheduled'}],
    ['VMNotReady', 'Starting', [], {phase: 'Succeeded'}],
  ])('that is not ready gives %s, quoting "%s"', async (reason, quote, conditions, status) => {
    const world = newMachine().change(
      KubevirtMachines,
      vmSpec({dataVolumeTemplates: [{metadata: {name: 'disk'}}]}),
    )
    await world.settle(kubevirtMachine)
    world.change(VirtualMachines, {status: {printableStatus: 'Starting', conditions}})
    await world
      .put(INFRA, DataVolumes, {metadata: {namespace: 'vms', name: 'w-0-disk'}, status})
      .settle(kubevirtMachine)
    expect(condition(world, 'VMProvisioned')).toMatchObject({
      status: 'False',
      reason,
      message: expect.stringContaining(quote),
    })
  })

  it.each([
    [{runStrategy: 'Once'}, 'Failed', true],
    [{runStrategy: 'Halted'}, 'Succeeded', true],
    [{runStrategy: null, running: false}, 'Failed', true],
    [{runStrategy: 'RerunOnFailure'}, 'Succeeded', true],
    [{runStrategy: 'RerunOnFailure'}, 'Failed', false],
    [{runStrategy: null, running: true}, 'Failed', false],
    [{runStrategy: 'Manual'}, 'Succeeded', false],
    [{runStrategy: 'Once'}, 'Running', false],
  ])('with %o in phase %s is terminal: %s', async (spec, phase, isTerminal) => {
    const world = (await booted())
      .change(VirtualMachines, {spec})
      .change(VirtualMachineInstances, {status: {phase}})
    await world.settle(kubevirtMachine)
    expect(statusOf(world).failureReason).toBe(isTerminal ? 'UpdateError' : undefined)
  })

  it.each(['old', 'new'])('that recovers loses its failure fields, in the %s shape', async (shape) => {
    const label = (value) => ({metadata: {labels: {'capk.cluster.x-k8s.io/vm-is-terminal': value}}})
    const world = Object.assign(await booted(), {shape})
    expect((await world.change(VirtualMachines, label('disk-lost')).settle(kubevirtMachine)).next.is).toBe(
      'failed',
    )
    expect(statusOf(world).failureMessage).toContain('disk-lost')
    await world.change(VirtualMachines, label(null)).settle(kubevirtMachine)
    expect(Object.keys(statusOf(world)).filter((field) => field.startsWith('failure'))).toEqual([])
  })
})

describe('a VM that is lost before its machine has a provider ID', () => {
  const lose = (world: World) => world.change(VirtualMachines, null).change(VirtualMachineInstances, null)
  const creation = async (world: World) =>
    (await world.plan(kubevirtMachine)).actions.find(({resource}) => resource === VirtualMachines)
  const starting = async () => {
    const world = newMachine()
    await world.settle(kubevirtMachine)
    return world
  }

  it.each([
    ['was last seen starting, and may have booted since', starting],
    [
      'ran, and could not be asked over SSH',
      async () => ready(Object.assign(newMachine(), {bootstrap: {is: 'unverifiable', message: 'No.'}})),
    ],
  ])('is made again only with consent, if it %s', async (_, stage) => {
    const world = lose(await stage())
    expect(world.find(KubevirtMachines).spec.providerID).toBeUndefined()
    expect(await creation(world)).toMatchObject({verb: 'create', isDisruptive: true})
  })

  it('is not forgotten while the machine waits for something else', async () => {
    const world = lose(await starting())
    await world.change(Machines, {spec: {bootstrap: {dataSecretName: null}}}).settle(kubevirtMachine)
    world.change(Machines, {spec: {bootstrap: {dataSecretName: 'boot'}}})
    expect(await creation(world)).toMatchObject({isDisruptive: true})
  })

  it('is told from a first VM that the server refused', async () => {
    const world = newMachine().change(KubevirtMachines, {
      status: {conditions: [False('VMProvisioned', {reason: 'VMCreateFailed'})]},
    })
    expect((await creation(world)).isDisruptive).toBeUndefined()
  })
})

describe('addresses', () => {
  const ips = (world: World) => statusOf(world).addresses.map(({type, address}) => `${type} ${address}`)

  it('leave out link-local, repeated and nameless entries, and include a lone ipAddress', async () => {
    const interfaces = [
      {name: 'a', ipAddress: '127.0.1.1', ipAddresses: ['127.0.1.1', 'fe80::1', '169.254.0.1']},
      {name: 'b', ipAddress: '127.0.1.2'},
      {name: 'c', ipAddresses: ['127.0.1.1']},
      {interfaceName: 'kube-ipvs0', ipAddress: '127.96.0.1'},
    ]
    const world = (await booted()).change(VirtualMachineInstances, {status: {interfaces}})
    await world.settle(kubevirtMachine)
    expect(ips(world)).toEqual([
      'Hostname w-0',
      'InternalIP 127.0.1.1',
      'ExternalIP 127.0.1.1',
      'InternalIP 127.0.1.2',
      'ExternalIP 127.0.1.2',
      'InternalDNS w-0',
    ])
  })

  it('that vanish for a moment do not make a ready machine unready', async () => {
    const world = (await ready()).change(VirtualMachineInstances, {status: {interfaces: []}})
    expect(await world.settle(kubevirtMachine)).toMatchObject({
      writes: [],
      next: {reason: 'WaitingForAddress'},
    })
  })
})

describe('the bootstrap check', () => {
  it('holds the machine back until it passes, and is then never run again', async () => {
    const world = Object.assign(await booted(), {bootstrap: {is: 'unfinished', message: 'Not yet.'}})
    await world.settle(kubevirtMachine)
    expect(condition(world, 'BootstrapExecSucceeded')).toMatchObject({
      status: 'False',
      reason: 'BootstrapFailed',
    })
    expect(world.find(KubevirtMachines).spec.providerID).toBeUndefined()

    await Object.assign(world, {bootstrap: {is: 'finished'}}).settle(kubevirtMachine)
    await Object.assign(world, {bootstrapChecks: 0}).settle(kubevirtMachine)
    expect([world.bootstrapChecks, statusOf(world).ready]).toEqual([0, true])
  })

  it.each([
    ['old', undefined],
    ['new', 'BootstrapCheckingNotSupported'],
  ])('that does not apply leaves, in the %s shape, the reason %s', async (shape, reason) => {
    const world = Object.assign(newMachine(), {shape}).change(KubevirtClusters, {
      metadata: {annotations: {'cluster.x-k8s.io/managed-by': ''}},
    })
    expect(condition(await ready(world), 'BootstrapExecSucceeded')?.reason).toBe(reason)
  })
})

describe('the Node', () => {
  it('that already has its provider ID counts as updated', async () => {
    const world = (await booted()).change(Nodes, {spec: {providerID: 'kubevirt://w-0'}})
    expect((await world.settle(kubevirtMachine)).writes).not.toContain('patch workload Node')
    expect(statusOf(world).nodeupdated).toBe(true)
  })

  it('that registers anew is patched anew', async () => {
    const world = (await ready()).put(WORKLOAD, Nodes, node('w-0'))
    expect((await world.settle(kubevirtMachine)).writes).toEqual(['patch workload Node'])
  })

  it('is patched without word of live migration, which is mirrored when it comes', async () => {
    const world = (await booted()).change(VirtualMachineInstances, {status: {conditions: [True('Ready')]}})
    await world.settle(kubevirtMachine)
    expect([world.find(Nodes).spec.providerID, condition(world, 'VMLiveMigratable')]).toEqual([
      'kubevirt://w-0',
      undefined,
    ])

    const conditions = [True('Ready'), False('LiveMigratable', {reason: 'DisksNotLiveMigratable'})]
    await world.change(VirtualMachineInstances, {status: {conditions}}).settle(kubevirtMachine)
    expect(condition(world, 'VMLiveMigratable')).toMatchObject({
      status: 'False',
      reason: 'DisksNotLiveMigratable',
    })
    expect(condition(world, 'Ready').status).toBe('True')
  })

  it('with another provider ID is a failure that names both', async () => {
    const {next} = await (await booted())
      .change(Nodes, {spec: {providerID: 'other://1'}})
      .settle(kubevirtMachine)
    expect(next).toMatchObject({
      is: 'failed',
      message: expect.stringContaining('other://1, not kubevirt://w-0'),
    })
  })
})

describe('deletion', () => {
  const CLEAN = ['delete infra Secret', 'delete infra VirtualMachine', 'patch management KubevirtMachine']

  it('needs neither the Machine nor the Cluster', async () => {
    const world = (await ready()).change(Machines, null).change(Clusters, null).change(KubevirtClusters, null)
    expect((await world.change(KubevirtMachines, deleting).settle(kubevirtMachine)).writes).toEqual(CLEAN)
  })

  it('awaits the VM, and names what holds it', async () => {
    const world = (await ready()).change(VirtualMachines, {metadata: {finalizers: ['kubevirt.io/hold']}})
    const {next} = await world.change(KubevirtMachines, deleting).settle(kubevirtMachine)
    expect(next).toMatchObject({is: 'waiting', message: expect.stringContaining('kubevirt.io/hold')})
    expect(condition(world, 'VMProvisioned').reason).toBe('Deleting')
  })

  it('does not go on past user data that cannot be read', async () => {
    const world = (await ready()).change(KubevirtMachines, deleting)
    world.blind.set('infra Secret', 'unreachable')
    expect((await world.settle(kubevirtMachine)).writes).toEqual([])
  })

  it('leaves user data that another Machine still uses', async () => {
    const world = (await ready()).put(MANAGEMENT, Machines, {
      metadata: {namespace: 'team', name: 'twin'},
      spec: {bootstrap: {dataSecretName: 'boot'}},
    })
    expect((await world.change(KubevirtMachines, deleting).settle(kubevirtMachine)).writes).toEqual(
      CLEAN.slice(1),
    )
  })

  it('does not guess that user data is unshared when Machines cannot be listed', async () => {
    const world = (await ready())
      .change(Machines, null)
      .change(KubevirtMachines, {metadata: {...deleting.metadata, ownerReferences: null}})
    world.blind.set('management Machine', 'forbidden')
    expect(await world.settle(kubevirtMachine)).toMatchObject({writes: [], next: {reason: 'Forbidden'}})
  })

  it('takes user data that upstream made, which has no mark of ours', async () => {
    const world = (await ready()).change(Secrets, {metadata: {annotations: null}}, 'boot-userdata')
    expect((await world.change(KubevirtMachines, deleting).settle(kubevirtMachine)).writes).toEqual(CLEAN)
  })

  it('goes on where KubeVirt itself has been removed', async () => {
    const world = (await ready()).change(KubevirtMachines, deleting)
    world.blind.set('infra VirtualMachine', 'not-served')
    expect((await world.settle(kubevirtMachine)).writes).toEqual([CLEAN[0], CLEAN[2]])
  })
})

it.each([
  [KubevirtClusters, undefined],
  [Clusters, undefined],
  [Machines, undefined],
  [Secrets, 'boot'],
  [Secrets, 'keys'],
])(
  'a change to one of its management objects wakes it by its own name, not its Machine’s: %#',
  (resource, name) => {
    const world = newMachine()
    const held = (kind, [index, value]) =>
      [world.find(kind)].filter((object) => index.valuesOf(object).includes(value))
    const wakes = wakesOf(
      kubevirtMachine.triggers,
      {cluster: MANAGEMENT, resource, after: world.find(resource, name)},
      {held} as any,
    )
    expect(wakes.flatMap(({keys}) => keys)).toEqual([{namespace: 'team', name: 'w-0'}])
  },
)

describe('a change on infra, where two tenants have a machine of one name', () => {
  const machineIn = (namespace, reason?) => ({
    metadata: {namespace, name: 'w-0'},
    spec: {
      bootstrap: {dataSecretName: 'w-0'},
      infrastructureRef: {kind: 'KubevirtMachine', apiGroup: KubevirtMachines.group, name: 'w-0'},
    },
    status: {conditions: [{type: 'VMProvisioned', status: 'False', reason}]},
  })
  const woken = (resource, metadata, reason?) => {
    const held = (_, [index, value]) =>
      [machineIn('a'), machineIn('b', reason)].filter((object) => index.valuesOf(object).includes(value))
    const change = {cluster: {role: 'infra'} as const, resource, before: {metadata}}
    return wakesOf(kubevirtMachine.triggers, change, {held} as any).flatMap(({keys}) =>
      keys.map(({namespace}) => namespace),
    )
  }

  it.each([
    [VirtualMachines, {name: 'w-0', labels: {'capk.cluster.x-k8s.io/kubevirt-machine-namespace': 'a'}}],
    [Secrets, {name: 'w-0-userdata', annotations: {[OWNER_ANNOTATION]: 'a/blue'}}],
  ])(
    'wakes its owner, and the other only if that was refused or the owner is not marked: %#',
    (resource, metadata) => {
      expect(woken(resource, metadata)).toEqual(['a'])
      expect(woken(resource, metadata, 'VMCreateFailed')).toEqual(['a', 'b'])
      expect(woken(resource, {name: metadata.name})).toEqual(['a', 'b'])
    },
  )
})
