// Thousands of settled machines, with the fields and bookkeeping that their controllers leave on them.
import {randomUUID} from 'node:crypto'
import {connect} from 'node:http2'
import {finished} from 'node:stream/promises'
import {setTimeout as sleep} from 'node:timers/promises'
import {Machines} from '../../../src/model/cluster-api.js'
import {keyText} from '../../../src/model/object.js'
import {namespace} from '../../../src/sandbox/apply.js'
import {kubeconfigText} from '../../../src/sandbox/kubeconfig.js'
import type {TestClusters} from '../../support/index.js'

const CORE = 'cluster.x-k8s.io'
const CAPK = `infrastructure.${CORE}`
const VERSION = 'v1.34.1'
const BORN = Date.parse('2025-01-01T00:00:00Z')
const NAMESPACES = 20
const OPERATIONS_A_TRANSACTION = 100

const timeAt = (seconds) => new Date(BORN + seconds * 1000).toISOString().replace('.000', '')
const padded = (number) => String(number).padStart(3, '0')
export const clusterKey = (cluster) => ({
  namespace: `team-${cluster % NAMESPACES}`,
  name: `c${padded(cluster)}`,
})
export const machineKey = (cluster, machine) => ({
  ...clusterKey(cluster),
  name: `${clusterKey(cluster).name}-md-0-7d9f8-${padded(machine)}`,
})

function fieldsOf(value) {
  if (Array.isArray(value) && value[0]?.status)
    return Object.fromEntries(value.map((item) => [`k:{"type":"${item.type}"}`, fieldsOf(item)]))
  if (typeof value !== 'object' || Array.isArray(value)) return {}
  return Object.fromEntries(Object.entries(value).map(([name, inner]) => [`f:${name}`, fieldsOf(inner)]))
}

export function stored(apiVersion, kind, metadata, {spec, status}: any, seconds) {
  const entry = (fields, subresource?) => ({
    ...{manager: 'manager', operation: 'Update', apiVersion, time: timeAt(seconds), subresource},
    ...{fieldsType: 'FieldsV1', fieldsV1: fieldsOf(fields)},
  })
  const managedFields = [entry({metadata: {labels: metadata.labels ?? {}}, spec}), entry({status}, 'status')]
  const born = {uid: randomUUID(), generation: 1, creationTimestamp: timeAt(seconds), managedFields}
  return {apiVersion, kind, metadata: {...metadata, ...born}, spec, status}
}

export function conditions(seconds, holding: string[], failing: string[] = []) {
  return [...holding, ...failing].map((type, at) => ({
    type,
    status: holding.includes(type) ? 'True' : 'False',
    reason: holding.includes(type) ? type : `Not${type}`,
    message: '',
    observedGeneration: 1,
    lastTransitionTime: timeAt(seconds + 7 * at),
  }))
}

export const ownedBy = ({apiVersion, kind, metadata: {name, uid}}) => [
  {apiVersion, kind, name, uid, controller: true},
]

/** A machine that has waited since its birth for a host with room, and so has no Node. */
function unschedulable([machine, provider, vm, instance]) {
  const {creationTimestamp: lastTransitionTime} = machine.metadata
  const message = '0/97 nodes are available: 97 Insufficient memory.'
  const unmet = (reason, ...types) =>
    types.map((type) => ({type, status: 'False', reason, message, lastTransitionTime}))
  for (const {spec} of [machine, provider]) spec.providerID = undefined
  machine.status = {phase: 'Provisioning', conditions: unmet('NotReady', 'Ready', 'InfrastructureReady')}
  provider.status = {ready: false, conditions: unmet('Unschedulable', 'Ready', 'VMProvisioned')}
  const conditions = unmet('Unschedulable', 'Ready', 'PodScheduled')
  vm.status = {printableStatus: 'ErrorUnschedulable', conditions}
  instance.status = {phase: 'Scheduling', conditions}
  return [machine, provider, vm, instance]
}

function machineObjects(cluster, number, set) {
  const key = machineKey(cluster, number)
  const {name} = key
  const clusterName = clusterKey(cluster).name
  const at = cluster * 1000 + number * 13
  const address = `127.${1 + (cluster % 250)}.${Math.floor(number / 250)}.${1 + (number % 250)}`
  const addresses = [
    {type: 'Hostname', address: name},
    {type: 'InternalIP', address},
  ]
  const providerID = `kubevirt://${name}`
  const labels = {[`${CORE}/cluster-name`]: clusterName, [`${CORE}/deployment-name`]: `${clusterName}-md-0`}
  const nodeInfo = {
    ...{
      architecture: 'amd64',
      operatingSystem: 'linux',
      osImage: 'Ubuntu 24.04.1 LTS',
      kubeletVersion: VERSION,
    },
    ...{bootID: randomUUID(), machineID: randomUUID(), systemUUID: randomUUID()},
    ...{containerRuntimeVersion: 'containerd://2.0.2', kernelVersion: '6.8.0-51-generic'},
  }
  const holding = [
    'Available',
    'Ready',
    'UpToDate',
    'BootstrapConfigReady',
    'InfrastructureReady',
    'NodeHealthy',
    'NodeReady',
  ]
  const machine = stored(
    `${CORE}/v1beta2`,
    'Machine',
    {...key, labels, finalizers: [`machine.${CORE}`], ownerReferences: ownedBy(set)},
    {
      spec: {
        ...{clusterName, providerID, version: VERSION, bootstrap: {dataSecretName: name}},
        infrastructureRef: {apiGroup: CAPK, kind: 'KubevirtMachine', name},
      },
      status: {
        ...{phase: 'Running', addresses, nodeRef: {name}, nodeInfo},
        initialization: {infrastructureProvisioned: true, bootstrapDataSecretCreated: true},
        conditions: conditions(at, holding, ['Paused', 'Deleting']),
      },
    },
    at,
  )
  const instanceSpec = {
    domain: {
      cpu: {cores: 2},
      memory: {guest: '4Gi'},
      devices: {disks: [{name: 'root', disk: {bus: 'virtio'}}]},
    },
    evictionStrategy: 'External',
    volumes: [{name: 'root', containerDisk: {image: `localhost/node:${VERSION}`}}],
  }
  const vmSpec = {runStrategy: 'Always', template: {spec: instanceSpec}}
  const provider = stored(
    `${CAPK}/v1alpha1`,
    'KubevirtMachine',
    {...key, labels, finalizers: [`kubevirtmachine.${CAPK}`], ownerReferences: ownedBy(machine)},
    {
      spec: {providerID, virtualMachineTemplate: {spec: vmSpec}},
      status: {
        ...{ready: true, nodeupdated: true, addresses},
        conditions: conditions(at, ['Ready', 'BootstrapExecSucceeded', 'VMProvisioned']),
      },
    },
    at,
  )
  const vmLabels = {
    [`${CORE}/cluster-name`]: clusterName,
    [`${CORE}/role`]: 'worker',
    [`capk.${CORE}/kubevirt-machine-name`]: name,
    [`capk.${CORE}/kubevirt-machine-namespace`]: key.namespace,
  }
  const running = conditions(at, ['Ready', 'LiveMigratable', 'AgentConnected'])
  const vm = stored(
    'kubevirt.io/v1',
    'VirtualMachine',
    {...key, labels: vmLabels},
    {spec: vmSpec, status: {printableStatus: 'Running', ready: true, conditions: running}},
    at,
  )
  const instance = stored(
    'kubevirt.io/v1',
    'VirtualMachineInstance',
    {...key, labels: vmLabels, ownerReferences: ownedBy(vm)},
    {
      spec: instanceSpec,
      status: {
        phase: 'Running',
        nodeName: `host-${at % 97}`,
        interfaces: [{name: 'default', ipAddress: address}],
        conditions: running,
      },
    },
    at,
  )
  const node = {
    ...{apiVersion: 'v1', kind: 'Node', metadata: {name, uid: randomUUID(), creationTimestamp: timeAt(at)}},
    ...{spec: {providerID}, status: {nodeInfo, conditions: [{type: 'Ready', status: 'True'}]}},
  }
  return [machine, provider, vm, instance, node]
}

/** `stuck` is the name of a machine that cannot be scheduled. */
export function clusterObjects(cluster, machines, kubeconfig, stuck?: string): any[] {
  const key = clusterKey(cluster)
  const whole = stored(
    `${CORE}/v1beta2`,
    'Cluster',
    key,
    {
      spec: {infrastructureRef: {apiGroup: CAPK, kind: 'KubevirtCluster', name: key.name}},
      status: {
        phase: 'Provisioned',
        conditions: conditions(cluster, ['Available', 'InfrastructureReady', 'ControlPlaneInitialized']),
      },
    },
    cluster,
  )
  const provider = stored(
    `${CAPK}/v1alpha1`,
    'KubevirtCluster',
    {...key, ownerReferences: ownedBy(whole)},
    {spec: {controlPlaneServiceTemplate: {spec: {type: 'LoadBalancer'}}}, status: {ready: true}},
    cluster,
  )
  const deployment = stored(
    `${CORE}/v1beta2`,
    'MachineDeployment',
    {...key, name: `${key.name}-md-0`},
    {spec: {clusterName: key.name, replicas: machines}, status: {phase: 'Running'}},
    cluster,
  )
  const secret = {
    ...{apiVersion: 'v1', kind: 'Secret', type: `${CORE}/secret`, data: {value: btoa(kubeconfig)}},
    metadata: {...key, name: `${key.name}-kubeconfig`, uid: randomUUID()},
  }
  const members = Array.from({length: machines}, (_, number) => machineObjects(cluster, number, deployment))
  const settled = (objects) => (objects[0].metadata.name === stuck ? unschedulable(objects) : objects)
  return [whole, provider, deployment, secret, ...members.flatMap(settled)]
}

function etcdKey(server: string, {apiVersion, kind, metadata}) {
  if (kind === 'Node') return `/${server}/minions/${metadata.name}`
  const group = apiVersion.includes('/') ? `${apiVersion.split('/')[0]}/` : ''
  return `/${server}/${group}${kind.toLowerCase()}s/${metadata.namespace}/${metadata.name}`
}

/** A field of a protobuf message that holds bytes, or another message. */
function field(number: number, ...parts: (Buffer | string)[]): Buffer {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)))
  const head = [(number << 3) | 2]
  let left = content.length
  for (; left > 127; left >>= 7) head.push((left & 127) | 128)
  return Buffer.concat([Buffer.from([...head, left]), content])
}

/** The operations of etcd's `Txn`. Its JSON gateway would take most of a benchmark's time. */
const put = (key: string, value: string) => field(2, field(1, key), field(2, value))
const deleteRange = (from: string, to: string) => field(3, field(1, from), field(2, to))

async function transact({servers}: TestClusters<'management'>, operations: Buffer[]) {
  const session = connect(servers.etcd.url)
  try {
    while (operations.length > 0) {
      const message = Buffer.concat(
        operations.splice(0, OPERATIONS_A_TRANSACTION).map((one) => field(2, one)),
      )
      const length = Buffer.alloc(5)
      length.writeUInt32BE(message.length, 1)
      const headers = {':method': 'POST', ':path': '/etcdserverpb.KV/Txn', 'content-type': 'application/grpc'}
      const call = session.request(headers).end(Buffer.concat([length, message]))
      let outcome = {}
      for (const event of ['response', 'trailers']) call.on(event, (said) => (outcome = said))
      await finished(call.resume())
      if (outcome['grpc-status'] !== '0') throw new Error(`etcd refused a write: ${outcome['grpc-message']}`)
    }
  } finally {
    session.close()
  }
}

export function keepNodesOfFirstCluster(world: TestClusters<'management'>) {
  return transact(world, [deleteRange(`/management/minions/${clusterKey(1).name}`, '/management/minions/d')])
}

/** Writes straight into a server's etcd, which takes seconds where its API would take minutes. */
export function seed(world: TestClusters<'management'>, server: string, objects: any[]) {
  return transact(
    world,
    objects.map((object) => put(etcdKey(server, object), JSON.stringify(object))),
  )
}

/** The machine that a server lists last. */
export function lastMachineKey(clusters: number, machinesEach: number) {
  const keys = Array.from({length: clusters}, (_, cluster) => machineKey(cluster, machinesEach - 1))
  return keys.reduce((a, b) => (keyText(a) > keyText(b) ? a : b))
}

/** That one server is also the infra cluster and every workload cluster. Gives a Machine's size in bytes. */
export async function seedFleet(
  world: TestClusters<'management'>,
  clusters: number,
  machinesEach: number,
  stuck?: string,
) {
  const {management} = world
  const kubeconfig = kubeconfigText(management.admin.access)
  await management.apply(
    Array.from({length: Math.min(NAMESPACES, clusters)}, (_, at) => namespace(`team-${at}`)),
  )
  for (let cluster = 0; cluster < clusters; cluster++)
    await seed(world, 'management', clusterObjects(cluster, machinesEach, kubeconfig, stuck))
  return JSON.stringify(clusterObjects(0, 1, '').find(({kind}) => kind === 'Machine')).length
}

export const setPhase = (client, key, phase: string) =>
  client.patch(Machines, key, {status: {phase}}, {subresource: 'status'})

const MOST_UPDATES_AT_ONCE = 16

/** Keeps changing machines all over the fleet. `stop` gives the rate that the server took. */
export function churn(client, clusters: number, machinesEach: number, perSecond: number) {
  const startedAt = performance.now()
  const state = {sent: 0, done: 0, isStopped: false}
  const work = async () => {
    while (!state.isStopped) {
      const at = state.sent++
      await sleep(Math.max(0, startedAt + (at * 1000) / perSecond - performance.now()))
      const key = machineKey(at % clusters, Math.floor(at / clusters) % machinesEach)
      await setPhase(client, key, `Running${(at * 7919) % 1000}`)
      state.done++
    }
  }
  const workers = Promise.all(Array.from({length: MOST_UPDATES_AT_ONCE}, work))
  return {
    state,
    async stop() {
      const rate = (state.done * 1000) / (performance.now() - startedAt)
      state.isStopped = true
      await workers
      return rate
    },
  }
}
