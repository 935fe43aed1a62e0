import type {Finding} from '../analyzer.js'
import type {Field} from './field.js'

export interface Mistake {
  readonly finding: Finding
  /** The field at fault, and those to show in its place where it is not in the files. */
  readonly fields: readonly Field[]
  /** It is a server's word, which may repeat a mistake that an analyzer has put better. */
  readonly isEcho?: boolean
}

/** What is worth saying, and is no finding. */
export interface Remark {
  readonly notice: string
  readonly fields?: readonly Field[]
  /** Something was left unjudged, so the answer is incomplete. */
  readonly isDoubt?: boolean
  /** It says only that a cluster was not read, which offline goes without saying. */
  readonly isOfSight?: boolean
}

export type Outcome = Mistake | Remark | undefined | false

export function mistake(finding: Finding, ...fields: readonly Field[]): Mistake {
  return {finding, fields}
}

export function doubt(notice: string, ...fields: readonly Field[]): Remark {
  return {notice, fields, isDoubt: true}
}
