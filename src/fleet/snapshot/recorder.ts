import {
  type ClusterRef,
  canonicalRef,
  clusterText,
  type InfraRef,
  type WorkloadRef,
} from '../../model/cluster-ref.js'
import {groupKind} from '../../model/group-kind.js'
import type {LogLine} from '../../model/log-lines.js'
import {type KubeObject, keyText, type ObjectKey} from '../../model/object.js'
import {qualifiedName, type Resource} from '../../model/resource.js'
import type {Known, Seen} from '../../model/seen.js'
import type {BootstrapVerdict} from '../../ssh/bootstrap-check.js'
import {logText} from '../logs.js'
import type {FleetSource, Guest, LogRef, ObjectQuery, ProbeVerdict} from '../source.js'
import {type Failed, getText, type Kind, listText, readLogText, stored} from './format.js'

export interface SavedObject {
  readonly cluster: ClusterRef
  readonly resource: Resource
  readonly object: KubeObject
}

/** What one cluster answered, beside its objects. */
export class Answers {
  readonly complete = new Set<string>()
  readonly unread = new Map<string, Failed>()
  readonly namespaces = new Map<string, string | Failed>()
  readonly guests = new Map<string, BootstrapVerdict>()
  readonly logs = new Map<string, {readonly log: LogRef; readonly lines: readonly LogLine[]}>()
  probe?: ProbeVerdict

  constructor(readonly ref: ClusterRef) {}
}

/** Passes a source's answers on and keeps them, so that a diagnosis of what was kept comes out the same. */
export class Recorder implements FleetSource {
  /** In the order in which they were first read. */
  readonly objects = new Map<string, SavedObject>()
  readonly clusters = new Map<string, Answers>()
  readonly kinds = new Map<string, Kind | Failed>()
  private readonly time: Date

  constructor(
    private readonly source: FleetSource,
    private readonly keepsLogs = true,
  ) {
    this.time = source.now()
  }

  now(): Date {
    return this.time
  }

  readAt(): Date {
    return this.source.readAt()
  }

  get<T extends KubeObject>(cluster: ClusterRef, resource: Resource<T>, key: ObjectKey): Seen<T> {
    const seen = this.source.get(cluster, resource, key)
    const answers = this.answersOf(cluster)
    if (seen.is === 'present') this.keep(answers.ref, resource, seen.value)
    else if (seen.is === 'absent') answers.complete.add(getText(resource, key))
    else answers.unread.set(getText(resource, key), stored<never>(seen))
    return seen
  }

  list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: ObjectQuery<T>,
  ): Known<readonly T[]> {
    const listed = this.source.list(cluster, resource, query)
    const answers = this.answersOf(cluster)
    if (listed.is === 'unknown') {
      // Queries that differ only in `where` share a request, and so its failure.
      answers.unread.set(listText(resource, {...query, where: undefined}), stored<never>(listed))
      return listed
    }
    for (const object of listed.value) this.keep(answers.ref, resource, object)
    if (!query.where || listed.value.length === 0) answers.complete.add(listText(resource, query))
    return listed
  }

  resourceOf(group: string, kind: string): Known<Resource> {
    const known = this.source.resourceOf(group, kind)
    if (known.is === 'unknown') this.kinds.set(groupKind({group, kind}), stored<never>(known))
    else {
      const {versions, plural, namespaced} = known.value
      this.kinds.set(groupKind({group, kind}), {group, versions, kind, plural, namespaced})
    }
    return known
  }

  infraNamespace(infra: InfraRef, home: ObjectKey): Known<string> {
    const namespace = this.source.infraNamespace(infra, home)
    if (infra.secret) this.answersOf(infra).namespaces.set(keyText(home), stored(namespace))
    return namespace
  }

  probe(cluster: WorkloadRef): ProbeVerdict | undefined {
    const verdict = this.source.probe(cluster)
    if (verdict)
      this.answersOf(cluster).probe = {status: verdict.status, cause: verdict.cause, message: verdict.message}
    return verdict
  }

  bootstrap(guest: Guest): BootstrapVerdict | undefined {
    const verdict = this.source.bootstrap(guest)
    if (verdict) this.answersOf(guest.infra).guests.set(keyText(guest.vm), verdict)
    return verdict
  }

  log(log: LogRef): Known<readonly LogLine[]> | undefined {
    const tail = this.keepsLogs ? this.source.log(log) : undefined
    if (tail?.is === 'present') this.answersOf(log.cluster).logs.set(logText(log), {log, lines: tail.value})
    else if (tail) this.answersOf(log.cluster).unread.set(readLogText(log), stored<never>(tail))
    return tail
  }

  notices(): readonly string[] {
    return this.source.notices()
  }

  private answersOf(cluster: ClusterRef): Answers {
    const id = clusterText(cluster)
    const answers = this.clusters.get(id) ?? new Answers(canonicalRef(cluster))
    this.clusters.set(id, answers)
    return answers
  }

  private keep(cluster: ClusterRef, resource: Resource, object: KubeObject): void {
    const id = `${clusterText(cluster)} ${qualifiedName(resource)} ${keyText(object.metadata)}`
    this.objects.set(id, {cluster, resource, object})
  }
}
