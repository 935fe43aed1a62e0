import type {Client} from '../kube/client.js'
import type {ObjectKey} from '../model/object.js'
import type {Resource} from '../model/resource.js'

export interface Policy {
  readonly fieldManager: string
  readonly forceConflicts: boolean
  readonly adopt: boolean
  readonly takeFromSets: boolean
  readonly prune: boolean
  readonly pruneProtected: boolean
  readonly allowFieldLoss: boolean
  readonly allowSecondController: boolean
  /** How long to wait for another run of the set. */
  readonly timeoutMs: number
  readonly dryRun: boolean
  /** Also tell the fields of new objects. */
  readonly diff: boolean
  readonly owner?: {readonly resource: Resource; readonly name: string}
}

export interface ApplySet {
  readonly name: string
  readonly id: string
  readonly inventory: Required<ObjectKey>
  /** The name comes from the input, and not from the user. */
  readonly isInferred?: boolean
  /** The ids of sets that were merged into this one. Members may still carry them. */
  readonly formerIds?: readonly string[]
}

/** What every part of one pass works with. */
export interface Context extends Policy {
  readonly client: Client
  readonly set: ApplySet
  /** Tells this process from other runs of the set. */
  readonly runName: string
  readonly signal: AbortSignal
  /** The run waits for its objects or watches them, and so needs each whole as it was written. */
  readonly followsObjects: boolean
  /** Says what the pass is busy with. */
  progress(text: string, isLongWait?: boolean): void
}
