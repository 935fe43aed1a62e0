import type {Action, ObjectRef} from './action.js'
import {type Cluster, hasPausedAnnotation} from './cluster-api.js'
import type {ClusterRole} from './cluster-ref.js'
import type {KubeObject} from './object.js'
import type {Seen, Unknown} from './seen.js'
import {capitalized} from './text.js'

/** Where an object stands once its plan's actions are done. */
export interface Next {
  readonly is: 'settled' | 'waiting' | 'paused' | 'failed'
  readonly reason: string
  readonly message: string
  /** The object that is waited for, or is at fault. */
  readonly on?: ObjectRef
  /** Set when it stands here only because something could not be seen. */
  readonly unknown?: Unknown
  /** Look again within this time, as no event will tell. */
  readonly recheckMs?: number
  /** A failure that trying again cannot mend. */
  readonly isFinal?: boolean
}

export interface Plan {
  /** In order. The first to fail stops the rest. */
  readonly actions: readonly Action[]
  readonly next: Next
  /** Asks for a costly fact. The driver fetches it and plans again before it acts. */
  readonly needs?: string
  /** @internal All that follows these actions is to report them, so other objects' actions may go first. */
  readonly canReportLater?: boolean
}

type Details = Omit<Next, 'is' | 'reason' | 'message'>

export function settled(reason: string, message: string): Next {
  return {is: 'settled', reason, message}
}

export function waiting(reason: string, message: string, details: Details = {}): Next {
  return {is: 'waiting', reason, message, ...details}
}

export function failed(reason: string, message: string, details: Details = {}): Next {
  return {is: 'failed', reason, message, ...details}
}

/** A plan that writes nothing. */
export function only(next: Next): Plan {
  return {actions: [], next}
}

/** An outage may pass by itself. A missing right, CRD or credential takes a person, and so is a failure. */
export function cannotSee(role: ClusterRole, unknown: Unknown): Next {
  const {why, message} = unknown
  if (why === 'unreachable') return waiting(`${capitalized(role)}Unreachable`, message, {unknown})
  if (why === 'no-credentials' && role === 'workload')
    return waiting('WaitingForKubeconfig', message, {unknown})
  if (why === 'forbidden') return failed('Forbidden', message, {unknown})
  return failed(why === 'not-served' ? 'NotServed' : `Bad${capitalized(role)}Credentials`, message, {unknown})
}

/** Why nothing may be written for an object: it is paused, or whether it is cannot be seen. */
export function pauseOf(subject: KubeObject, cluster: Seen<Cluster>): Next | undefined {
  const paused = (message: string): Next => ({is: 'paused', reason: 'Paused', message})
  if (hasPausedAnnotation(subject)) return paused('It has the annotation cluster.x-k8s.io/paused.')
  if (cluster.is === 'unknown') return cannotSee('management', cluster)
  if (cluster.is === 'present' && cluster.value.spec?.paused)
    return paused(`Cluster ${cluster.value.metadata.name} is paused.`)
  return undefined
}

/** An object is not settled while its owner is going: its own deletion is yet to come. */
export function awaitingDeletionOf(owner: KubeObject | undefined): Next | undefined {
  if (!owner?.metadata.deletionTimestamp) return undefined
  return waiting(
    'OwnerDeleting',
    `${owner.kind} ${owner.metadata.name} is being deleted, and Cluster API has yet to delete this.`,
  )
}
