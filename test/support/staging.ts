// Objects as Cluster API and KubeVirt would leave them, for tests that set each fact themselves.
import {capk, type RunOptions} from './cli.js'
import type {TestCluster} from './cluster.js'

export const CAPK = 'infrastructure.cluster.x-k8s.io/v1alpha1'
export const CAPI = 'cluster.x-k8s.io/v1beta2'
export const CLOUD_CONFIG =
  '## template: jinja\n#cloud-config\nusers:\n  - name: ann\nruncmd:\n  - kubeadm join --token top-secret-token\n'

export const ref = (apiVersion: string, kind: string, namespace: string | undefined, name: string) => ({
  apiVersion,
  kind,
  metadata: {namespace, name},
})
export const conditionIn = (object, type: string) =>
  object?.status?.conditions?.find((each) => each.type === type)
export const brief = ({cluster, verb, resource, subresource}: any) =>
  [cluster, verb, subresource ? `${resource}/${subresource}` : resource].filter(Boolean).join(' ')
export const withoutEvents = (writes: any[]) => writes.filter(({resource}) => resource !== 'events')

const ownedBy = ({apiVersion, kind, metadata: {name, uid}}) => [
  {apiVersion, kind, name, uid, controller: true},
]
const providerRef = (kind: string, name: string) => ({apiGroup: CAPK.split('/')[0], kind, name})

export function secret(namespace: string, name: string, stringData: Record<string, string>) {
  return {...ref('v1', 'Secret', namespace, name), stringData}
}

export interface TenantOptions {
  name?: string
  /** The external infra cluster's kubeconfig. Without it, the VMs are on the management cluster. */
  infra?: string
  infraNamespace?: string
  workload?: string
}

/** A Cluster whose infrastructure core takes as ready, and its KubevirtCluster, which nobody has reconciled. */
export async function stageTenant(management: TestCluster, namespace: string, options: TenantOptions = {}) {
  const {name = 'blue', infra, infraNamespace = namespace, workload} = options
  const labels = {'cluster.x-k8s.io/cluster-name': name}
  const [cluster] = await management.apply([
    {
      ...ref(CAPI, 'Cluster', namespace, name),
      spec: {infrastructureRef: providerRef('KubevirtCluster', name)},
      status: {initialization: {infrastructureProvisioned: true}},
    },
    ...(infra ? [secret(namespace, 'infra', {kubeconfig: infra, namespace: `${infraNamespace}\n`})] : []),
    ...(workload ? [secret(namespace, `${name}-kubeconfig`, {value: workload})] : []),
  ])
  const [provider] = await management.apply({
    apiVersion: CAPK,
    kind: 'KubevirtCluster',
    metadata: {namespace, name, labels, ownerReferences: ownedBy(cluster)},
    spec: {
      infraClusterSecretRef: infra && {name: 'infra'},
      controlPlaneEndpoint: {host: 'localhost', port: 6443},
    },
  })

  async function addMachine(machineName: string, {data = CLOUD_CONFIG, checkStrategy = 'none'} = {}) {
    const metadata = {namespace, name: machineName, labels}
    const spec = {
      clusterName: name,
      bootstrap: {dataSecretName: machineName},
      infrastructureRef: providerRef('KubevirtMachine', machineName),
    }
    const [, machine] = await management.apply([
      {...secret(namespace, machineName, {value: data}), metadata},
      {apiVersion: CAPI, kind: 'Machine', metadata, spec},
    ])
    const template = {spec: {domain: {devices: {}}, evictionStrategy: 'External'}}
    const [kubevirtMachine] = await management.apply({
      apiVersion: CAPK,
      kind: 'KubevirtMachine',
      metadata: {...metadata, ownerReferences: ownedBy(machine)},
      spec: {
        virtualMachineBootstrapCheck: {checkStrategy},
        virtualMachineTemplate: {spec: {runStrategy: 'Always', template}},
      },
    })
    return kubevirtMachine
  }

  const addPool = async (poolName: string, providerIDList: string[]) =>
    (await management.apply(pool(namespace, name, poolName, providerIDList)))[0]

  /** Runs `reconcile` in the namespace, and gives its JSON items by `Kind/name` too. */
  async function reconcile(args: string[] = [], run: RunOptions = {}) {
    const result = await capk(['reconcile', '-n', namespace, '-o', 'json', ...args], {
      kubeconfig: management.product,
      ...run,
    })
    const items: any[] = result.stdout ? result.json.items : []
    return {...result, items, item: (id: string) => items.find((each) => `${each.kind}/${each.name}` === id)}
  }

  return {namespace, cluster, provider, addMachine, addPool, reconcile}
}

export function pool(namespace: string, clusterName: string, name: string, providerIDList: string[]) {
  const template = {
    spec: {
      clusterName,
      bootstrap: {dataSecretName: name},
      infrastructureRef: providerRef('OtherMachinePool', name),
    },
  }
  const replicas = providerIDList.length
  return {
    ...ref(CAPI, 'MachinePool', namespace, name),
    spec: {clusterName, replicas, providerIDList, template},
    status: {replicas, initialization: {infrastructureProvisioned: true}},
  }
}

export function runningInstance(namespace: string, name: string, address = '127.0.1.1', status = {}) {
  return {
    ...ref('kubevirt.io/v1', 'VirtualMachineInstance', namespace, name),
    spec: {domain: {devices: {}}, evictionStrategy: 'External'},
    status: {
      phase: 'Running',
      conditions: ['Ready', 'LiveMigratable'].map((type) => ({type, status: 'True'})),
      interfaces: [{name: 'default', ipAddress: address, ipAddresses: [address]}],
      ...status,
    },
  }
}

/** A Deployment with these arguments, whose pod holds the provider's Lease for the next hour. */
export function runningProvider(name: string, args: string[]) {
  const labels = {app: name}
  const template = {metadata: {labels}, spec: {containers: [{name: 'manager', image: name, args}]}}
  const renewTime = new Date().toISOString().replace('Z', '000Z')
  return [
    {...ref('apps/v1', 'Deployment', 'capk-system', name), spec: {selector: {matchLabels: labels}, template}},
    {
      ...ref('coordination.k8s.io/v1', 'Lease', 'capk-system', 'controller-leader-election-capk'),
      spec: {holderIdentity: `${name}-5d8f7c-x2x9k_1`, leaseDurationSeconds: 3600, renewTime},
    },
  ]
}

export const UNINITIALIZED = {key: 'node.cluster.x-k8s.io/uninitialized', effect: 'NoSchedule'}

export function readyNode(name: string, spec = {}) {
  return {
    ...ref('v1', 'Node', undefined, name),
    spec,
    status: {conditions: [{type: 'Ready', status: 'True'}]},
  }
}
