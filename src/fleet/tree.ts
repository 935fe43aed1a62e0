import type {ObjectRef} from '../model/action.js'
import type {ClusterRole} from '../model/cluster-ref.js'
import {Exit, type ExitCode, worstExit} from '../model/failure.js'

/** `blocked` takes a person, `waiting` may pass by itself, and `unknown` cannot be seen from here. */
export type Severity = 'blocked' | 'waiting' | 'unknown'

export const WORST_FIRST: readonly Severity[] = ['blocked', 'unknown', 'waiting']

/** The first thing that stands between an object and being ready. */
export interface Wait {
  readonly reason: string
  readonly message: string
  readonly severity: Severity
  /** The object that is waited for, or is at fault. */
  readonly on: ObjectRef
  /** RFC 3339. Left out where no object records it. */
  readonly since?: string
  /** The controller whose move it is, where nothing else is in the way. */
  readonly turnOf?: 'provider' | 'core'
}

export interface Place {
  readonly cluster: ClusterRole
  readonly kind: string
  readonly namespace?: string
  readonly name: string
}

export interface Evidence {
  readonly source: 'condition' | 'event' | 'container'
  readonly of: Place
  /** `PodScheduled=False Unschedulable`, or an Event's reason. */
  readonly title: string
  readonly message: string
  readonly time?: string
  readonly count?: number
}

export interface Blocker extends Omit<Wait, 'on' | 'turnOf'> {
  /** What is held up: a Machine, a MachinePool, a Cluster and so on. */
  readonly subject: Place
  readonly clusterName: string
  /** The subject's name, if it is a machine. */
  readonly machine?: string
  readonly at: Place
  readonly evidence: readonly Evidence[]
  /** A command to run. */
  readonly next: string
}

export type Health = 'ready' | 'absent' | Severity

export interface TreeNode extends Place {
  readonly health: Health
  /** A few words: a phase, an address, a count. */
  readonly summary: string
  /** The reason of the blocker that holds this object up. */
  readonly reason?: string
  readonly children: readonly TreeNode[]
}

export interface Description {
  /** One root for each Cluster. */
  readonly tree: readonly TreeNode[]
  /** Worst first, and causes before what they hold up. */
  readonly blockers: readonly Blocker[]
  /** What bears on the whole answer, such as a controller that is down. */
  readonly notices: readonly string[]
}

export function placeOf({cluster, resource, key}: ObjectRef): Place {
  return {cluster: cluster.role, kind: resource.kind, namespace: key.namespace, name: key.name}
}

export function exitOf(blockers: readonly Blocker[]): ExitCode {
  return worstExit(blockers.map(({severity}) => (severity === 'blocked' ? Exit.failed : Exit.unsettled)))
}
