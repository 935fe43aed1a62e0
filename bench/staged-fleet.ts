// Many machines on one management server, and one remote server that stands for every infra and workload cluster.
import {randomUUID} from 'node:crypto'
import {dump, load} from 'js-yaml'
import {OWNER_ANNOTATION, VM_LOCATION_ANNOTATION} from '../src/model/annotations.js'
import {KubevirtMachines, MACHINE_NAME_LABEL, MACHINE_NAMESPACE_LABEL} from '../src/model/capk.js'
import {CLUSTER_API_SECRET_TYPE, Machines} from '../src/model/cluster-api.js'
import {Nodes, Secrets} from '../src/model/core.js'
import {VirtualMachineInstances} from '../src/model/kubevirt.js'
import {Sensitive} from '../src/model/sensitive.js'
import {type AuditedRequest, capk, startClusters, type TestClusters} from '../test/support/index.js'
import {
  CAPI,
  CAPK,
  CLOUD_CONFIG,
  readyNode,
  ref,
  runningInstance,
  secret,
  stageTenant,
} from '../test/support/staging.js'
import {timed} from './measure.js'

export const PER_CLUSTER = 25
const AT_ONCE = 16
const SERVERS = ['management', 'remote'] as const
const BOOTSTRAP_DATA = `${CLOUD_CONFIG}write_files:\n  - path: /run/kubeadm/join.yaml\n    content: |\n${'      a: line of join configuration\n'.repeat(60)}`

export type World = TestClusters<'management' | 'remote'>
export type Sent = AuditedRequest & {server: 'management' | 'remote'}

export const startWorld = (): Promise<World> =>
  startClusters({management: {crds: ['cluster-api', 'capk']}, remote: {crds: ['kubevirt']}})

/** Every cluster's machines have these names, so the one server's Nodes are just those that each should see. */
const NAMES = Array.from({length: PER_CLUSTER}, (_, n) => `m${n}`)
export const tenantsOf = (size: number) => Array.from({length: size / PER_CLUSTER}, (_, n) => `tenant-${n}`)
export const machinesOf = (size: number) =>
  tenantsOf(size).flatMap((namespace) => NAMES.map((name) => ({namespace, name})))

export async function inParallel<T>(
  items: readonly T[],
  work: (item: T) => Promise<unknown>,
  atOnce = AT_ONCE,
) {
  const queue = items.values()
  await Promise.all(
    Array.from({length: atOnce}, async () => {
      for (const item of queue) await work(item)
    }),
  )
}

/** Clusters with their SSH keys. Each has a namespace on both servers, and a port of its own for its workload connection. */
export async function stageClusters(
  {management, remote}: World,
  namespaces: string[],
  ports: {url: string}[] = [],
) {
  await inParallel([...namespaces.entries()], async ([n, namespace]) => {
    await remote.apply(ref('v1', 'Namespace', undefined, namespace))
    const workload = remote.product.kubeconfigTextWith({server: (ports[n] ?? remote).url})
    await stageTenant(management, namespace, {infra: remote.product.kubeconfigText, workload})
  })
  const {stderr, code} = await capk(['reconcile', '-A', '--only', 'kubevirt-cluster'], {
    kubeconfig: management.admin,
  })
  if (code !== 0 && code !== 3) throw new Error(`The clusters got no keys: ${stderr}`)
}

/** As Cluster API leaves them once they have bootstrap data. A bare client needs only the KubevirtMachines. */
export function stageMachines(
  {management}: World,
  keys: {namespace: string; name: string}[],
  isBare = false,
) {
  return inParallel(keys, async ({namespace, name}) => {
    const clusterName = 'blue'
    const metadata = {namespace, name, labels: {'cluster.x-k8s.io/cluster-name': clusterName}}
    const infrastructureRef = {apiGroup: KubevirtMachines.group, kind: KubevirtMachines.kind, name}
    const [machine] = isBare
      ? []
      : await Promise.all([
          management.client.create(Machines, {
            metadata,
            spec: {clusterName, bootstrap: {dataSecretName: name}, infrastructureRef},
          }),
          management.client.create<any>(Secrets, {
            ...secret(namespace, name, {value: `${BOOTSTRAP_DATA}hostname: ${name}.${namespace}\n`}),
            type: CLUSTER_API_SECRET_TYPE,
            metadata,
          }),
        ])
    const owner = {apiVersion: CAPI, kind: Machines.kind, name, uid: machine?.metadata.uid ?? randomUUID()}
    const template = {spec: {domain: {cpu: {cores: 2}, memory: {guest: '4Gi'}, devices: {}}}}
    await management.client.create<any>(KubevirtMachines, {
      apiVersion: CAPK,
      metadata: {...metadata, ownerReferences: [owner]},
      spec: {
        virtualMachineBootstrapCheck: {checkStrategy: 'none'},
        virtualMachineTemplate: {spec: {runStrategy: 'Always', template}},
      },
    })
  })
}

/** What KubeVirt and the kubelets would do once the VMs exist. */
export async function bootFleet({remote: {client}}: World, size: number) {
  await inParallel(NAMES, (name) =>
    client.create<any>(Nodes, readyNode(name, {providerID: `kubevirt://${name}`})),
  )
  await inParallel(machinesOf(size), ({namespace, name}) =>
    client.create<any>(VirtualMachineInstances, {
      ...runningInstance(namespace, name),
      metadata: {namespace, name, labels: {[MACHINE_NAME_LABEL]: name, [MACHINE_NAMESPACE_LABEL]: namespace}},
    }),
  )
}

/** Upstream's controller stores none of our annotations, and writes the user data's YAML anew. */
export function leaveAsUpstream({management, remote}: World, size: number) {
  return inParallel(tenantsOf(size), async (namespace) => {
    for (const {metadata, data} of (await remote.client.list(Secrets, {namespace})).items) {
      const config = dump(load(data!.userdata.revealText()), {indent: 4})
      await remote.client.patch(Secrets, metadata, {
        metadata: {annotations: {[OWNER_ANNOTATION]: null}},
        data: {userdata: Sensitive.of(`## template: jinja\n#cloud-config\n\n${config}`)},
      })
    }
    for (const name of NAMES) {
      const annotations = {[VM_LOCATION_ANNOTATION]: null}
      await management.client.patch(KubevirtMachines, {namespace, name}, {metadata: {annotations}})
    }
  })
}

/** What both servers were asked while some work ran, and how long that took. */
export async function audited(world: World, work: () => Promise<unknown>) {
  const marks = SERVERS.map((server) => ({server, mark: world[server].mark()}))
  const ms = await timed(work)
  const logs = await Promise.all(
    marks.map(async ({server, mark}) =>
      (await world[server].product.requests(mark)).map((request): Sent => ({...request, server})),
    ),
  )
  const requests = logs.flat().sort((a, b) => a.receivedAt - b.receivedAt)
  const writes = requests.filter(
    ({verb, group}) => ['create', 'patch', 'delete'].includes(verb) && group !== 'authorization.k8s.io',
  )
  return {ms, requests, writes}
}

/** A write as a bare client sends it: with no read before it, and no precondition. */
export function bareWrite(world: World, {server, verb, uri, body}: Sent) {
  const request = {
    method: verb === 'create' ? ('POST' as const) : ('PATCH' as const),
    path: uri,
    headers: {'content-type': verb === 'patch' ? 'application/merge-patch+json' : 'application/json'},
    body: JSON.stringify(body, (field, value) => (field === 'resourceVersion' ? undefined : value)),
    doing: verb,
  }
  return () => world[server].product.client.server.request(request)
}

/** Sends writes to a twin of their world, 16 at once on each server. */
export function replay(twin: World, writes: Sent[]) {
  const queues = SERVERS.map((name) =>
    writes.filter(({server}) => server === name).map((write) => bareWrite(twin, write)),
  )
  return timed(() => Promise.all(queues.map((queue) => inParallel(queue, (send) => send()))))
}
