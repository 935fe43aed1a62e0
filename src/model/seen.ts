/**
 * Why a fact could not be learned. `not-served` is given only after fresh and complete discovery
 * lacked the kind. `no-credentials` is a missing kubeconfig; `bad-credentials`, a broken, unsafe or rejected one.
 * Only a diagnosis meets the last two: a read that is under way, and what a dump does not hold.
 */
export type WhyUnknown =
  'forbidden' | 'unreachable' | 'not-served' | 'no-credentials' | 'bad-credentials' | 'pending' | 'not-dumped'

export interface Unknown {
  readonly is: 'unknown'
  readonly why: WhyUnknown
  readonly message: string
}

/** A fact about a cluster. Only `absent` justifies creating something or releasing a finalizer. */
export type Seen<T> = Known<T> | {readonly is: 'absent'}

/** A fact that cannot be absent, such as a list. */
export type Known<T> = {readonly is: 'present'; readonly value: T} | Unknown

export const absent = {is: 'absent'} as const

export function present<T>(value: T): Known<T> {
  return {is: 'present', value}
}

export function unknown(why: WhyUnknown, message: string): Unknown {
  return {is: 'unknown', why, message}
}

export function seenIf<T>(value: T | undefined): Seen<T> {
  return value === undefined ? absent : present(value)
}

export function ifPresent<T>(seen: Seen<T> | undefined): T | undefined {
  return seen?.is === 'present' ? seen.value : undefined
}

/** For deletions and optional kinds: a kind that a cluster does not serve has no objects there. */
export function absentIfNotServed<T>(seen: Seen<T>): Seen<T> {
  return seen.is === 'unknown' && seen.why === 'not-served' ? absent : seen
}
