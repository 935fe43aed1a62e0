import {refusalText} from '../../../apply/refusals.js'
import {ApiError} from '../../../kube/errors.js'
import {type FieldPath, textAt} from '../../../model/fields.js'
import type {AnyObject} from '../../../model/object.js'
import type {Objection} from '../../manifests.js'

const WEBHOOK = /failed calling webhook|conversion webhook for/
/** An apply's schema errors come with the status 500. */
const UNTYPED = /^failed to create typed patch object \(.*?\): (?:errors:\s*)?/
/** These are about who asks, or when, and say nothing of the object. */
const NOT_ABOUT_IT = /is forbidden: (?:User "|status unknown for quota)|does not support dry run/
const FIELD = /(?<![\w/-])(?:spec|metadata|data)(?:\.[\w-]+|\[[^\]\s]*\])+/

/** From `spec.volumes[0].name` or `spec.volumes[name="root"].name`, as servers write it. */
function pathIn(text: string, object: AnyObject): FieldPath {
  const path: (string | number)[] = []
  let holder: unknown = object
  for (const [whole, inner = whole] of (FIELD.exec(text)?.[0] ?? '').matchAll(/\[([^\]]*)\]|[\w-]+/g)) {
    const keys = [...inner.matchAll(/(\w+)="([^"]*)"/g)]
    const isMeant = (item: unknown): boolean => keys.every(([, key = '', is]) => textAt(item, key) === is)
    const step = !Array.isArray(holder) ? inner : keys.length > 0 ? holder.findIndex(isMeant) : Number(inner)
    path.push(step)
    holder = Reflect.get(Object(holder), step)
  }
  return path
}

/** Each thing that a refusal holds against an object. Nothing, where it is not about the object. */
export function objectionsIn(error: ApiError, object: AnyObject): Objection[] | undefined {
  const {message = '', details} = error.status
  const wordsOf = (text: string): string =>
    refusalText(new ApiError(error.code, {message: text}, {doing: '', cluster: ''}), object)
  const invalid = (text: string): Objection => ({
    is: 'invalid',
    words: wordsOf(text),
    path: pathIn(text, object),
  })
  if (WEBHOOK.test(message)) return [{is: 'webhook', words: wordsOf(message), path: []}]
  if (UNTYPED.test(message))
    return message
      .replace(UNTYPED, '')
      .split(/\n\s*(?=\.)/)
      .map((line) => invalid(line.replace(/^\./, '')))
  if (!['invalid', 'forbidden'].includes(error.kind) || NOT_ABOUT_IT.test(message)) return undefined
  // The cause without a field says only that other rules were skipped.
  const causes = details?.causes?.filter(({field}) => field && field !== '<nil>') ?? []
  return causes.length > 0
    ? causes.map(({field, message: cause}) => invalid(`${field}: ${cause}`))
    : [invalid(message)]
}
