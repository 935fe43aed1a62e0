import type {ContainerLog} from '../kube/pod-logs.js'
import type {ClusterRef, InfraRef, WorkloadRef} from '../model/cluster-ref.js'
import type {LogLine} from '../model/log-lines.js'
import type {KubeObject, Labels, ObjectKey} from '../model/object.js'
import type {Index} from '../model/reader.js'
import type {Resource} from '../model/resource.js'
import {type Known, type Seen, unknown} from '../model/seen.js'
import type {ProbeResult} from '../probe/result.js'
import type {BootstrapVerdict} from '../ssh/bootstrap-check.js'

export const PENDING = unknown('pending', 'It has not been read yet.')

/** Some objects of one kind. Queries that differ only in `where` share one request. */
export interface ObjectQuery<T extends KubeObject = KubeObject> {
  /** Left out for cluster-scoped kinds, and for all namespaces. */
  readonly namespace?: string
  readonly labels?: Labels
  /** By path, such as `spec.nodeName`. */
  readonly fields?: Readonly<Record<string, string>>
  readonly where?: readonly [index: Index<T>, value: string]
  /** Files answer only if they show that none was left out. Otherwise a part will do. */
  readonly isClusterWide?: boolean
}

export type ProbeVerdict = Pick<ProbeResult, 'status' | 'cause' | 'message'>

export interface LogRef extends ContainerLog {
  readonly cluster: ClusterRef
}

/** A running VM, and the Secrets that a login to it rests on. */
export interface Guest {
  readonly infra: InfraRef
  readonly vm: ObjectKey & {readonly address: string}
  readonly keySecret: ObjectKey
  readonly userData: ObjectKey
}

/**
 * Where a fleet's facts come from: clusters or files. No method waits. One that has no answer yet gives
 * `PENDING` and starts the read, so whatever is asked for is fetched, and nothing else is.
 * Objects come with the text of their reports masked.
 */
export interface FleetSource {
  /** Goes up with each answer that is pending. Files have none. */
  readonly misses?: number
  /** The time to judge by. */
  now(): Date
  /** When what it holds of the management cluster was last known to be true. A Lease is judged by this. */
  readAt(): Date
  get<T extends KubeObject>(cluster: ClusterRef, resource: Resource<T>, key: ObjectKey): Seen<T>
  list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: ObjectQuery<T>,
  ): Known<readonly T[]>
  /** A kind of the management cluster that we know only from a reference. Each kind is always the same value. */
  resourceOf(group: string, kind: string): Known<Resource>
  /** Where an object of namespace `home` keeps its VMs and Services, unless it says otherwise. */
  infraNamespace(infra: InfraRef, home: ObjectKey): Known<string>
  /** The same text for all Secrets that lead to one API server. Files do not tell. */
  serverOf?(infra: InfraRef): Known<string>
  /** What `probe` says of a workload cluster. Nothing, where it is not asked. */
  probe(cluster: WorkloadRef): ProbeVerdict | undefined
  /** What the guest says over SSH. Nothing, where it is not asked. */
  bootstrap(guest: Guest): BootstrapVerdict | undefined
  /** The end of a container's log, masked. Nothing, where it is not asked. */
  log(log: LogRef): Known<readonly LogLine[]> | undefined
  /** What bears on every answer, such as a file that could not be read. */
  notices(): readonly string[]
}
