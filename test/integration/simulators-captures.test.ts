import {afterAll, afterEach, beforeAll, describe, expect, test} from 'vitest'
import {Client} from '../../src/kube/client.js'
import {readForeignKubeconfig} from '../../src/kube/kubeconfig/foreign.js'
import {openTunnel} from '../../src/kube/tunnel.js'
import {Clusters, Machines} from '../../src/model/cluster-api.js'
import {Leases, Nodes, Secrets} from '../../src/model/core.js'
import {setHalted, setHostDown} from '../../src/sandbox/vm-controls.js'
import {captureNamed, capturesMissing, objectsOf} from '../support/captures.js'
import {capk, type Fleet, kubectl, restart, stageFaults, startFleet} from '../support/index.js'
import {conditionIn, readyNode, ref} from '../support/staging.js'

const CLUSTER_API_KINDS =
  'clusters,kubeadmcontrolplanes,machinedeployments,machinesets,machines,kubeadmconfigs'

let fleet: Fleet
const idle = () => fleet.simulators.idle()
const at = (name: string) => ({namespace: 'default', name})
const plugin = (...args: string[]) => capk(args, {kubeconfig: fleet.management.product})
const get = async (kinds: string, ...args: string[]): Promise<any[]> =>
  (await kubectl(['get', kinds, '-o', 'json', ...args], {kubeconfig: fleet.management.admin})).json.items
const of = (cluster: string) => ['-l', `cluster.x-k8s.io/cluster-name=${cluster}`]
const recorded = (capture: string) => objectsOf(captureNamed(capture), 'management')
const workersOf = async (cluster: string) =>
  (await fleet.management.client.list(Machines)).items
    .map(({metadata}) => metadata.name)
    .filter((name) => name.startsWith(`${cluster}-md`))

function onFleet(crds, clusters) {
  beforeAll(async () => {
    fleet = await startFleet({crds, infra: 'central'})
    for (const design of clusters) await fleet.addCluster({checkStrategy: 'none', ...design})
    expect((await plugin('reconcile', '--wait')).code).toBe(0)
    await idle()
  })
  afterAll(() => fleet?.stop())
}

/** Conditions and counts of both versions. The captured cluster has external etcd, and ours stacked. */
function outline(status: any = {}): object {
  const isKept = ([field]) => /eplicas$|^(phase|ready|initialized|initialization)$|Ready$/.test(field)
  return {
    ...Object.fromEntries(Object.entries(status).filter(isKept)),
    ...{controlPlane: status.controlPlane, workers: status.workers},
    conditions: status.conditions
      ?.filter(({type}) => !type.startsWith('Etcd'))
      .map(({type, status, reason = '', message = ''}) => `${type}=${status} ${reason} ${message}`)
      .sort(),
    other: (status.v1beta2 ?? status.deprecated) && outline(status.v1beta2 ?? status.deprecated.v1beta1),
  }
}

function healthyTest(capture: string) {
  test.skipIf(capturesMissing)(`a healthy cluster reads as ${capture} does`, async () => {
    const outlines = (objects: any[]) =>
      Object.fromEntries(
        objects
          .filter(
            ({kind, metadata}) =>
              CLUSTER_API_KINDS.split(',').includes(`${kind.toLowerCase()}s`) &&
              metadata.name.startsWith('blue'),
          )
          .map(({kind, metadata, status}) => [`${kind} ${metadata.name.includes('-md')}`, outline(status)]),
      )
    const ours = outlines(await get(CLUSTER_API_KINDS))
    expect(Object.keys(ours)).toHaveLength(8)
    expect(ours).toEqual(outlines(recorded(capture)))
  })
}

afterEach(() => expect(fleet.failures.splice(0)).toEqual([]))

describe('on v1beta1', () => {
  onFleet(['cluster-api-v1beta1', 'capk-old'], [{name: 'blue'}])
  healthyTest('other/v1.10-healthy')
})

describe('on v1beta2', () => {
  onFleet(
    ['cluster-api', 'capk'],
    [{name: 'blue'}, {name: 'green', workers: 2, pooled: 1, workerHost: 'host-3'}],
  )
  healthyTest('cluster-api/healthy')

  test('the kubeadm controllers hold Leases, and core leaves its own to the plugin', async () => {
    const {items} = await fleet.management.client.list(Leases)
    expect(
      items.filter(({spec}) => spec?.holderIdentity === 'sandbox').map(({metadata}) => metadata.namespace),
    ).toEqual(['capi-kubeadm-bootstrap-system', 'capi-kubeadm-control-plane-system'])
  })

  test("each Node has its own address, and a pool's references lead somewhere", async () => {
    const {json} = await kubectl(['get', 'nodes', '-o', 'json'], {kubeconfig: fleet.workload.admin})
    expect(new Set(json.items.map(({status}) => status.addresses[0].address)).size).toBe(6)
    const [{spec}] = await get('machinepools')
    const {infrastructureRef, bootstrap} = spec.template.spec
    expect(await get(infrastructureRef.kind)).toMatchObject([
      {metadata: {name: infrastructureRef.name}, status: {ready: true}},
    ])
    expect(await fleet.management.client.get(Secrets, at(bootstrap.dataSecretName))).toBeDefined()
  })

  test("a cluster's API server lists and watches its own Nodes, and those made by hand", async () => {
    const {json} = await plugin('probe', '--source', 'capi', '--timeout', '30s', '-o', 'json')
    expect(json.items.map(({nodes}) => nodes)).toEqual([
      {ready: 2, total: 2},
      {ready: 4, total: 4},
    ])

    const [vm] = await get('vm', ...of('blue'))
    const secret = await fleet.management.client.get(Secrets, at('blue-kubeconfig'))
    const {endpoint} = readForeignKubeconfig(secret!.data!.value!, 'the Secret')
    const tunnel = () =>
      openTunnel(fleet.management.client.server, at(vm.metadata.name), 6443, new AbortController().signal)
    const blue = new Client(endpoint, {name: 'blue', tunnel})
    const {items, resourceVersion} = await blue.list(Nodes)
    expect(items.map(({metadata}) => metadata.name.slice(0, 7))).toEqual(['blue-cp', 'blue-md'])
    const events = await blue.watch(Nodes, {resourceVersion, timeoutSeconds: 60})
    await fleet.workload.client.patch(Nodes, {name: 'green-pool-0'}, {metadata: {labels: {touched: 'yes'}}})
    await fleet.workload.apply(readyNode('by-hand'))
    expect((await events[Symbol.asyncIterator]().next()).value.object.metadata.name).toBe('by-hand')
    blue.close()
  })

  /** What KubeVirt and Kubernetes say of one VM, without the names and numbers that differ from run to run. */
  function symptoms(objects: any[]) {
    const plain = (text = '') => text.replace(/"[^"]*"/g, '""').replace(/0\/\d+ nodes/, '0/N nodes')
    const troubles = ({status}) =>
      (status?.conditions ?? [])
        .filter(
          ({type, status}) =>
            !/Migratable|unpaused/.test(type) && (status !== 'True' || /Paused|Disruption/.test(type)),
        )
        .map(({type, status, reason, message}) => `${type}=${status} ${reason} ${plain(message)}`)
        .sort()
    const present = objects.filter(({kind}) =>
      /^(VirtualMachine(Instance)?|PersistentVolumeClaim)$/.test(kind),
    )
    const uids = new Set(objects.map(({metadata}) => metadata.uid))
    const warnings = objects.filter(
      ({type, involvedObject}) => type === 'Warning' && uids.has(involvedObject.uid),
    )
    return {
      objects: Object.fromEntries(
        present.map((each) => [
          each.kind,
          [each.status.printableStatus ?? each.status.phase, troubles(each)],
        ]),
      ),
      pods: objects
        .filter(({kind}) => kind === 'Pod')
        .map(({metadata, status}) => [status.phase, 'deletionTimestamp' in metadata]),
      warnings: [
        ...new Set(warnings.map(({involvedObject, reason}) => `${involvedObject.kind} ${reason}`)),
      ].sort(),
    }
  }
  const symptomsOf = async (name: string) => {
    await idle()
    const objects = await get('vm,vmi,pods,pvc,events')
    return symptoms(
      objects.filter(
        ({metadata, involvedObject}) =>
          metadata.name.includes(name) && !involvedObject?.kind.startsWith('Kubevirt'),
      ),
    )
  }
  const vmStatus = async (name: string) => {
    await idle()
    return (await fleet.management.read(ref('kubevirt.io/v1', 'VirtualMachine', 'default', name))).status
  }

  test.skipIf(capturesMissing).each([
    ['quota', 'quota'],
    ['no-storage-class', 'missing-storageclass'],
    ['image-pull', 'image-pull'],
    ['disk-full', 'paused-io-error'],
  ])('%s reads as kubevirt/%s does, until it is cleared', async (fault, capture) => {
    const [name] = await workersOf('blue')
    await stageFaults(fleet.infra.client, at(name), [fault])
    await restart(fleet.infra.client, at(name))
    expect(await symptomsOf(name)).toEqual(symptoms(recorded(`kubevirt/${capture}`)))
    await stageFaults(fleet.infra.client, at(name), [])
    expect(await vmStatus(name)).toMatchObject({ready: true})
  })

  test.skipIf(capturesMissing)('a halted VM reads as kubevirt/halted does', async () => {
    const [name] = await workersOf('blue')
    await setHalted(fleet.infra.client, at(name), true)
    expect(await symptomsOf(name)).toEqual(symptoms(recorded('kubevirt/halted')))
    await setHalted(fleet.infra.client, at(name), false)
    expect(await vmStatus(name)).toMatchObject({ready: true})
  })

  test('making the missing storage class mends its VM', async () => {
    const [name] = await workersOf('blue')
    await stageFaults(fleet.infra.client, at(name), ['no-storage-class'])
    await restart(fleet.infra.client, at(name))
    expect(await vmStatus(name)).toMatchObject({printableStatus: 'ErrorUnschedulable'})
    await fleet.infra.apply({
      ...ref('storage.k8s.io/v1', 'StorageClass', undefined, 'fast'),
      provisioner: 'test',
    })
    expect(await vmStatus(name)).toMatchObject({ready: true})
  })

  test('a host that is down strands its VMs, and Cluster API reports their Nodes', async () => {
    const workers = await workersOf('green')
    await setHostDown(fleet.infra.client, 'host-3', true)
    for (const name of capturesMissing ? [] : workers)
      expect(await symptomsOf(name)).toEqual(symptoms(recorded('kubevirt/host-down')))
    await idle()
    expect(conditionIn(await fleet.infra.client.get(Nodes, {name: 'host-3'}), 'Ready').status).toBe('Unknown')
    const cluster: any = await fleet.management.client.get(Clusters, at('green'))
    expect(cluster.status.workers).toMatchObject({desiredReplicas: 3, readyReplicas: 1})
    expect(conditionIn(cluster, 'Available').message).toContain(
      'MachineDeployment green-md: 0 available replicas',
    )
    expect(conditionIn(cluster, 'WorkerMachinesReady').message).toBe(
      `* Machines ${workers.join(', ')}:\n  * NodeHealthy:\n    * Node.AllConditions: Kubelet stopped posting node status.`,
    )
    await setHostDown(fleet.infra.client, 'host-3', false)
    await idle()
    expect(conditionIn(await fleet.management.read(cluster), 'Available').status).toBe('True')
  })

  test('a cluster whose API server is down is not available', async () => {
    const [vm] = await get('vm', ...of('blue'))
    await stageFaults(fleet.infra.client, at(vm.metadata.name), ['api-down'])
    await idle()
    expect(conditionIn(await fleet.management.client.get(Clusters, at('blue')), 'Available')).toMatchObject({
      status: 'False',
      message: '* RemoteConnectionProbe: Remote connection probe failed',
    })
  })

  test('a deleted Machine goes through its stages', async () => {
    const [name] = await workersOf('blue')
    const annotate = (annotations) =>
      fleet.management.client.patch(Machines, at(name), {metadata: {annotations}})
    const stage = async () => {
      await idle()
      return conditionIn(await fleet.management.client.get(Machines, at(name)), 'Deleting').reason
    }
    const [preDrain, preTerminate] = ['pre-drain', 'pre-terminate'].map(
      (kind) => `${kind}.delete.hook.machine.cluster.x-k8s.io/test`,
    )
    await annotate({[preDrain]: '', [preTerminate]: ''})
    const status = {volumesAttached: [{name: 'kubernetes.io/csi/test^one', devicePath: ''}]}
    await fleet.workload.client.patch(Nodes, {name}, {status}, {subresource: 'status'})
    await fleet.management.client.delete(Machines, at(name))
    expect(await stage()).toBe('WaitingForPreDrainHook')
    await annotate({[preDrain]: null})
    expect(await stage()).toBe('WaitingForVolumeDetach')
    await annotate({'machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach': ''})
    expect(await stage()).toBe('WaitingForPreTerminateHook')
    await annotate({[preTerminate]: null})
    expect(await stage()).toBe('WaitingForInfrastructureDeletion')
  })

  test('each object of a paused cluster says so', async () => {
    await fleet.management.client.patch(Clusters, at('green'), {spec: {paused: true}})
    await idle()
    const objects = (await get(CLUSTER_API_KINDS)).filter(({metadata}) => metadata.name.startsWith('green'))
    expect(objects.map((each) => conditionIn(each, 'Paused').message)).toEqual(
      Array(10).fill('Cluster spec.paused is set to true'),
    )
  })
})
