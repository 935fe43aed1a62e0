// The life of one cluster: its machines and a pool.
import {CLUSTER_LABEL, UNINITIALIZED_TAINT} from '../../src/model/cluster-api.js'
import {clusterManifests, evict} from '../support/index.js'
import {CORDONED_BY_USER} from './disruption-checks.js'
import {MACHINES, type Plan} from './plan.js'
import {hurry} from './product.js'
import {patiently} from './rig.js'
import {BYSTANDER, type Tenant} from './tenant.js'

export interface Step {
  /** What a user, or the world, does. */
  change(): Promise<unknown>
  /** Whether the product's part in it looks done. The comparison with a run without faults is the judge. */
  isDone(): boolean
}

export interface Scenario {
  /** Done before the product first starts. */
  prepare?(): Promise<unknown>
  args(plan: Plan): string[]
  steps: Step[]
  /** Its `--max-disruptions`. */
  cap?: number
  /** Exit 0 means that nothing is left to do, since nobody else has a part in it. */
  isSelfContained?: boolean
}

export const core = (kind: string, name: string, rest: any = {}) => ({
  apiVersion: 'v1',
  kind,
  ...rest,
  metadata: {name, ...rest.metadata},
})

export const haltedVm = (metadata: object) => ({
  apiVersion: 'kubevirt.io/v1',
  kind: 'VirtualMachine',
  metadata,
  spec: {runStrategy: 'Halted', template: {spec: {domain: {devices: {}}}}},
})

const pod = (name: string, nodeName: string, metadata = {}) =>
  core('Pod', name, {metadata, spec: {nodeName, containers: [{name: 'app', image: 'localhost/app'}]}})

const extraResource = (name: string, cluster: string) =>
  core('ConfigMap', name, {
    metadata: {labels: {[CLUSTER_LABEL]: cluster, 'capk.cluster.x-k8s.io/template-kind': 'extra-resource'}},
  })

/** A cluster whose kubeconfigs lead through the tenant's proxies. Gives the Cluster. */
export async function addCluster(tenant: Tenant, name: string) {
  const isCentral = tenant.design === 'central'
  const objects: any[] = clusterManifests({
    name,
    ...MACHINES[tenant.design],
    pooled: 1,
    central: true,
    persistent: isCentral,
  })
  if (!isCentral) objects[1].spec.infraClusterSecretRef = {apiVersion: 'v1', kind: 'Secret', name: 'infra'}
  const [cluster] = await tenant.put('management', objects.shift())
  const {apiVersion, kind, metadata} = cluster
  const kubeconfig = core('Secret', `${name}-kubeconfig`, {
    metadata: {ownerReferences: [{apiVersion, kind, name, uid: metadata.uid}]},
    stringData: {value: tenant.kubeconfigText('workload')},
  })
  await tenant.put('management', kubeconfig, extraResource(`${name}-extra`, name), ...objects)
  return cluster
}

export function addInfraSecret(tenant: Tenant) {
  return tenant.put(
    'management',
    core('Secret', 'infra', {stringData: {kubeconfig: tenant.kubeconfigText('infra')}}),
  )
}

/** Things that look like the product's business, and are outside its selection. */
async function addBystanders(tenant: Tenant) {
  const name = `${tenant.id}-${BYSTANDER}`
  const labels = {[CLUSTER_LABEL]: name}
  const [cluster, provider] = clusterManifests({name, central: true})
  const lastApplied = {
    'kubectl.kubernetes.io/last-applied-configuration': `{"data":{"a":"${btoa(tenant.plant())}"}}`,
  }
  await tenant.put('management', cluster, provider, extraResource(name, name))
  await tenant.put(
    tenant.host,
    core('Secret', `${name}-userdata`, {
      metadata: {labels, annotations: lastApplied},
      stringData: {userdata: tenant.plant()},
    }),
    haltedVm({name, labels}),
  )
  await tenant.put(
    'workload',
    core('Node', name, {spec: {providerID: `other://${name}`, taints: [UNINITIALIZED_TAINT]}}),
    pod(name, name),
  )
}

function reconciling({id, kubeconfig}: Tenant, cap?: number): Scenario['args'] {
  return ({mode, tunnels, polls}) => [
    ...['reconcile', `cluster/${id}`, '--kubeconfig', kubeconfig, '--allow-disruption', ...hurry(polls)],
    ...(cap ? ['--max-disruptions', `${cap}`] : []),
    ...(mode === 'once' ? [] : [`--${mode}`]),
    ...(tunnels ? ['--route', 'tunnel'] : []),
  ]
}

function isUp({chronicle, design}: Tenant, pooled = 1): boolean {
  const machines = chronicle.objects('Machine')
  const [pool] = chronicle.objects('MachinePool')
  return (
    machines.length === MACHINES[design].controlPlanes + MACHINES[design].workers &&
    machines.every(({status}) => status?.phase === 'Running') &&
    chronicle.objects('KubevirtMachine').every(({status}) => status?.ready && status.nodeupdated) &&
    pool?.status?.nodeRefs?.length === pooled &&
    chronicle.objects('Node', '-pool-').length === pooled
  )
}

export function creation(tenant: Tenant): Scenario {
  return {
    async prepare() {
      await addInfraSecret(tenant)
      await Promise.all([addBystanders(tenant), addCluster(tenant, tenant.id)])
    },
    args: reconciling(tenant),
    steps: [{change: async () => {}, isDone: () => isUp(tenant)}],
  }
}

/** Every VM must leave at once. Where there is a worker, a user has cordoned its Node, and there is a cap. */
export function eviction(tenant: Tenant): Scenario {
  const {chronicle, rig} = tenant
  const instances = (part?: string) =>
    chronicle.objects('VirtualMachineInstance', part).map(({metadata}) => metadata)
  const victims = [...instances('-cp-'), ...instances('-md-')]
  const workers = chronicle.objects('Node', '-md-')
  const cap = workers.length > 0 ? 1 : undefined
  const daemonSet = {apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'agent', uid: 'agent', controller: true}
  const areBack = () => victims.every(({name, uid}) => instances(name).some((now) => now.uid !== uid))
  const areOpen = () => chronicle.objects('Node', '-cp-').every(({spec}) => !spec.unschedulable)
  return {
    async prepare() {
      const cordon = {metadata: {labels: {[CORDONED_BY_USER]: 'true'}}, spec: {unschedulable: true}}
      for (const node of workers) await tenant.patch('workload', node, cordon)
      await tenant.put(
        'workload',
        ...victims.flatMap(({name}, at) => [
          pod(`web-${at}`, name),
          pod(`db-${at}`, name),
          pod(`${BYSTANDER}-daemon-${at}`, name, {ownerReferences: [daemonSet]}),
        ]),
      )
    },
    args: reconciling(tenant, cap),
    cap,
    steps: [
      {
        change: () =>
          Promise.all(victims.map((vm) => patiently(() => evict(rig.fleet[tenant.host].client, vm)))),
        isDone: () => areBack() && isUp(tenant) && areOpen(),
      },
    ],
  }
}

export function pool(tenant: Tenant): Scenario {
  const scaleTo = (replicas: number): Step => ({
    change: () => tenant.patch('management', tenant.chronicle.objects('MachinePool')[0], {spec: {replicas}}),
    isDone: () => isUp(tenant, replicas),
  })
  return {args: reconciling(tenant), steps: [scaleTo(3), scaleTo(1)]}
}

export function deletion(tenant: Tenant): Scenario {
  const cluster = () => tenant.chronicle.objects('Cluster').find(({metadata}) => metadata.name === tenant.id)
  return {
    args: reconciling(tenant),
    steps: [{change: () => tenant.remove('management', cluster()), isDone: () => !cluster()}],
  }
}
