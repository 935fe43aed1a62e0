import {ApiError, isApiError} from '../kube/errors.js'
import {IMMUTABLE} from '../kube/masked-status.js'
import {type Failure, sentence} from '../model/failure.js'
import {fieldAt, recordsIn, textsIn} from '../model/fields.js'
import {CRD, groupKindOf} from '../model/group-kind.js'
import {maskSecrets} from '../model/masking.js'
import {type AnyObject, isDeleting} from '../model/object.js'
import {someOf} from '../model/text.js'
import {boundRole} from './rules.js'

const LONGEST_MESSAGE = 600
const SHORTEST_SECRET = 4
const RECREATE = 'That cannot change in place: delete the object first, or keep the old value.'

export interface Conflict {
  readonly manager: string
  readonly field: string
}

export function conflictsIn(error: unknown): Conflict[] {
  if (!isApiError(error, 'conflict')) return []
  return (error.status.details?.causes ?? [])
    .filter(({reason}) => reason === 'FieldManagerConflict')
    .map(({message = '', field = ''}) => ({
      manager: /"(.*?)"(?: |$)/.exec(message)?.[1] ?? message,
      field: field.replace(/^\./, ''),
    }))
}

/** `data.a, data.b (owned by helm); spec.replicas (owned by hpa)`. */
export function conflictText(conflicts: readonly Conflict[]): string {
  return [...new Set(conflicts.map(({manager}) => manager))]
    .map((owner) => {
      const fields = conflicts.filter(({manager}) => manager === owner).map(({field}) => field)
      return `${someOf(fields, 5)} (owned by ${owner})`
    })
    .join('; ')
}

export function isImmutable(error: unknown): boolean {
  return isApiError(error, 'invalid') && IMMUTABLE.test(error.message)
}

/** Servers and webhooks quote what they refuse, and what they hold in its place. */
function withoutSecrets(message: string, objects: readonly AnyObject[]): string {
  const secrets: string[] = []
  const collect = (secret: string): string => {
    secrets.push(secret, Buffer.from(secret, 'base64').toString())
    return secret
  }
  for (const object of objects)
    maskSecrets({...object, metadata: {...object.metadata, annotations: undefined}}, collect)
  return secrets
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)])
    .filter((secret) => secret.length >= SHORTEST_SECRET)
    .sort((a, b) => b.length - a.length)
    .reduce((text, secret) => text.replaceAll(secret, '***'), message)
}

/** The server's reason, without the object's name, its secrets, or a dump of a whole structure. */
export function refusalText(error: Failure, object: AnyObject, live?: AnyObject): string {
  const {message = error.message, details} = error instanceof ApiError ? error.status : {}
  const causes = (isApiError(error, 'invalid') ? (details?.causes ?? []) : []).map(({field, message}) =>
    [field, message].filter(Boolean).join(': '),
  )
  const reason =
    causes.join('; ') ||
    message
      .replace(/^.*? is forbidden: /, 'Forbidden: ')
      .replace(/^failed to create typed patch object \(.*?\): /, '')
  const safe = withoutSecrets(reason, live ? [object, live] : [object]).replace(/\s+/g, ' ')
  const brief = sentence(safe.length > LONGEST_MESSAGE ? `${safe.slice(0, LONGEST_MESSAGE)}…` : safe)
  return isImmutable(error) ? `${brief} ${RECREATE}` : brief
}

/** What the live object alone shows to be impossible, whether or not a dry run can be made. */
export function evidentObstacle(wanted: AnyObject, live: AnyObject): string | undefined {
  if (isDeleting(live)) return 'It is being deleted. Apply again once it is gone.'
  if (boundRole(wanted) && boundRole(wanted)?.identity !== boundRole(live)?.identity)
    return `roleRef is immutable. ${RECREATE}`
  if (groupKindOf(wanted) !== CRD) return undefined
  const versions = recordsIn(fieldAt(wanted, 'spec', 'versions')).map(({name}) => name)
  const dropped = textsIn(fieldAt(live, 'status', 'storedVersions')).filter(
    (version) => !versions.includes(version),
  )
  if (dropped.length === 0) return undefined
  return `Objects of ${live.metadata.name} may be stored as ${dropped.join(', ')}, which this release drops. Migrate them, then remove that version from the CRD's status.storedVersions.`
}
