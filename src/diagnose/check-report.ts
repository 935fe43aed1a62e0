// What `check` prints, as data. The names of its fields are a promise to whoever reads the JSON.
import {Exit, type ExitCode} from '../model/failure.js'
import type {Place, Severity} from './description.js'

export interface CheckFinding {
  readonly reason: string
  /** `blocked` takes a person. `waiting` is a cost, or may pass by itself. */
  readonly severity: Severity
  readonly message: string
  /** What to do about it: a command, or the catalogue's remedy. */
  readonly next: string
  readonly at: Place
  /** Where a manifest has the fault. */
  readonly file?: string
  readonly line?: number
}

export interface CheckReport {
  readonly findings: readonly CheckFinding[]
  /** What bears on the whole answer, such as a kind that could not be read. */
  readonly notices: readonly string[]
  /** Whether all was read that the answer rests on. The notices say what was not. */
  readonly complete: boolean
}

/** What could not be read is no finding, but it earns no exit 0 either. */
export function exitOfCheck({findings, complete}: CheckReport): ExitCode {
  if (findings.some(({severity}) => severity === 'blocked')) return Exit.failed
  return findings.length === 0 && complete ? Exit.ok : Exit.unsettled
}
