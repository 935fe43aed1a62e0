import {Exit, type ExitCode, worstExit} from '../model/failure.js'
import type {FieldChange} from '../model/field-diff.js'
import type {AnyObject} from '../model/object.js'
import type {Readiness} from '../model/readiness.js'
import type {Finding, Outcome} from './step.js'

export interface Named {
  readonly apiVersion: string
  readonly kind: string
  readonly namespace: string | null
  readonly name: string
}

export interface Item extends Named {
  readonly outcome: Outcome
  readonly message: string
  readonly changes: readonly FieldChange[]
  readonly warnings: readonly string[]
  readonly unverified: boolean
  /** Only after `--wait`. */
  readonly readiness?: Readiness
}

export interface Report {
  readonly set: {readonly name: string; readonly namespace: string; readonly id: string}
  /** `refused`: the verdict stopped it before any write. `stopped`: something failed on the way. */
  readonly result: 'applied' | 'dry-run' | 'refused' | 'stopped'
  readonly items: readonly Item[]
  /** Changes that were due and were not attempted. */
  readonly skipped: readonly Named[]
  readonly problems: readonly string[]
  /** Guards that stopped the run as a whole. Each names the flag that overrides it. */
  readonly refusals: readonly string[]
  readonly notices: readonly string[]
}

export function named({apiVersion = '', kind = '', metadata: {namespace, name}}: AnyObject): Named {
  return {apiVersion, kind, namespace: namespace ?? null, name}
}

export function toItem(object: AnyObject, finding: Finding): Item {
  const {outcome, message = '', changes = [], warnings = [], unverified = false} = finding
  return Object.assign(named(object), {outcome, message, changes, warnings, unverified})
}

function exitOfItem({outcome, readiness}: Item): ExitCode {
  if (outcome === 'failed' || readiness?.status === 'Failed') return Exit.failed
  if (outcome === 'conflict') return Exit.refused
  return readiness && readiness.status !== 'Current' ? Exit.unsettled : Exit.ok
}

export function exitOf({items, problems, refusals}: Report): ExitCode {
  if (problems.length > 0) return Exit.failed
  return worstExit([...items.map(exitOfItem), refusals.length > 0 ? Exit.refused : Exit.ok])
}
