import type {ClusterRef, ClusterRole} from '../model/cluster-ref.js'
import type {FieldChange} from '../model/field-diff.js'
import {keyText} from '../model/object.js'

/** When and where something was seen. */
interface Origin {
  readonly time: string
  readonly cluster: ClusterRole
  /** For a workload cluster: its Cluster, as `namespace/name`. */
  readonly clusterName?: string
}

export const WATCH_STATES = [
  'synced',
  'watching',
  'bookmark',
  'ended',
  'backoff',
  'relisting',
  'polling',
  'not-served',
  'forbidden',
] as const

/** A step in the life of a watch. */
export interface WatchStep {
  readonly state: (typeof WATCH_STATES)[number]
  readonly detail: string
  readonly resourceVersion?: string
  readonly objects?: number
  /** Set on a list that follows a time in which changes could have been missed. */
  readonly gapMs?: number
  readonly ageMs?: number
  /** How long before its end the watch last carried anything. */
  readonly quietMs?: number
  readonly endedBy?:
    | 'timeout'
    | 'server'
    | 'crd'
    | 'error'
    | 'network'
    | 'deadline'
    | 'credentials'
    | 'backlog'
  readonly retryInMs?: number
  /** Changes are not arriving. */
  readonly stale?: true
}

export interface WatchEntry extends Origin, WatchStep {
  readonly type: 'WATCH'
  readonly resource: string
  /** The namespace and the name that the watch is narrowed to. */
  readonly scope?: string
}

/** What a Kubernetes Event says. */
export interface EventNote {
  readonly type: string
  readonly reason: string
  readonly about: string
  readonly message: string
  readonly count: number
}

/** What one trigger of a reconciler makes of a change. */
export interface WakeNote {
  readonly reconciler: string
  /** The index or reference that leads from the changed object to the keys. */
  readonly via: string
  /** The objects that are woken, or that would have been but for the filter. */
  readonly keys: readonly string[]
  readonly droppedBy?: string
}

export interface ChangeEntry extends Origin {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED'
  readonly resource: string
  readonly kind: string
  readonly namespace: string | null
  readonly name: string
  readonly uid?: string
  readonly resourceVersion?: string
  readonly manager: string | null
  /** The latest time in its managed fields: by the server's clock, in whole seconds. `null` if it has none. */
  readonly writtenAt?: string | null
  readonly changes: readonly FieldChange[]
  /** Changes to heartbeats and the like. */
  readonly noise?: readonly FieldChange[]
  /** Learned from a list, so it may stand for several writes. */
  readonly afterGap: boolean
  /** The object was there when the trace began. */
  readonly initial?: true
  readonly ready?: true
  readonly event?: EventNote
  readonly wakes?: readonly WakeNote[]
}

export interface FindingEntry {
  readonly time: string
  readonly type: 'FINDING'
  readonly finding: 'fight' | 'hot-loop' | 'short-watches'
  readonly message: string
}

/** What is seen, and what a recording holds. Findings follow from it. */
export type Observation = WatchEntry | ChangeEntry

export type TraceEntry = Observation | FindingEntry

export function originOf(cluster: ClusterRef): Origin {
  const clusterName = cluster.role === 'workload' ? keyText(cluster.cluster) : undefined
  return {time: new Date().toISOString(), cluster: cluster.role, clusterName}
}

export function isChange(entry: TraceEntry): entry is ChangeEntry {
  return entry.type === 'ADDED' || entry.type === 'MODIFIED' || entry.type === 'DELETED'
}

/** `Machine team-a/w-0`. */
export function objectText({
  kind,
  namespace,
  name,
}: Pick<ChangeEntry, 'kind' | 'namespace' | 'name'>): string {
  return `${kind} ${keyText({namespace: namespace ?? undefined, name})}`
}

/** `infra`, or `workload team-a/blue`. */
export function placeText({cluster, clusterName}: Omit<Origin, 'time'>): string {
  return clusterName ? `${cluster} ${clusterName}` : cluster
}

export function objectId(entry: ChangeEntry): string {
  return `${placeText(entry)} ${entry.resource} ${objectText(entry)} ${entry.uid}`
}

export function watchId(entry: WatchEntry): string {
  return `${placeText(entry)} ${entry.resource} ${entry.scope}`
}
