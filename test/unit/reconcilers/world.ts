import {project} from '../../../src/engine/overlay.js'
import {refId} from '../../../src/model/action.js'
import {
  CLUSTER_FINALIZER,
  KubevirtClusters,
  KubevirtMachines,
  MACHINE_FINALIZER,
} from '../../../src/model/capk.js'
import {Clusters, MachinePools, Machines} from '../../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {Nodes, Secrets} from '../../../src/model/core.js'
import {VirtualMachineInstances, VirtualMachines} from '../../../src/model/kubevirt.js'
import {applyMergePatch} from '../../../src/model/merge-patch.js'
import {absent, present, seenIf, unknown} from '../../../src/model/seen.js'
import {Sensitive} from '../../../src/model/sensitive.js'

export const NOW = new Date('2026-03-01T12:00:00Z')
export const INFRA = {role: 'infra', secret: {namespace: 'team', name: 'infra'}} as const
export const WORKLOAD = {role: 'workload', cluster: {namespace: 'team', name: 'blue'}} as const
export const PUBLIC_KEY = 'ecdsa-sha2-nistp384 AAAAE2VjZHNhLXNoYTItbmlzdHAzODQ=\n'
export const CLUSTER_LABEL = {'cluster.x-k8s.io/cluster-name': 'blue'}
export const ago = (seconds: number) =>
  new Date(NOW.getTime() - seconds * 1000).toISOString().replace('.000', '')
export const True = (type: string, more = {}) => ({type, status: 'True', ...more})
export const False = (type: string, more = {}) => ({type, status: 'False', ...more})
export const conditionIn = (conditions, type: string) => conditions?.find((each) => each.type === type)

/** Objects in memory, for running the real observers, planners and reports without a server. */
export class World {
  readonly objects = new Map<string, {cluster; resource; object}>()
  /** Kinds that cannot be read, as `role Kind`, and why. */
  readonly blind = new Map<string, any>()
  reads: {id: string; seen: any}[] = []
  shape: 'old' | 'new' = 'new'
  bootstrap: any = {is: 'finished'}
  bootstrapChecks = 0
  referred: any = absent

  put(cluster, resource, object) {
    const {namespace, name} = object.metadata
    const apiVersion = `${resource.group}/${resource.versions[0]}`.replace(/^\//, '')
    const whole = {
      apiVersion,
      kind: resource.kind,
      ...object,
      metadata: {uid: `uid-${name}`, ...object.metadata},
    }
    this.objects.set(refId({cluster, resource, key: {namespace, name}}), {cluster, resource, object: whole})
    return this
  }

  find(resource, name?: string): any {
    return this.entry(resource, name)?.[1].object
  }

  /** Merge-patches an object, or with `null` removes it. */
  change(resource, patch: object | null, name?: string) {
    const [id, entry] = this.entry(resource, name) ?? []
    if (entry && patch) entry.object = applyMergePatch(entry.object, patch as any)
    else if (id) this.objects.delete(id)
    return this
  }

  async plan(reconciler, now = NOW) {
    const subject = this.find(reconciler.resource)
    const asked = new Set<string>()
    for (;;) {
      this.reads = []
      const facts = await reconciler.observe(this.observer, subject, asked)
      const plan = reconciler.plan(facts, now)
      if (!plan.needs || asked.has(plan.needs)) return {facts, ...plan}
      asked.add(plan.needs)
    }
  }

  /** Plans and acts until nothing is left, then reports. */
  async settle(reconciler, now = NOW) {
    const actions: any[] = []
    for (let round = 0; round < 10; round++) {
      if (!this.find(reconciler.resource))
        return {actions, writes: actions.map(brief), next: undefined as any}
      const plan = await this.plan(reconciler, now)
      const status = plan.actions.length === 0 && reconciler.report(plan.facts, plan, [], now)
      for (const action of status ? [status] : plan.actions) {
        actions.push(action)
        this.perform(action, now)
      }
      if (plan.actions.length === 0) return {actions, writes: actions.map(brief), next: plan.next}
    }
    throw new Error(`It never settles: ${actions.map(brief).join(', ')}`)
  }

  perform(action, now = NOW) {
    const id = refId(action)
    const projected = project(action, this.objects.get(id)?.object, now)
    const data = {key: action.keyPair?.privateKey ?? Sensitive.of('private'), pub: Sensitive.of(PUBLIC_KEY)}
    const object = projected && applyMergePatch(projected, {data: action.keyPair && data})
    if (object) this.objects.set(id, {cluster: action.cluster, resource: action.resource, object})
    else this.objects.delete(id)
  }

  private entry(resource, name?: string) {
    let found: [string, any] | undefined
    // The schedules ask this millions of times, and `forEach` copies nothing.
    this.objects.forEach((entry, id) => {
      if (entry.resource === resource && (!name || name === entry.object.metadata.name)) found ??= [id, entry]
    })
    return found
  }

  private see(cluster, resource, id: string, read: () => any) {
    const why = this.blind.get(`${cluster.role} ${resource.kind}`)
    const seen = why ? unknown(why, `${resource.kind} cannot be read.`) : read()
    this.reads.push({id, seen})
    return seen
  }

  private all(resource) {
    return [...this.objects.values()].filter((entry) => entry.resource === resource).map(({object}) => object)
  }

  private readonly observer = {
    get: async (cluster, resource, key) => {
      const id = refId({cluster, resource, key})
      return this.see(cluster, resource, id, () => seenIf(this.objects.get(id)?.object))
    },
    list: async (cluster, resource, {where: [index, values]}) =>
      this.see(cluster, resource, resource.kind, () =>
        present(
          this.all(resource).filter((object) =>
            index.valuesOf(object).some((value) => [values].flat().includes(value)),
          ),
        ),
      ),
    select: async (cluster, resource) =>
      this.see(cluster, resource, resource.kind, () => present(this.all(resource))),
    infraNamespace: async (infra, own) =>
      this.see(infra, {kind: 'Namespace'}, 'namespace', () => present(infra.secret ? 'vms' : own)),
    infraServer: async (infra) =>
      this.see(infra, {kind: 'Namespace'}, 'server', () => present(infra.secret && 'https://localhost:6443')),
    getReferred: async () => this.referred,
    statusFields: async () => present(new Set(this.shape === 'new' ? ['initialization', 'capacity'] : [])),
    checkBootstrap: async () => {
      this.bootstrapChecks++
      return this.bootstrap
    },
  }
}

export const brief = ({verb, cluster, resource, subresource}) =>
  `${verb} ${cluster.role} ${subresource ?? resource.kind}`

const owner = (kind: string, name: string) => [
  {apiVersion: 'cluster.x-k8s.io/v1beta1', kind, name, uid: `uid-${name}`, controller: true},
]
const inTeam = (name: string, more = {}) => ({namespace: 'team', name, ...more})
const providerRef = (kind: string, name: string) => ({apiGroup: KubevirtClusters.group, kind, name})

export function secret(
  namespace: string,
  name: string,
  data: Record<string, string | Buffer>,
  metadata = {},
) {
  const masked = Object.fromEntries(Object.entries(data).map(([key, value]) => [key, Sensitive.of(value)]))
  return {metadata: {namespace, name, ...metadata}, type: 'cluster.x-k8s.io/secret', data: masked}
}

export const node = (
  name: string,
  spec = {},
  conditions = [True('Ready', {lastTransitionTime: ago(60)})],
) => ({metadata: {name}, spec, status: {conditions}})

/** A Cluster and its KubevirtCluster, before the provider has seen either. */
export function newCluster() {
  return new World()
    .put(MANAGEMENT, Clusters, {
      metadata: inTeam('blue'),
      spec: {infrastructureRef: providerRef('KubevirtCluster', 'blue-kv')},
    })
    .put(MANAGEMENT, KubevirtClusters, {
      metadata: inTeam('blue-kv', {ownerReferences: owner('Cluster', 'blue')}),
      spec: {infraClusterSecretRef: {name: 'infra'}},
    })
}

/** A worker that has all it needs for its VM to be made. */
export function newMachine() {
  const template = {spec: {domain: {devices: {disks: [{name: 'root'}]}}, volumes: [{name: 'root'}]}}
  return newCluster()
    .change(Clusters, {status: {initialization: {infrastructureProvisioned: true}}})
    .change(KubevirtClusters, {
      metadata: {finalizers: [CLUSTER_FINALIZER]},
      spec: {sshKeys: {dataSecretName: 'keys'}},
    })
    .put(MANAGEMENT, Secrets, secret('team', 'keys', {key: 'private', pub: PUBLIC_KEY}))
    .put(
      MANAGEMENT,
      Secrets,
      secret('team', 'boot', {value: '#cloud-config\nruncmd: [join]\n'}, {labels: CLUSTER_LABEL}),
    )
    .put(MANAGEMENT, Machines, {
      metadata: inTeam('machine', {labels: CLUSTER_LABEL}),
      spec: {
        clusterName: 'blue',
        bootstrap: {dataSecretName: 'boot'},
        infrastructureRef: providerRef('KubevirtMachine', 'w-0'),
      },
    })
    .put(MANAGEMENT, KubevirtMachines, {
      metadata: inTeam('w-0', {labels: CLUSTER_LABEL, ownerReferences: owner('Machine', 'machine')}),
      spec: {virtualMachineTemplate: {spec: {runStrategy: 'Always', template}}},
    })
}

/** The same, with its VM made and up, and its Node joined, before the provider has seen that. */
export async function bootedMachine(reconciler, world = newMachine()) {
  await world.settle(reconciler)
  return world
    .change(KubevirtMachines, {metadata: {finalizers: [MACHINE_FINALIZER]}})
    .change(VirtualMachines, {status: {printableStatus: 'Running'}})
    .put(INFRA, VirtualMachineInstances, {
      metadata: {namespace: 'vms', name: 'w-0'},
      spec: {evictionStrategy: 'External'},
      status: {
        phase: 'Running',
        conditions: [True('Ready'), True('LiveMigratable')],
        interfaces: [{name: 'default', ipAddress: '127.0.1.1', ipAddresses: ['127.0.1.1']}],
      },
    })
    .put(WORKLOAD, Nodes, node('w-0'))
}

export function newPool(version = 'v1beta2', ids = ['x://1', 'x://2']) {
  return newCluster().put(MANAGEMENT, MachinePools, {
    apiVersion: `cluster.x-k8s.io/${version}`,
    metadata: inTeam('pool'),
    spec: {
      clusterName: 'blue',
      replicas: ids.length,
      providerIDList: ids,
      template: {spec: {infrastructureRef: {kind: 'Pool'}}},
    },
    status: {
      replicas: ids.length,
      infrastructureReady: true,
      initialization: {infrastructureProvisioned: true},
    },
  })
}
