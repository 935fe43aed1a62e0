import {afterAll, beforeAll, describe, expect, it, onTestFinished} from 'vitest'
import {systemClock} from '../../../src/kube/clock.js'
import {dialDirectly} from '../../../src/kube/http/dial.js'
import {openPodTunnel} from '../../../src/kube/pod-tunnel.js'
import {Machines} from '../../../src/model/cluster-api.js'
import {ConfigMaps, Nodes, Pods} from '../../../src/model/core.js'
import {VirtualMachineInstances} from '../../../src/model/kubevirt.js'
import {staging} from '../../../src/sandbox/faults.js'
import {MANAGEMENT_NODE} from '../../../src/sandbox/simulators/hosted-control-plane.js'
import {NODE_CLUSTER_ANNOTATION} from '../../../src/sandbox/simulators/workload-front.js'
import {until} from '../../../src/sandbox/until.js'
import {ClusterCache} from '../../../src/watch/cluster-cache.js'
import {capk, type Fleet, freePort, startCapk, startFleet} from '../../support/index.js'
import {readyNode, ref, runningInstance, secret, stageTenant} from '../../support/staging.js'

let fleet: Fleet
const options = (kubeconfig = fleet.management.product) => ({kubeconfig})
const probe = async (namespace: string, ...args: string[]) =>
  (await capk(['probe', '--source=capi', '--timeout=20s', '-n', namespace, '-o', 'json', ...args], options()))
    .json.items[0]
const forwards = async (mark) =>
  (await fleet.management.product.requests(mark)).filter(({subresource}) => subresource === 'portforward')

beforeAll(async () => {
  fleet = await startFleet({infra: 'central'})
})
afterAll(() => fleet?.stop())

describe("the sandbox's hosted cluster", () => {
  beforeAll(async () => {
    await fleet.addCluster({name: 'violet', hosted: true, checkStrategy: 'none'})
    const run = startCapk(['reconcile', '--watch'], options())
    await until('its Machine to get a Node', async () => {
      const {items} = await fleet.management.client.list(Machines)
      return items[0]?.status?.phase === 'Running'
    }).finally(() => run.stop())
    await fleet.simulators.idle()
  })

  it('is probed as ready, and diagnosed as healthy', async () => {
    expect(await probe('default')).toMatchObject({
      status: 'ready',
      route: 'tunnel',
      server: 'https://violet.default.svc:6443',
    })
    const why = await capk(['why', 'cluster/violet', '-o', 'wide', '--timeout=20s'], options())
    expect(why).toMatchObject({code: 0, stdout: expect.stringMatching(/Node.violet-md/)})
    expect(fleet.failures).toEqual([])
  })

  it('lets kubectl list and watch Nodes through exec, and trace follow them', async () => {
    const runs = [
      startCapk(['exec', 'violet', '--', 'kubectl', 'get', 'nodes', '--watch'], options()),
      startCapk(['trace', 'cluster/violet', '--related'], options()),
    ] as const
    onTestFinished(async () => void (await Promise.all(runs.map((run) => run.stop('SIGTERM')))))
    await runs[0].waitFor(/violet-md.* Ready /)
    await runs[1].waitFor('nodes watching')
    const [node] = (await fleet.workload.client.list(Nodes)).items
    await fleet.workload.client.patch(Nodes, node!.metadata, {spec: {unschedulable: true}})
    await runs[0].waitFor('SchedulingDisabled')
    await runs[1].waitFor('unschedulable')
  })

  it('carries a large object both ways', async () => {
    const data = {big: Array.from({length: 120_000}, (_, index) => index).join()}
    const input = JSON.stringify({...ref('v1', 'ConfigMap', 'default', 'big'), data})
    const {json} = await capk(
      ['exec', 'violet', '--', 'kubectl', 'create', '--validate=false', '-f-', '-ojson'],
      {...options(), input},
    )
    const stored: any = await fleet.workload.client.get(ConfigMaps, {namespace: 'default', name: 'big'})
    expect([json.data.big === data.big, stored.data.big === data.big]).toEqual([true, true])
  })

  it('tells of a closed port', async () => {
    const pod = {namespace: 'default', name: 'violet-0'}
    const outcome = openPodTunnel(
      fleet.management.client.server,
      pod,
      1234,
      new AbortController().signal,
    ).then((stream) => stream.toArray())
    await expect(outcome).rejects.toThrow('port 1234 of pod default/violet-0 is closed')
  })
})

interface Layout {
  kind: string
  /** The Service's name, and the host in the kubeconfig. Without a host, the Service's cluster IP. */
  service: string
  host?: string
  hasAdminSecret?: boolean
}

function apiServerPod(namespace: string, name: string, {isReady = true, faults = [] as string[]} = {}) {
  const annotations = {[NODE_CLUSTER_ANNOTATION]: `${namespace}/blue`, ...staging(...faults)}
  const containers = [{name: 'api', image: 'localhost/api', ports: [{name: 'client', containerPort: 7443}]}]
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {namespace, name, labels: {app: 'api'}, annotations},
    spec: {nodeName: MANAGEMENT_NODE, terminationGracePeriodSeconds: 0, containers},
    status: {phase: 'Running', conditions: [{type: 'Ready', status: isReady ? 'True' : 'False'}]},
  }
}

async function stageHosted(namespace: string, {kind, service, host, hasAdminSecret}: Layout) {
  const {management, workload} = fleet
  const [{spec}]: any = await management.apply([
    {
      ...ref('v1', 'Service', namespace, service),
      spec: {selector: {app: 'api'}, ports: [{port: 6443, targetPort: 'client'}]},
    },
    apiServerPod(namespace, 'api-0', {isReady: false, faults: ['api-hangs']}),
    apiServerPod(namespace, 'api-1'),
  ])
  await workload.server.certify(host ?? spec.clusterIP)
  const server = `https://${host ?? spec.clusterIP}:6443`
  const team = await stageTenant(management, namespace, {
    workload: workload.product.kubeconfigTextWith({server}),
  })
  const controlPlaneRef = {apiGroup: 'controlplane.cluster.x-k8s.io', kind, name: service}
  const patch = (plural: string, {apiVersion, kind, metadata}: any, body: object) => {
    const [group, version] = apiVersion.split('/')
    return management.client.patch(
      {group, versions: [version], kind, plural, namespaced: true} as any,
      metadata,
      body as any,
    )
  }
  await patch('clusters', team.cluster, {spec: {controlPlaneRef}})
  await patch('kubevirtclusters', team.provider, {
    metadata: {annotations: {'cluster.x-k8s.io/managed-by': 'external'}},
  })
  if (hasAdminSecret)
    await management.apply(
      secret(namespace, 'admin-kubeconfig', {kubeconfig: workload.product.kubeconfigText}),
    )
  await fleet.simulators.idle()
  return team
}

const HYPERSHIFT = {kind: 'HostedControlPlane', service: 'kube-apiserver', host: 'kube-apiserver'}
const KAMAJI = {kind: 'KamajiControlPlane', service: 'tenant'}

describe('as each platform lays it out', () => {
  beforeAll(() => fleet.simulators.stop('cluster-api', 'kubevirt', 'kubelet'))

  it.each([
    ['hypershift', {...HYPERSHIFT, hasAdminSecret: true}, 'direct'],
    ['hypershift-unpublished', HYPERSHIFT, 'tunnel'],
    ['kamaji', KAMAJI, 'tunnel'],
    ['cozystack', {...KAMAJI, host: 'tenant.cozystack.svc'}, 'tunnel'],
  ])(
    '%s is probed as ready, has its Node seen by why, and has an eviction drained',
    async (namespace, layout, route) => {
      const team = await stageHosted(namespace, layout)
      const name = `${namespace}-w`
      await team.addMachine(name)
      await fleet.management.apply(runningInstance(namespace, name))
      await fleet.workload.apply([
        readyNode(name),
        {
          ...ref('v1', 'Pod', namespace, 'web'),
          spec: {
            nodeName: name,
            terminationGracePeriodSeconds: 0,
            containers: [{name: 'c', image: 'localhost/c'}],
          },
        },
      ])
      const mark = await fleet.management.mark()
      expect(await probe(namespace)).toMatchObject({status: 'ready', route})
      await expect
        .poll(async () => (await forwards(mark)).map(({name}) => name))
        .toEqual(route === 'tunnel' ? ['api-1'] : [])

      const only = ['--only', 'kubevirt-machine']
      await team.reconcile(only)
      const machine = {namespace, name}
      await fleet.management.client.patch(Machines, machine, {spec: {providerID: `kubevirt://${name}`}})
      await fleet.management.client.patch(
        Machines,
        machine,
        {status: {nodeRef: {name}}},
        {subresource: 'status'},
      )
      const why = await capk(
        ['why', `machine/${name}`, '-n', namespace, '-o', 'wide', '--timeout=20s'],
        options(),
      )
      expect(why.stdout).toMatch(new RegExp(`Node.${name} .*Ready`))
      await fleet.management.apply(
        runningInstance(namespace, name, '127.0.1.1', {evacuationNodeName: 'host-1'}),
      )
      await team.reconcile([...only, '--allow-disruption'])
      expect((await fleet.workload.client.get(Nodes, {name}))?.spec?.unschedulable).toBe(true)
      expect((await fleet.workload.client.list(Pods, {namespace})).items).toEqual([])
      const instance = await fleet.management.client.get(VirtualMachineInstances, {namespace, name})
      expect(!instance || instance.metadata.deletionTimestamp).toBeTruthy()
    },
  )

  it('is down where its pods are, and nobody is told to wait for a VM', async () => {
    await stageHosted('down', {...KAMAJI, host: 'tenant.down.svc.cozy.local'})
    await fleet.management.apply(apiServerPod('down', 'api-1', {faults: ['api-down']}))
    await fleet.simulators.idle()
    expect(await probe('down')).toMatchObject({
      status: 'down',
      message: 'Port 7443 of pod down/api-1 is closed.',
    })
    await fleet.management.apply(apiServerPod('down', 'api-1', {isReady: false}))
    expect(await probe('down')).toMatchObject({
      status: 'down',
      message: 'No pod behind Service down/tenant is ready.',
    })
  })

  it('passes over a ready pod that hangs', async () => {
    await stageHosted('hung', KAMAJI)
    await fleet.management.apply(apiServerPod('hung', 'api-0', {faults: ['api-hangs']}))
    await fleet.simulators.idle()
    expect(await probe('hung')).toMatchObject({status: 'ready'})
  })

  it('--route tunnel goes through a pod where the published address does not answer', async () => {
    await stageHosted('private', HYPERSHIFT)
    const kubeconfig = fleet.workload.product.kubeconfigTextWith({
      server: `https://127.0.0.1:${await freePort()}`,
    })
    await fleet.management.apply(secret('private', 'admin-kubeconfig', {kubeconfig}))
    expect(await probe('private', '--route=tunnel')).toMatchObject({status: 'ready', route: 'tunnel'})
  })

  it('names the rights that it lacks, and dials no in-cluster name or address itself', async () => {
    const reading = (...resources: string[]) => ({apiGroups: ['*'], resources, verbs: ['get', 'list']})
    const account = await fleet.management.account('reader', [
      reading('secrets', 'clusters', 'kubevirtclusters'),
    ])
    await stageHosted('named', {...KAMAJI, host: 'tenant.named.svc'})
    await stageHosted('short', HYPERSHIFT)
    await stageHosted('addressed', KAMAJI)
    const dialled = new Set<string>()
    const failures = async () => {
      const cache = new ClusterCache(account.endpoint, {
        byName: true,
        async dial(address, signal) {
          dialled.add(address.host)
          if (address.port !== fleet.management.port) throw new Error('Not the management cluster.')
          return dialDirectly(address, signal)
        },
      })
      const reads = ['named', 'short', 'addressed'].map((namespace) =>
        cache.get({role: 'workload', cluster: {namespace, name: 'blue'}}, Nodes, {name: 'any'}),
      )
      return (await Promise.all(reads).finally(() => cache.close())).map((seen: any) => seen.message)
    }
    expect(await failures()).toEqual(Array(3).fill(expect.stringMatching(/get services/)))
    await account.grant([reading('services', 'pods')])
    expect(await failures()).toEqual(Array(3).fill(expect.stringContaining('pods/portforward')))
    expect([...dialled]).toEqual(['127.0.0.1'])
  })
})

describe('with a provider for each hosted cluster', () => {
  const PROVIDER = ['--only', 'kubevirt-cluster']
  const LEASE = 'controller-leader-election-capk'
  const lease = (namespace: string, {ageMs = 0, leaseDurationSeconds = 15, name = LEASE} = {}) => ({
    ...ref('coordination.k8s.io/v1', 'Lease', namespace, name),
    spec: {
      holderIdentity: 'capi-provider-7d9c5b6f48-x2k4q_0b9d1c1e',
      leaseDurationSeconds,
      renewTime: new Date(Date.now() - ageMs).toISOString().replace('Z', '000Z'),
    },
  })
  function deployment(namespace: string, args = ['--namespace', '$(MY_NAMESPACE)', '--leader-elect=true']) {
    const env = [{name: 'MY_NAMESPACE', valueFrom: {fieldRef: {fieldPath: 'metadata.namespace'}}}]
    const labels = {app: 'capi-provider'}
    const containers = [{name: 'manager', image: 'localhost/capk', args, env}]
    return {
      ...ref('apps/v1', 'Deployment', namespace, 'capi-provider'),
      spec: {selector: {matchLabels: labels}, template: {metadata: {labels}, spec: {containers}}},
    }
  }
  let ours, theirs
  const renewing = new AbortController()
  let renewals: Promise<void>
  beforeAll(async () => {
    await fleet.simulators.stop('cluster-api', 'kubevirt', 'kubelet')
    ours = await stageTenant(fleet.management, 'clusters-ours')
    theirs = await stageTenant(fleet.management, 'clusters-theirs')
    await fleet.management.apply([
      ...['clusters-ours', 'clusters-theirs'].map((namespace) => deployment(namespace)),
      lease('clusters-ours', {ageMs: 3_600_000}),
      lease('clusters-theirs'),
    ])
    renewals = (async () => {
      while (!renewing.signal.aborted) {
        await fleet.management.apply(lease('clusters-theirs'))
        await systemClock.sleep(300, renewing.signal)
      }
    })()
  })
  afterAll(() => {
    renewing.abort()
    return renewals
  })

  it('-A leaves a live provider its own namespace, and works in the others', async () => {
    const {json, code} = await capk(['reconcile', '-A', ...PROVIDER, '-o', 'json'], options())
    const itemIn = (namespace: string) => json.items.find((item) => item.namespace === namespace)
    expect(itemIn('clusters-ours')).toMatchObject({outcome: 'settled'})
    expect(itemIn('clusters-theirs')).toMatchObject({
      reason: 'RivalLive',
      message: expect.stringContaining('for namespace clusters-theirs'),
      actions: [],
    })
    expect(code).toBe(4)
  })

  it("a neighbour's live Lease refuses only the neighbour, unless its controller may watch everything", async () => {
    expect(await ours.reconcile(PROVIDER)).toMatchObject({
      code: 0,
      stderr: expect.not.stringContaining('Lease'),
    })
    expect((await theirs.reconcile(PROVIDER)).code).toBe(4)
    await fleet.management.apply(deployment('clusters-theirs', ['--leader-elect']))
    onTestFinished(async () => void (await fleet.management.apply(deployment('clusters-theirs'))))
    expect((await ours.reconcile(PROVIDER)).code).toBe(4)
  })

  it('a tenant who cannot list Leases still finds the one in their own namespace', async () => {
    const everything = [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]
    const tenant = await fleet.management.account('tenant', everything, 'clusters-theirs')
    await fleet.management.apply(ref('v1', 'Namespace', undefined, 'capk-system'))
    await tenant.grant([{apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get']}])
    expect(await theirs.reconcile(PROVIDER, options(tenant))).toMatchObject({
      code: 4,
      items: [{reason: 'RivalLive'}],
    })
  })

  it('a long Lease is not taken for dead by the measure of a short one', async () => {
    await fleet.management.apply(lease('clusters-ours', {ageMs: 400_000, leaseDurationSeconds: 600}))
    const run = startCapk(['reconcile', '-n', 'clusters-ours', ...PROVIDER], options())
    onTestFinished(async () => void (await run.stop()))
    await run.waitFor(`Watching Lease clusters-ours/${LEASE} for up to 10m`)
    expect(run.stdout).toBe('')
  })
})
