import type {FieldChange} from '../model/field-diff.js'
import type {AnyObject} from '../model/object.js'
import type {ResolvedManifest} from './targets.js'

export type Outcome = 'created' | 'configured' | 'unchanged' | 'pruned' | 'kept' | 'conflict' | 'failed'

/** What will happen to an object, or what has. */
export interface Finding {
  readonly outcome: Outcome
  readonly message?: string
  readonly changes?: readonly FieldChange[]
  readonly warnings?: readonly string[]
  /** It could not be dry-run yet, and will be at its stage. */
  readonly unverified?: boolean
}

export interface Step extends Finding {
  readonly target: ResolvedManifest
  /** The object as it was last read, or as it was written if the run follows its objects. */
  readonly live?: AnyObject
  /** The verdict found conflicts, all of which the user's flags allow. */
  readonly force?: boolean
}

export function isStopper({outcome}: Finding): boolean {
  return outcome === 'conflict' || outcome === 'failed'
}

export function isChange({outcome}: Finding): boolean {
  return outcome === 'created' || outcome === 'configured' || outcome === 'pruned'
}
