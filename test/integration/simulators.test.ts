import {generateKeyPairSync} from 'node:crypto'
import {once} from 'node:events'
import {createServer} from 'node:net'
import {text} from 'node:stream/consumers'
import ssh2 from 'ssh2'
import {afterAll, afterEach, beforeAll, describe, expect, test} from 'vitest'
import {Client} from '../../src/kube/client.js'
import {readForeignKubeconfig} from '../../src/kube/kubeconfig/foreign.js'
import {openTunnel} from '../../src/kube/tunnel.js'
import {KubevirtClusters, KubevirtMachines} from '../../src/model/capk.js'
import {Clusters, Machines} from '../../src/model/cluster-api.js'
import {conditionOf} from '../../src/model/conditions.js'
import {ConfigMaps, Events, Namespaces, Nodes, Pods, Secrets, Services} from '../../src/model/core.js'
import {Claims, Dvs, Vmis, Vms} from '../../src/sandbox/simulators/kinds.js'
import {
  evict,
  type Fleet,
  kubectl,
  listen,
  restart,
  stageFaults,
  staging,
  startFleet,
  upstreamMissing,
  upstreamTemplate,
} from '../support/index.js'

// The provider's part is played by hand here, so the simulators are checked without the product.

let fleet: Fleet
const signal = new AbortController().signal
const at = (name: string) => ({namespace: 'tenants', name})
const idle = () => fleet.simulators.idle()
const newKey = () =>
  generateKeyPairSync('ec', {namedCurve: 'P-384'}).privateKey.export({type: 'sec1', format: 'pem'})
const key = newKey()

async function boot(
  name,
  {faults = [] as string[], role = 'worker', spec = {}, evictionStrategy = 'External'} = {},
) {
  const publicKey = (ssh2.utils.parseKey(key) as any).getPublicSSH().toString('base64')
  const userdata = `#cloud-config\nusers:\n- name: capk\n  ssh_authorized_keys: [ecdsa-sha2-nistp384 ${publicKey}]\n`
  const template = {
    metadata: {labels: {'cluster.x-k8s.io/cluster-name': 'by-hand', 'cluster.x-k8s.io/role': role}},
    spec: {
      domain: {devices: {}},
      evictionStrategy,
      volumes: [{name: 'init', cloudInitConfigDrive: {secretRef: {name}}}],
    },
  }
  await fleet.infra.apply([
    {apiVersion: 'v1', kind: 'Secret', metadata: at(name), stringData: {userdata}},
    {
      apiVersion: 'kubevirt.io/v1',
      kind: 'VirtualMachine',
      metadata: {...at(name), annotations: staging(...faults)},
      spec: {runStrategy: 'Always', template, ...spec},
    },
  ])
  await idle()
}

const vmState = async (name) => (await fleet.infra.client.get(Vms, at(name)))?.status?.printableStatus
const vmi = async (name): Promise<any> => fleet.infra.client.get(Vmis, at(name))
const node = (name) => fleet.workload.client.get(Nodes, {name})
const tunnel = (name, port) => openTunnel(fleet.infra.product.client.server, at(name), port, signal)

async function readSentinel(name, login = {}) {
  const ssh = new ssh2.Client().connect({
    sock: await tunnel(name, 22),
    username: 'capk',
    privateKey: key,
    ...login,
  })
  await once(ssh, 'ready')
  const channel = await new Promise<any>((resolve) =>
    ssh.exec('cat /run/cluster-api/bootstrap-success.complete', (_, opened) => resolve(opened)),
  )
  const [[code], output] = await Promise.all([once(channel, 'exit'), text(channel)])
  ssh.end()
  return {code, output}
}

function bootTests() {
  const dataVolumeTemplates = (name) => [{metadata: {name}, spec: {source: {blank: {}}, storage: {}}}]

  test.each([
    ['unschedulable', 'ErrorUnschedulable', 'FailedScheduling'],
    ['image-pull', 'ImagePullBackOff', 'Failed'],
    ['crash-loop', 'CrashLoopBackOff', 'Stopped'],
    ['import-fails', 'DataVolumeError', 'Error'],
    ['import-image-pull', 'DataVolumeError', 'ImagePullFailed'],
    ['import-slow', 'Provisioning', undefined],
  ])('%s shows as %s until it is cleared', async (fault, state, warning) => {
    await boot(fault, {faults: [fault], spec: {dataVolumeTemplates: dataVolumeTemplates(fault)}})
    expect(await vmState(fault)).toBe(state)
    const {items} = await fleet.infra.client.list(Events, {fieldSelector: 'type=Warning'})
    expect(
      items.find(({involvedObject}) => involvedObject.name?.replace('virt-launcher-', '').startsWith(fault))
        ?.reason,
    ).toBe(warning)
    await stageFaults(fleet.infra.client, at(fault), [])
    await idle()
    expect(await vmState(fault)).toBe('Running')
    expect((await vmi(fault)).status.conditions.map(({type}) => type)).toEqual(['Ready', 'LiveMigratable'])
  })

  test('a deleted VM takes its instance, pod, volume and claim along', async () => {
    await boot('doomed', {spec: {dataVolumeTemplates: dataVolumeTemplates('doomed')}})
    const left = async () => {
      const lists = await Promise.all(
        [Vms, Vmis, Dvs, Claims, Pods].map((kind: any) => fleet.infra.client.list(kind)),
      )
      return lists.flatMap(({items}) => items).filter(({metadata}) => metadata.name.includes('doomed'))
    }
    expect(await left()).toHaveLength(5)
    await fleet.infra.client.delete(Vms, at('doomed'))
    await idle()
    expect(await left()).toEqual([])
  })
}

function clusterTest(template?: string) {
  test(`${template ?? 'a cluster'} is made in order, and deleted without a trace`, async () => {
    const {client} = fleet.management
    const namespace = 'life'
    const cluster = {namespace, name: 'blue'}
    const machines = async () => (await client.list(Machines, {namespace})).items
    const phases = async () => (await machines()).map(({status}) => status?.phase)
    const provideMachines = async () => {
      for (const {metadata, spec} of await machines()) {
        if (!spec.bootstrap?.dataSecretName) continue
        await client.patch(KubevirtMachines, metadata, {spec: {providerID: `kubevirt://${metadata.name}`}})
        await client.patch(KubevirtMachines, metadata, {status: {ready: true}}, {subresource: 'status'})
      }
      await idle()
    }
    const variables = {CLUSTER_NAME: 'blue', NAMESPACE: namespace, CONTROL_PLANE_MACHINE_COUNT: 2}
    if (template) await fleet.management.apply(upstreamTemplate(template, variables))
    else await fleet.addCluster({...cluster, controlPlanes: 2, workers: 1, persistent: true})
    await idle()
    expect(await phases()).toEqual(['Pending'])
    expect((await client.get(KubevirtClusters, cluster))?.metadata.ownerReferences).toMatchObject([
      {kind: 'Cluster'},
    ])

    await client.patch(KubevirtClusters, cluster, {
      spec: {controlPlaneEndpoint: {host: '127.96.7.7', port: 6443}},
    })
    await client.patch(KubevirtClusters, cluster, {status: {ready: true}}, {subresource: 'status'})
    await idle()
    expect(await phases()).toEqual(['Provisioning', 'Pending'])
    await provideMachines()
    expect((await phases()).sort()).toEqual(['Provisioned', 'Provisioning', 'Provisioning'])
    await provideMachines()
    expect(await phases()).toEqual(['Provisioned', 'Provisioned', 'Provisioned'])
    const [first] = await machines()
    await client.patch(Machines, first!.metadata, {status: {nodeRef: {name: 'any'}}}, {subresource: 'status'})
    await idle()
    expect((await phases())[0]).toBe('Running')

    await boot('blue-api', {role: 'control-plane'})
    const secret = await client.get(Secrets, {namespace, name: 'blue-kubeconfig'})
    const {endpoint} = readForeignKubeconfig(secret!.data!.value!, 'the Secret')
    expect(endpoint.server).toBe('https://127.96.7.7:6443')
    const workload = new Client(endpoint, {name: 'blue', tunnel: () => tunnel('blue-api', 6443)})
    expect(await workload.get(Nodes, {name: 'blue-api'})).toBeDefined()
    workload.close()

    await client.delete(Clusters, cluster)
    await idle()
    const left = await kubectl(['get', 'cluster-api,secrets', '-n', namespace, '-o', 'name'], {
      kubeconfig: fleet.management.admin,
    })
    expect(left).toMatchObject({code: 0, stdout: ''})
  })
}

afterEach(() => expect(fleet.failures.splice(0)).toEqual([]))

describe('on our CRDs', () => {
  beforeAll(async () => {
    fleet = await startFleet()
  })
  afterAll(() => fleet?.stop())

  clusterTest()
  bootTests()

  test('a worker joins tainted and without a provider ID, and comes back from a restart at a new address', async () => {
    await boot('worker')
    expect((await node('worker'))?.spec).toEqual({
      taints: [{key: 'node.cluster.x-k8s.io/uninitialized', effect: 'NoSchedule'}],
    })
    const {metadata} = await fleet.infra.read(await vmi('worker'))
    expect(metadata.managedFields).toMatchObject([{manager: 'virt-controller'}])
    const before = await vmi('worker')
    await evict(fleet.infra.client, at('worker'))
    await idle()
    expect(conditionOf(await vmi('worker'), 'EvictionRequested')?.status).toBe('True')
    await fleet.infra.client.delete(Vmis, at('worker'), {propagation: 'Foreground'})
    await idle()
    const after = await vmi('worker')
    expect(after.metadata.uid).not.toBe(before.metadata.uid)
    expect(after.status.interfaces[0].ipAddress).toMatch(/^127\./)
    expect(after.status.interfaces[0].ipAddress).not.toBe(before.status.interfaces[0].ipAddress)
    expect(conditionOf(await node('worker'), 'Ready')?.status).toBe('True')
    expect((await fleet.workload.read(await node('worker'))).status.addresses).toEqual([
      {type: 'InternalIP', address: after.status.interfaces[0].ipAddress},
    ])
    await stageFaults(fleet.infra.client, at('worker'), ['no-node'])
    await restart(fleet.infra.client, at('worker'))
    await idle()
    expect(conditionOf(await node('worker'), 'Ready')?.status).toBe('Unknown')
  })

  test('an evicted VM that may migrate keeps its instance', async () => {
    await boot('mover', {evictionStrategy: 'LiveMigrate'})
    const before = await vmi('mover')
    await evict(fleet.infra.client, at('mover'))
    await idle()
    const {metadata, status} = await vmi('mover')
    expect(metadata.uid).toBe(before.metadata.uid)
    expect(status.nodeName).not.toBe(before.status.nodeName)
    expect(status.evacuationNodeName).toBeUndefined()
    const pods = await fleet.infra.client.list(Pods, {
      labelSelector: `kubevirt.io/created-by=${metadata.uid}`,
    })
    expect(Object.fromEntries(pods.items.map((pod) => [pod.spec?.nodeName, pod.status?.phase]))).toEqual({
      [before.status.nodeName]: 'Succeeded',
      [status.nodeName]: 'Running',
    })
  })

  test('SSH takes only the user and key of the user data, and shows the sentinel after bootstrap', async () => {
    await boot('guest', {faults: ['bootstrap-hangs']})
    expect(await readSentinel('guest')).toEqual({code: 1, output: ''})
    expect(await node('guest')).toBeUndefined()
    await stageFaults(fleet.infra.client, at('guest'), [])
    expect(await readSentinel('guest')).toEqual({code: 0, output: 'success\n'})
    await expect(readSentinel('guest', {username: 'root'})).rejects.toThrow('authentication')
    await expect(readSentinel('guest', {privateKey: newKey()})).rejects.toThrow('authentication')
  })

  test('the port-forward gives each of its answers', async () => {
    await boot('ports', {faults: ['no-ip']})
    const stranger = await fleet.infra.account('stranger')
    await expect(openTunnel(stranger.client.server, at('ports'), 22, signal)).rejects.toThrow('forbidden')
    await expect(tunnel('nobody', 22)).rejects.toThrow('"nobody" not found')
    await expect(tunnel('ports', 22)).rejects.toThrow('no network interfaces')
    await stageFaults(fleet.infra.client, at('ports'), [])
    await idle()
    await expect(tunnel('ports', 6443)).rejects.toThrow('is closed')

    const own = createServer((socket) => socket.end('hello'))
    fleet.redirect('ports', 80, await listen(own))
    expect(await text(await tunnel('ports', 80))).toBe('hello')
    own.close()
    await fleet.infra.client.patch(Vmis, at('ports'), {
      status: {conditions: [{type: 'Paused', status: 'True'}]},
    })
    await expect(tunnel('ports', 22)).rejects.toThrow('paused')
    expect(fleet.tunnels.filter(({name}) => name === 'ports').map(({code}) => code)).toEqual([
      400, 500, 101, 409,
    ])
  })

  test('an API server that hangs cuts its connections, and says nothing on new ones', async () => {
    await boot('hung', {role: 'control-plane', faults: ['not-migratable']})
    expect(conditionOf(await vmi('hung'), 'LiveMigratable')).toMatchObject({
      status: 'False',
      reason: 'DisksNotLiveMigratable',
    })
    const closed = once((await tunnel('hung', 6443)).resume(), 'end')
    await stageFaults(fleet.infra.client, at('hung'), ['api-hangs'])
    await closed
    const client = new Client(fleet.workload.admin.endpoint, {
      name: 'hung',
      timeoutMs: 500,
      tunnel: () => tunnel('hung', 6443),
    })
    await expect(client.list(Nodes)).rejects.toMatchObject({fault: 'timeout'})
    client.close()
  })

  test('a deleted Machine waits for its drain, then takes its Node along', async () => {
    const {management, workload} = fleet
    await fleet.addCluster({namespace: 'drain', name: 'slow', controlPlanes: 0})
    await idle()
    const [machine] = (await management.client.list(Machines, {namespace: 'drain'})).items
    const {name} = machine!.metadata
    const metadata = {namespace: 'default', name: 'app', labels: {app: 'app'}}
    const [, pod, budget] = await workload.apply([
      {apiVersion: 'v1', kind: 'Node', metadata: {name}},
      {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata,
        spec: {nodeName: name, containers: [{name: 'app', image: 'localhost/app'}]},
        status: {phase: 'Running'},
      },
      {
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata,
        spec: {minAvailable: 1, selector: {matchLabels: metadata.labels}},
      },
    ])
    await idle()
    await management.delete(machine)
    await idle()
    expect(conditionOf(await management.read(machine), 'Deleting')).toMatchObject({
      reason: 'DrainingNode',
      message: expect.stringMatching(
        /^Drain not completed yet \(started at .*\):\n\* Pod default\/app: cannot evict/,
      ),
    })
    await workload.delete(budget)
    await expect
      .poll(() => Promise.all([management.read(machine), node(name), workload.read(pod)]))
      .toEqual([undefined, undefined, undefined])
  })

  test.each([
    ['Background', false],
    ['Foreground', false],
    ['Orphan', true],
  ] as const)('after a deletion with %s, whether a dependent stays is %s', async (propagation, stays) => {
    const configMap = (name, more = {}) => ({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: {...at(name), ...more},
    })
    const [owner] = await fleet.infra.apply(configMap('owner'))
    const reference = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      name: 'owner',
      uid: owner.metadata.uid,
      blockOwnerDeletion: true,
    }
    const [dependent] = await fleet.infra.apply(configMap('dependent', {ownerReferences: [reference]}))
    await idle()
    await fleet.infra.client.delete(ConfigMaps, at('owner'), {propagation})
    await idle()
    expect(await fleet.infra.read(owner)).toBeUndefined()
    expect((await fleet.infra.read(dependent)) !== undefined).toBe(stays)
  })

  test('a load balancer answers on its address', async () => {
    await boot('balanced', {role: 'control-plane'})
    const spec = {
      type: 'LoadBalancer',
      ports: [{port: 6443}],
      selector: {'cluster.x-k8s.io/role': 'control-plane'},
    }
    const addressWith = async (annotations) => {
      await fleet.infra.apply({apiVersion: 'v1', kind: 'Service', metadata: {...at('lb'), annotations}, spec})
      await idle()
      return (await fleet.infra.client.get(Services, at('lb')))?.status?.loadBalancer?.ingress?.[0]?.ip
    }
    expect(await addressWith(staging('no-address'))).toBeUndefined()
    const ip = await addressWith(staging())
    await fleet.workload.server.certify(ip!)
    const client = new Client(
      {...fleet.workload.admin.endpoint, server: `https://${ip}:6443`},
      {name: 'lb', env: {}},
    )
    expect(await client.get(Namespaces, {name: 'default'})).toBeDefined()
    client.close()
  })
})

describe.each([
  {crds: ['cluster-api-v1beta1', 'capk-old'], kubevirt: 'kubevirt'},
  {crds: ['upstream/cluster-api-v1beta1', 'upstream/capk-v0.10'], kubevirt: 'upstream/kubevirt'},
  {crds: ['upstream/cluster-api-v1beta2', 'upstream/capk-main'], kubevirt: 'upstream/kubevirt'},
] as const)('on $crds.0', ({crds, kubevirt}) => {
  describe.skipIf(upstreamMissing && kubevirt !== 'kubevirt')('with central infra', () => {
    beforeAll(async () => {
      fleet = await startFleet({crds: [...crds], kubevirt, infra: 'central'})
    })
    afterAll(() => fleet?.stop())

    clusterTest(crds[1] === 'upstream/capk-v0.10' ? 'cluster-template-persistent-storage.yaml' : undefined)
    if (crds[1] === 'upstream/capk-main') bootTests()
  })
})
