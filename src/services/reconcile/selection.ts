import {type Job, jobId, type Reconciler} from '../../engine/reconciler.js'
import {UnknownFact} from '../../kube/errors.js'
import {KubevirtMachines} from '../../model/capk.js'
import {
  type Cluster,
  Clusters,
  clusterNameOf,
  type Machine,
  Machines,
  referredName,
} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {BadInput} from '../../model/failure.js'
import {beside, type KubeObject, keyOf, ownerOf} from '../../model/object.js'
import type {Reader} from '../../model/reader.js'
import {qualifiedName, type Resource} from '../../model/resource.js'
import {ifPresent, type Unknown} from '../../model/seen.js'
import type {Shard} from '../../model/shard.js'
import {isInShard} from './shard.js'
import {isEssential, type RequestedObjects, type Targets} from './targets.js'

export interface Unlisted {
  readonly reconciler: Reconciler
  readonly why: Unknown
  /** The run cannot do what it was asked without this list. */
  readonly isRequired: boolean
}

/** Which objects a run is about. It is asked anew for each pass, so objects can join and leave. */
export class Selection {
  /** The named objects, and those that they refer to. */
  private readonly named = new Map<string, Job>()
  /** What was selected when last seen, and its Cluster. */
  private readonly tenants = new Map<string, string | undefined>()

  constructor(
    private readonly reader: Reader,
    private readonly asked: Targets,
    /** None means all. */
    private readonly namespace: string | undefined,
    private readonly shard?: Shard,
  ) {}

  /** Whether the arguments name each object, so that nothing has to be listed. */
  static namesAll({targets}: Targets): boolean {
    return (
      targets.length > 0 && targets.every(({resource, name}) => name !== undefined && resource !== Clusters)
    )
  }

  /** Finds every named object, or fails before anything is written. */
  async resolve(): Promise<void> {
    const found = await Promise.all(this.asked.targets.map((target) => this.find(target)))
    for (const {resource, object} of found.flat()) {
      const reference =
        resource === Clusters || resource === Machines
          ? (object as Cluster | Machine).spec?.infrastructureRef
          : undefined
      for (const reconciler of this.asked.reconcilers) {
        const name =
          reconciler.resource === resource
            ? object.metadata.name
            : referredName(reference, reconciler.resource)
        const job = name && {reconciler, key: beside(object, name)}
        if (job) this.named.set(jobId(job), job)
      }
    }
  }

  /** The jobs that are selected now, and the kinds that could not be listed. */
  async jobs(): Promise<{jobs: Job[]; unlisted: Unlisted[]}> {
    const jobs = new Map(this.named)
    const unlisted: Unlisted[] = []
    const reconcilers = Selection.namesAll(this.asked) ? [] : this.asked.reconcilers
    const lists = await Promise.all(
      reconcilers.map(({resource}) => this.reader.list(MANAGEMENT, resource, {namespace: this.namespace})),
    )
    for (const [at, reconciler] of reconcilers.entries()) {
      const listed = lists[at]
      if (listed?.is === 'unknown')
        unlisted.push({reconciler, why: listed, isRequired: this.requires(reconciler, listed)})
      for (const subject of ifPresent(listed) ?? []) {
        const job = {reconciler, key: keyOf(subject)}
        if (await this.includes(job, subject)) jobs.set(jobId(job), job)
      }
    }
    return {jobs: [...jobs.values()], unlisted}
  }

  /** An object that cannot be read stays as it was, and one that is gone gets a last pass. */
  async has(job: Job): Promise<boolean> {
    const id = jobId(job)
    if (this.namespace !== undefined && job.key.namespace !== this.namespace) return false
    if (this.named.has(id) && Selection.namesAll(this.asked) && !this.shard) return true
    const subject = await this.reader.get(MANAGEMENT, job.reconciler.resource, job.key)
    if (subject.is === 'present') return this.includes(job, subject.value)
    return (
      (subject.is === 'absent' ? this.tenants.delete(id) : this.tenants.has(id)) ||
      (this.named.has(id) && !this.shard)
    )
  }

  /** The Cluster that a job works for, as far as it is known. */
  tenantOf(job: Job): string {
    return `${job.key.namespace}/${this.tenants.get(jobId(job)) ?? ''}`
  }

  private async find({
    resource,
    name,
  }: RequestedObjects): Promise<{resource: Resource; object: KubeObject}[]> {
    const {namespace} = this
    const seen = await (name === undefined
      ? this.reader.list(MANAGEMENT, resource, {namespace})
      : this.reader.get(MANAGEMENT, resource, {namespace, name}))
    if (seen.is === 'unknown') throw new UnknownFact(seen)
    if (seen.is === 'present') return 'metadata' in seen.value ? [{resource, object: seen.value}] : []
    throw new BadInput(
      `There is no ${resource.kind} "${name}" in namespace ${namespace} of the management cluster.`,
      `List them with \`kubectl get ${qualifiedName(resource)} -A\`.`,
    )
  }

  private requires(reconciler: Reconciler, {why}: Unknown): boolean {
    if (this.asked.isAsked(reconciler) || (why !== 'not-served' && why !== 'forbidden')) return true
    // A Cluster or a Machine may be another provider's.
    return isEssential(reconciler) && (why === 'forbidden' || this.asked.targets.length === 0)
  }

  private async includes(job: Job, subject: KubeObject): Promise<boolean> {
    const {isMatch, clusterName} = await this.match(job, subject)
    const isIncluded =
      (isMatch || this.named.has(jobId(job))) &&
      (!this.shard || (await isInShard(this.reader, subject, this.shard)))
    if (isIncluded) this.tenants.set(jobId(job), clusterName)
    else this.tenants.delete(jobId(job))
    return isIncluded
  }

  private async match(job: Job, subject: KubeObject): Promise<{isMatch: boolean; clusterName?: string}> {
    const {targets, selector} = this.asked
    const own = job.reconciler.resource
    const get = async <T extends KubeObject>(
      resource: Resource<T>,
      name: string | undefined,
    ): Promise<T | undefined> =>
      name ? ifPresent(await this.reader.get(MANAGEMENT, resource, beside(subject, name))) : undefined
    const machineName = own === KubevirtMachines ? ownerOf(subject, Machines)?.name : undefined
    const clusterName = clusterNameOf(subject) ?? (await get(Machines, machineName))?.spec.clusterName

    for (const {resource, name} of targets.length > 0 ? targets : [{resource: own, name: undefined}]) {
      const relative =
        resource === own
          ? subject.metadata.name
          : resource === Clusters
            ? clusterName
            : resource === Machines
              ? machineName
              : undefined
      if (relative === undefined || (name ?? relative) !== relative) continue
      const labelled = selector && (resource === own ? subject : await get(resource, relative))
      if (!selector || (labelled && selector(labelled.metadata.labels))) return {isMatch: true, clusterName}
    }
    return {isMatch: false, clusterName}
  }
}
