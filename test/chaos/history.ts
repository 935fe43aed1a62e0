// The harness's own view of the clusters, by watches that no proxy disturbs.
import {resourceOf} from '../../src/sandbox/apply.js'
import {listWatch} from '../../src/watch/list-watch.js'
import type {Fleet} from '../support/index.js'

export const ROLES = ['management', 'infra', 'workload'] as const
export type Role = (typeof ROLES)[number]

const HOSTED = {v1: ['Secret', 'Service'], 'kubevirt.io/v1': ['VirtualMachine', 'VirtualMachineInstance']}
const VOLUMES = {'cdi.kubevirt.io/v1beta1': ['DataVolume']}
const KINDS: Record<Role, Record<string, string[]>> = {
  management: {
    ...HOSTED,
    ...VOLUMES,
    v1: [...HOSTED.v1, 'ConfigMap', 'ServiceAccount'],
    'cluster.x-k8s.io/v1beta2': ['Cluster', 'Machine', 'MachinePool'],
    'infrastructure.cluster.x-k8s.io/v1alpha1': [
      'KubevirtCluster',
      'KubevirtMachine',
      'KubevirtMachineTemplate',
    ],
    'apps/v1': ['Deployment'],
    'rbac.authorization.k8s.io/v1': ['Role', 'RoleBinding', 'ClusterRole'],
    'admissionregistration.k8s.io/v1': ['ValidatingWebhookConfiguration'],
    'apiextensions.k8s.io/v1': ['CustomResourceDefinition'],
  },
  infra: {...HOSTED, ...VOLUMES},
  workload: {v1: ['Node', 'Pod']},
}

/** One object from its first sighting. Revisions are those of the one etcd, so they order all three clusters. */
export interface Life {
  role: Role
  /** Each state that was seen, the last one last. */
  versions: any[]
  /** It was deleted after the first of these revisions, and by the second. They differ across a gap in a watch. */
  end?: [after: number, by: number]
}

export const revisionOf = (object: any) => Number(object.metadata.resourceVersion)
export const latest = ({versions}: Life) => versions.at(-1)

/** Every object of a tenant has that tenant's id in its namespace or name. */
export const tenantIn = ({namespace, name}: {namespace?: string; name?: string}) =>
  /(?<![a-z\d])t\d{6}(?![a-z\d])/.exec(namespace ?? name ?? '')?.[0]

/** All that has become of one tenant's objects. */
export class Chronicle {
  /** By UID. */
  readonly lives = new Map<string, Life>()
  changedAt = 0

  constructor(private readonly onNew: (object: any) => void = () => {}) {}

  /** What exists now. */
  all(kind?: string): Life[] {
    return [...this.lives.values()].filter((life) => !life.end && (!kind || latest(life).kind === kind))
  }

  objects(kind: string, namePart = ''): any[] {
    return this.all(kind)
      .map(latest)
      .filter(({metadata}) => metadata.name.includes(namePart))
  }

  see(role: Role, object: any, isGone = false) {
    if (!this.lives.has(object.metadata.uid)) this.onNew(object)
    const life = this.lives.get(object.metadata.uid) ?? {role, versions: []}
    this.lives.set(object.metadata.uid, life)
    if (isGone) life.end = [revisionOf(object) - 1, revisionOf(object)]
    else if (!latest(life) || revisionOf(object) > revisionOf(latest(life))) life.versions.push(object)
    if (life.versions.length === 0) life.versions.push(object)
    this.changedAt = performance.now()
  }

  /** Takes a fuller view of the state that was seen last. */
  complete(object: any) {
    const life = this.lives.get(object.metadata.uid)
    if (life && revisionOf(latest(life)) === revisionOf(object)) life.versions.splice(-1, 1, object)
  }
}

export class History {
  readonly chronicles = new Map<string, Chronicle>()
  private readonly kinds: {role: Role; resource: any}[] = []

  private constructor(private readonly fleet: Fleet) {}

  static async follow(fleet: Fleet, signal: AbortSignal) {
    const history = new History(fleet)
    for (const role of ROLES) {
      for (const [apiVersion, kinds] of Object.entries(KINDS[role])) {
        for (const kind of kinds) {
          const resource = await resourceOf(fleet[role].client, {apiVersion, kind})
          history.kinds.push({role, resource})
          void history.watch(role, resource, signal)
        }
      }
    }
    return history
  }

  follows(role: string, plural: string | undefined) {
    return this.kinds.some((kind) => kind.role === role && kind.resource.plural === plural)
  }

  /** Whether live lists of the kinds that were written show just what the chronicle holds. */
  async isCurrent(tenant: string, writes: readonly {role: string; resource?: string}[]): Promise<boolean> {
    const chronicle = this.chronicles.get(tenant)!
    const kinds = this.kinds.filter(({role, resource}) =>
      writes.some((write) => write.role === role && write.resource === resource.plural),
    )
    const answers = kinds.map(async ({role, resource}) => {
      const {items} = await this.fleet[role].client.list(resource, {namespace: tenant, metadataOnly: true})
      const live = items.filter(({metadata}) => tenantIn(metadata) === tenant)
      const held = chronicle
        .all(resource.kind)
        .filter((life) => life.role === role && (latest(life).metadata.namespace ?? tenant) === tenant)
      return `${live.map(revisionOf).sort()}` === `${held.map(latest).map(revisionOf).sort()}`
    })
    return (await Promise.all(answers)).every(Boolean)
  }

  private async complete(role: Role, resource: any) {
    const {items} = await this.fleet[role].client.list(resource).catch(() => ({items: []}))
    for (const object of items) this.chronicles.get(tenantIn(object.metadata) ?? '')?.complete(object)
  }

  private async watch(role: Role, resource: any, signal: AbortSignal) {
    const see = (object: any, isGone = false) =>
      this.chronicles.get(tenantIn(object.metadata) ?? '')?.see(role, object, isGone)
    for await (const event of listWatch<any>(this.fleet[role].client, resource, {
      signal,
      syncPeriodMs: 500,
    })) {
      if ('object' in event) see(event.object, event.type === 'DELETED')
      // A watch outlives an edit to its CRD by some seconds, and prunes the new fields until it ends.
      if (event.type === 'watching' && resource.kind.startsWith('Kubevirt'))
        await this.complete(role, resource)
      if (event.type !== 'synced') continue
      const listed = new Set(event.objects.map(({metadata}) => metadata.uid))
      for (const object of event.objects) see(object)
      for (const life of [...this.chronicles.values()].flatMap((chronicle) => chronicle.all(resource.kind))) {
        if (life.role === role && !listed.has(latest(life).metadata.uid))
          life.end = [revisionOf(latest(life)), Number(event.resourceVersion)]
      }
    }
  }
}
