export const Exit = {ok: 0, failed: 1, usage: 2, unsettled: 3, refused: 4} as const
export type ExitCode = (typeof Exit)[keyof typeof Exit]

const WORST_FIRST: readonly ExitCode[] = [Exit.usage, Exit.failed, Exit.refused, Exit.unsettled]

export function worstExit(codes: readonly ExitCode[]): ExitCode {
  return WORST_FIRST.find((code) => codes.includes(code)) ?? Exit.ok
}

/** An expected failure, as opposed to a bug: one sentence for the cause and one for the next step. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly next?: string,
    readonly exit: ExitCode = Exit.failed,
  ) {
    super(message)
  }
}

/** Bad usage or bad input, found before anything was written. */
export class BadInput extends Failure {
  constructor(message: string, next?: string) {
    super(message, next, Exit.usage)
  }
}

/** The cause and, where there is one, the next step. */
export function explain(error: unknown): string {
  if (error instanceof Failure && error.next) return `${error.message} ${error.next}`
  return error instanceof Error ? error.message : String(error)
}

/** Ends quoted text, which may come with or without its own full stop, as a sentence. */
export function sentence(text: string): string {
  const trimmed = text.trim()
  return /[.!?]$/.test(trimmed) ? trimmed : `${trimmed}.`
}

/** `ENOENT: no such file or directory, open 'x'` without the parts that only a programmer wants. */
export function systemReason(error: unknown): string {
  return String(error instanceof Error ? error.message : error).replace(/^\w+: |, \w+( '.*')?$/gs, '')
}
