import {
  type ClusterRef,
  canonicalRef,
  clusterText,
  type InfraRef,
  MANAGEMENT,
  type WorkloadRef,
} from '../../../model/cluster-ref.js'
import {Events, Secrets} from '../../../model/core.js'
import {fieldAt, textAt} from '../../../model/fields.js'
import {CRD, groupKind} from '../../../model/group-kind.js'
import {VirtualMachineInstances, VirtualMachines} from '../../../model/kubevirt.js'
import type {LogLine} from '../../../model/log-lines.js'
import {maskReports, maskText} from '../../../model/masking.js'
import {type KubeObject, keyText, type ObjectKey} from '../../../model/object.js'
import {defineResource, type Resource} from '../../../model/resource.js'
import {absent, type Known, present, type Seen, type Unknown, unknown} from '../../../model/seen.js'
import {counted, someOf} from '../../../model/text.js'
import type {BootstrapVerdict} from '../../../ssh/bootstrap-check.js'
import {getText, listText, readLogText, type SnapshotIndex} from '../../snapshot/format.js'
import type {FleetSource, Guest, LogRef, ObjectQuery, ProbeVerdict} from '../../source.js'
import {type Attribution, attribute} from './attribution.js'
import {ClusterFiles, type Holding} from './cluster-files.js'
import type {Dump, DumpFile} from './dump.js'
import type {LogTails} from './log-tails.js'
import {entryOf, type Replay} from './replay.js'

const HOME = clusterText(MANAGEMENT)
const MOST_FAULTS_NAMED = 10

export interface Times {
  readonly now: Date
  readonly readAt: Date
}

function pluralOf(kind: string): string {
  return /s$/.test(kind) ? `${kind}es` : `${kind.replace(/(?<![aeiou])y$/, 'ie')}s`
}

function faultNotices(files: readonly DumpFile[]): string[] {
  const faults = files.flatMap(({path, fault}) =>
    fault ? `Some or all of ${path} could not be read: ${fault}. What it held is unknown.` : [],
  )
  const more = faults.length - MOST_FAULTS_NAMED
  return more > 1
    ? [...faults.slice(0, MOST_FAULTS_NAMED), `${counted(more, 'more file')} are broken.`]
    : faults
}

/** A fleet as dumps and a snapshot show it. */
export class FileSource implements FleetSource {
  private readonly attribution: Attribution
  private readonly clusters = new Map<string, ClusterFiles>()
  private readonly resources = new Map<string, Known<Resource>>()
  private readonly malformed = new Set<string>()
  private readonly faults: readonly string[]

  constructor(
    dumps: readonly Dump[],
    private readonly replay: Replay | undefined,
    private readonly times: Times,
    private readonly logs?: LogTails,
  ) {
    this.attribution = attribute(dumps, replay?.files.get(HOME) ?? [])
    const saved = [...(replay?.files.values() ?? [])].flat()
    this.faults = [...new Set(faultNotices([...dumps.flatMap(({files}) => files), ...saved]))]
  }

  /** What the snapshot among the files was taken of. */
  get savedSubject(): SnapshotIndex['subject'] | undefined {
    return this.replay?.index.subject
  }

  now(): Date {
    return this.times.now
  }

  readAt(): Date {
    return this.times.readAt
  }

  get<T extends KubeObject>(cluster: ClusterRef, resource: Resource<T>, key: ObjectKey): Seen<T> {
    const holding = this.filesOf(cluster).holding(resource)
    const namespace = resource.namespaced ? key.namespace : undefined
    const object = holding.table.get({namespace, name: key.name})
    if (object) return present(object as T)
    const reads = this.replay?.of(cluster)
    const outcome = reads?.outcomeOf([getText(resource, key), ...reads.covering(resource, {namespace})])
    if (this.isComplete(cluster, resource, holding, namespace, outcome)) return absent
    if (typeof outcome === 'object') return outcome
    return this.isStopped(cluster, resource, key)
      ? absent
      : this.lacking(cluster, resource, holding, namespace)
  }

  list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: ObjectQuery<T>,
  ): Known<readonly T[]> {
    const holding = this.filesOf(cluster).holding(resource)
    const namespace = resource.namespaced ? query.namespace : undefined
    const objects = holding.table.select({...query, namespace}) as T[]
    const reads = this.replay?.of(cluster)
    const outcome = reads?.outcomeOf(
      query.isClusterWide ? [listText(resource, {})] : reads.covering(resource, query),
    )
    if (this.isComplete(cluster, resource, holding, namespace, outcome)) {
      const mayBePart = query.isClusterWide && resource.namespaced && outcome !== 'complete'
      if (!mayBePart || holding.isClusterWide) return present(objects)
      return unknown(
        'not-dumped',
        `Files do not show whether a namespace or a selector left some ${pluralOf(resource.kind)} out. Only the live cluster does.`,
      )
    }
    if (typeof outcome === 'object') return outcome
    // Part of a list still shows its faults. An empty part shows nothing.
    return objects.length > 0 && !query.isClusterWide
      ? present(objects)
      : this.lacking(cluster, resource, holding, namespace)
  }

  resourceOf(group: string, kind: string): Known<Resource> {
    const id = groupKind({group, kind})
    const resource = this.resources.get(id) ?? this.findResource(group, kind)
    this.resources.set(id, resource)
    return resource
  }

  infraNamespace(infra: InfraRef, home: ObjectKey): Known<string> {
    if (!infra.secret) return present(home.namespace ?? 'default')
    const saved = entryOf(this.replay?.of(infra)?.saved.namespaces, keyText(home))
    if (typeof saved === 'string') return present(saved)
    for (const whose of [keyText(home), home.namespace, '']) {
      const [namespace, ...others] = this.attribution.namespaces.get(`${clusterText(infra)} ${whose}`) ?? []
      if (namespace && others.length === 0) return present(namespace)
    }
    if (saved) return unknown(saved.why, saved.message)
    return this.filesOf(infra).kinds.size === 0
      ? this.nothingOf(infra)
      : unknown('not-dumped', 'The dump does not show which namespace of the infra cluster holds the VMs.')
  }

  probe(cluster: WorkloadRef): ProbeVerdict | undefined {
    const verdict = this.replay?.of(cluster)?.saved.probe
    return verdict && maskReports(verdict)
  }

  bootstrap({infra, vm}: Guest): BootstrapVerdict | undefined {
    const verdict = entryOf(this.replay?.of(infra)?.saved.guests, keyText(vm))
    return verdict && maskReports(verdict)
  }

  log(log: LogRef): Known<readonly LogLine[]> {
    const lines = this.logs?.get(log)
    if (lines) return present(lines)
    const outcome = this.replay?.of(log.cluster)?.outcomeOf([readLogText(log)])
    const which = `${log.previous ? 'previous ' : ''}log of container ${log.container} in pod ${keyText(log.pod)}`
    return typeof outcome === 'object' ? outcome : unknown('not-dumped', `The files hold no ${which}.`)
  }

  notices(): readonly string[] {
    const {files, strays} = this.attribution
    const lacks = (resource: Resource): boolean =>
      !this.replay &&
      [...files].every(([, held]) =>
        held.every(({objects, asked}) => ![...objects, ...asked].some(({kind}) => kind === resource.kind)),
      )
    const malformed = [...this.malformed]
    return [
      ...(this.replay?.index.notices ?? []),
      ...this.faults,
      ...strays.map((path) => `${path} was not used: nothing in it ties it to one cluster of the dump.`),
      malformed.length > 0 &&
        `A field is of the wrong type in ${someOf(malformed, 5)}. Such objects are unknown.`,
      lacks(Secrets) &&
        'The dump holds no Secrets, so kubeconfigs, bootstrap data and SSH keys were not checked.',
      lacks(Events) && 'The dump holds no Events, so causes that only an Event records are missing.',
    ].flatMap((notice) => (notice ? maskText(notice) : []))
  }

  private filesOf(ref: ClusterRef): ClusterFiles {
    const named = clusterText(canonicalRef(ref))
    const id = this.attribution.merged.has(named) ? HOME : named
    const files =
      this.clusters.get(id) ??
      new ClusterFiles(this.attribution.files.get(id) ?? [], this.replay?.files.get(id) ?? [], (what) =>
        this.malformed.add(what),
      )
    this.clusters.set(id, files)
    return files
  }

  private isComplete(
    cluster: ClusterRef,
    resource: Resource,
    holding: Holding,
    namespace: string | undefined,
    outcome: 'complete' | Unknown | undefined,
  ): boolean {
    if (outcome === 'complete') return !holding.isDamaged(namespace)
    // Where two clusters' objects are mixed, hosts and storage classes may be either's.
    if (!resource.namespaced && this.attribution.merged.has(clusterText(cluster))) return false
    return holding.isComplete(namespace)
  }

  /** A VM says itself whether it has an instance, also in a dump that holds none. */
  private isStopped(cluster: ClusterRef, resource: Resource, key: ObjectKey): boolean {
    if (groupKind(resource) !== groupKind(VirtualMachineInstances)) return false
    const vm = this.filesOf(cluster).holding(VirtualMachines).table.get(key)
    const conditions = [fieldAt(vm, 'status', 'conditions')].flat()
    return conditions.some((condition) => textAt(condition, 'reason') === 'VMINotExists')
  }

  private nothingOf({role}: ClusterRef): Unknown {
    const message = `The dump holds nothing of the ${role} cluster.`
    return unknown(
      'not-dumped',
      role === 'management' ? message : `${message} Add it with --from ${role}=PATH.`,
    )
  }

  private lacking(
    ref: ClusterRef,
    {kind}: Resource,
    holding: Holding,
    namespace: string | undefined,
  ): Unknown {
    const cluster = canonicalRef(ref)
    const what = `${pluralOf(kind)} of the ${cluster.role} cluster`
    if (holding.isDamaged(namespace))
      return unknown('not-dumped', `Some ${what} could not be read from the dump.`)
    if (this.replay)
      return unknown('not-dumped', `The snapshot holds only the ${what} that its subject needed.`)
    if (this.filesOf(cluster).kinds.size === 0) return this.nothingOf(cluster)
    return unknown(
      'not-dumped',
      `The dump holds ${holding.table.namespaces.size > 0 ? 'only some' : 'no'} ${what}.`,
    )
  }

  private findResource(group: string, kind: string): Known<Resource> {
    const saved = entryOf(this.replay?.index.kinds, groupKind({group, kind}))
    if (saved && !('why' in saved)) return present(defineResource(group, saved.versions, kind, saved))
    const {kinds} = this.filesOf(MANAGEMENT)
    const [object] = kinds.get(groupKind({group, kind})) ?? []
    if (!object)
      return saved
        ? unknown(saved.why, saved.message)
        : unknown('not-dumped', `The dump holds no ${pluralOf(kind)} of the management cluster.`)
    const crd = kinds
      .get(CRD)
      ?.find(
        (each) => textAt(each, 'spec', 'group') === group && textAt(each, 'spec', 'names', 'kind') === kind,
      )
    return present(
      defineResource(group, [object.apiVersion.replace(/.*\//, '')], kind, {
        plural: textAt(crd, 'spec', 'names', 'plural') ?? pluralOf(kind).toLowerCase(),
        namespaced: Boolean(object.metadata.namespace),
      }),
    )
  }
}
