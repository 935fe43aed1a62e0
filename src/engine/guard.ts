import type {Action, Outcome} from '../model/action.js'
import {Failure} from '../model/failure.js'
import type {Job, Reconciler} from './reconciler.js'

/** Whether a reconciler may write now. Beside a live rival, `limited` allows only what cannot fight with it. */
export type Standing =
  | {
      readonly is: 'clear' | 'limited' /** Aborts when the right to write is lost. */
      readonly term?: AbortSignal
    }
  | {
      readonly is: 'barred'
      readonly reason: string
      readonly message: string
      /** Nothing has been decided yet, so this is a wait rather than a refusal. */
      readonly isPending?: boolean
    }

export type Objection = Omit<Extract<Outcome, {reason: string}>, 'action'> & {
  /** Written in place of the actions that are objected to. */
  readonly instead?: readonly Action[]
}

/** Decides what may be written. The engine asks; it has no policy of its own. */
export interface Guard {
  /** Asked before each pass, and again at the moment of each write, for which old knowledge will not do. */
  standing(job: Job, isWriting?: boolean): Standing
  /** Awaited before each write. It reads anew what `standing` rests on, unless that was done a moment ago. */
  refresh(reconciler: Reconciler): Promise<void>
  /** Asked before a plan's disruptive actions. `replan` says that a person was asked, so the facts are old by now. */
  admitDisruption(job: Job, actions: readonly Action[]): Promise<'go' | 'replan' | Objection>
}

/** The right to write ended while a pass was under way. */
export class Barred extends Failure {
  constructor(readonly standing: Extract<Standing, {is: 'barred'}>) {
    super(standing.message)
  }
}
