import {maskText} from '../model/secret-text.js'
import {someOf} from '../model/text.js'
import type {Status} from './errors.js'

export const IMMUTABLE = /immutable|cannot change|may not (?:be )?change|updates to .{1,200} are forbidden/i
/** Go's diffs put a no-break space after the sign, at random. */
const CHANGED_LINE = /^[-+][ \t\u00a0]/m
const CHANGED_FIELD = /^[-+][ \t\u00a0]+"?([\w.-]{1,64})"?: /gm
/** An apply dumps a value of the wrong type, over all of its lines, up to the next error. */
const MISTYPED_VALUE = /, got &.*?(?:\}(?=\n {2}\.\S+: )|$)/gs

/** A diff of the old object and the new gives way to the names of the fields that differ. */
function withoutDiff(message: string): string {
  if (!message.includes('\n') || !CHANGED_LINE.test(message)) return message
  const fields = new Set([...message.matchAll(CHANGED_FIELD)].map(([, field = '']) => field))
  const [reason = ''] = message.split('\n', 1)
  return fields.size > 0 ? `${reason} (changed: ${someOf([...fields], 5)})` : reason
}

/** A refusal quotes values without the names that would tell a secret, and they need not be ours. */
function maskRefusal(refusal: string): string {
  const message = refusal.replace(MISTYPED_VALUE, '')
  const told = IMMUTABLE.test(message)
    ? withoutDiff(message).replace(
        /(?<=Invalid value: )"(?!(?:string|object|array)")(?:[^"\\]|\\.)*"/g,
        '"***"',
      )
    : message
  const dump = told.search(/Invalid value: [\w.*&]{0,200}[[{]/)
  const end = Math.max(told.lastIndexOf('}: '), told.lastIndexOf(']: '))
  return maskText(dump >= 0 && end > dump ? told.slice(0, dump) + told.slice(end + '}: '.length) : told)
}

/** Enough to correct a manifest by. Each is searched for in the message. */
const MOST_CAUSES_KEPT_APART = 20

/** A server's refusal, fit to be shown and to be copied into a condition. */
export function maskStatus(status: Status): Status {
  let {message} = status
  const causes = status.details?.causes?.map((cause, at) => {
    if (!cause.message) return cause
    const masked = maskRefusal(cause.message)
    // The message lists the causes, and masking it as one text would take those after a diff with it.
    if (at < MOST_CAUSES_KEPT_APART) message = message?.replace(cause.message, () => masked)
    return {...cause, message: masked}
  })
  return {
    ...status,
    ...(message && {message: maskRefusal(message)}),
    ...(causes && {details: {...status.details, causes}}),
  }
}
