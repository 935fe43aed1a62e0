// What `why` prints, as data. The names of its fields are a promise to whoever reads the JSON.
import type {ObjectRef} from '../model/action.js'
import type {ClusterRole} from '../model/cluster-ref.js'
import {Exit, type ExitCode, worstExit} from '../model/failure.js'
import type {Instant} from '../model/time.js'

/** `blocked` takes a person, `waiting` may pass by itself, and `unknown` cannot be seen from here. */
export type Severity = 'blocked' | 'waiting' | 'unknown'

export const WORST_FIRST: readonly Severity[] = ['blocked', 'unknown', 'waiting']

export interface Place {
  readonly cluster: ClusterRole
  readonly kind: string
  readonly namespace?: string
  readonly name: string
}

export interface Evidence {
  readonly source: 'condition' | 'event' | 'container' | 'console'
  readonly of: Place
  /** `PodScheduled=False Unschedulable`, or an Event's reason. */
  readonly title: string
  readonly message: string
  readonly time?: string
  readonly count?: number
}

export interface Blocker {
  /** The subject's name, if it is a machine. */
  readonly machine?: string
  readonly reason: string
  readonly severity: Severity
  /** RFC 3339. Left out where no object records it. */
  readonly since?: string
  readonly message: string
  /** A command to run. */
  readonly next: string
  readonly at: Place
  /** What is held up: a Machine, a MachinePool, a Cluster and so on. */
  readonly subject: Place
  readonly clusterName: string
  /** The same for all blockers that one fault explains. It is that of the first of them. */
  readonly cause: Cause
  readonly evidence: readonly Evidence[]
}

export interface Cause {
  /** Counts from 1, within one report. */
  readonly id: number
  readonly reason: string
  readonly at: Place
  /** How many blockers share it. */
  readonly victims: number
}

export type Mark = 'ready' | 'absent' | Severity

export interface TreeNode extends Place {
  readonly health: Mark
  /** A few words: a phase, an address, a count. */
  readonly summary: string
  /** The reason of the blocker that holds this object up. */
  readonly reason?: string
  readonly children: readonly TreeNode[]
}

export interface Description {
  /** The time that it was judged by. */
  readonly time: Instant
  /** One root for each Cluster. */
  readonly tree: readonly TreeNode[]
  /** Worst first, and causes before what they hold up. */
  readonly blockers: readonly Blocker[]
  /** What bears on the whole answer, such as a controller that is down or a kind that could not be read. */
  readonly notices: readonly string[]
}

export const SHORT_KINDS: Readonly<Record<string, string>> = {
  VirtualMachine: 'VM',
  VirtualMachineInstance: 'VMI',
}

export function placeOf({cluster, resource, key}: ObjectRef): Place {
  return {cluster: cluster.role, kind: resource.kind, namespace: key.namespace, name: key.name}
}

export function exitOf(blockers: readonly Blocker[]): ExitCode {
  return worstExit(blockers.map(({severity}) => (severity === 'blocked' ? Exit.failed : Exit.unsettled)))
}
