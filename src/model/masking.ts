import {differences, type FieldChange} from './field-diff.js'
import {isRecord} from './object.js'

/** Gives what stands in for a secret. */
export type Mask = (secret: string) => string

const HIDDEN = '***'
const MARKED = /\*\*\*#\d+#/g

/** Ends the name of a field, a variable or a flag whose value is a secret. */
const SECRET_NAME = [
  'pass(?:word|wd|phrase)',
  'token',
  'kubeconfig',
  'credentials',
  '(?:user|network)[-_]?data(?:base64)?',
  '(?:private|certificate|client|access|api)[-_]?key(?:[-_]?data)?',
  '(?:client|jwt|shared)[-_]?secret',
].join('|')
const SECRET_FIELD = new RegExp(`(?:${SECRET_NAME}|\\.key)$`, 'i')
const SECRET_VARIABLE = new RegExp(`(?:${SECRET_NAME}|secret|_key|_pass|_pwd|authorization)$`, 'i')
/** A flag whose value is the next argument. */
const SECRET_FLAG = new RegExp(`^--?[\\w.-]{0,32}(?:${SECRET_NAME})$`, 'i')
/** Annotations in which tools keep a copy of the whole object. */
const COPY_ANNOTATION = /last-applied|\/(?:original|applied)$/
/** What a bootstrap configuration puts into cloud-init user data word for word. */
const BOOTSTRAP_FIELDS = new Set([
  'preKubeadmCommands',
  'postKubeadmCommands',
  'bootCommands',
  'additionalConfig',
])
/** Text that is a key, user data, a kubeconfig, or a manifest with a Secret or user data in it. */
const SECRET_DOCUMENT =
  /PRIVATE KEY-----|#cloud-config|client-key-data|\bkind\\?"?: ?\\?["']?(?:Secret|Config)\b|\buserData(?:Base64)?\\?"?:/
/** A secret within other text, after what announces it: a URL's user, a flag or setting, or nothing for a JWT. */
const SECRET_WORD = new RegExp(
  [
    String.raw`(?<=://[^\s/:@]{0,64}:)[^\s/@]+(?=@)`,
    String.raw`(?<=--[\w-]{0,32}(?:${SECRET_NAME}) )[^\s-]\S*`,
    String.raw`(?<=(?:${SECRET_NAME})(?:=|":\s?))(?:"[^"\n]*"|\S+)`,
    String.raw`(?<=^[ \t-]{0,32}[\w.-]{0,32}(?:${SECRET_NAME})(?::| =) )\S.*`,
    String.raw`(?<=\bAuthorization: (?:Bearer|Basic) )[^\s"']+`,
    String.raw`(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+`,
  ].join('|'),
  'gim',
)
/** Spares most text the slower search above. */
const MAY_HOLD_SECRET_WORD = new RegExp(`@|eyJ|Authorization|${SECRET_NAME}`, 'i')

function mapFields(record: object, convert: (value: unknown, name: string) => unknown): object {
  let changed: Record<string, unknown> | undefined
  for (const [name, value] of Object.entries(record)) {
    const converted = convert(value, name)
    if (converted === value) continue
    changed ??= {...record}
    changed[name] = converted
  }
  return changed ?? record
}

function mapItems(
  items: readonly unknown[],
  convert: (item: unknown, at: number) => unknown,
): readonly unknown[] {
  const converted = items.map(convert)
  return converted.some((item, at) => item !== items[at]) ? converted : items
}

/** Keeps the shape and the names, and hides every value. */
function hideAll(value: unknown, mask: Mask): unknown {
  if (Array.isArray(value)) return mapItems(value, (item) => hideAll(item, mask))
  if (isRecord(value)) return mapFields(value, (field) => hideAll(field, mask))
  return value === null || value === undefined ? value : mask(String(value))
}

function holdsSecret(holder: Record<string, unknown>, name: string, parent: string): boolean {
  if (holder.kind === 'Secret' && (name === 'data' || name === 'stringData')) return true
  // Compressed manifests, key stores and the like cannot be searched.
  if (name === 'binaryData') return holder.kind === 'ConfigMap'
  const value = holder[name]
  if (BOOTSTRAP_FIELDS.has(name)) return !isRecord(value)
  if (typeof value === 'number') return /pass(?:word|wd|phrase)$/i.test(name)
  if (typeof value !== 'string' || value === '') return false
  if (name === 'value') return typeof holder.name === 'string' && SECRET_VARIABLE.test(holder.name)
  if (name === 'content') return parent === 'files'
  return SECRET_FIELD.test(name) || (parent === 'annotations' && COPY_ANNOTATION.test(name))
}

function isSecretArgument(previous: unknown, item: unknown): boolean {
  const isValue = typeof item === 'string' && !item.startsWith('--')
  return isValue && typeof previous === 'string' && SECRET_FLAG.test(previous)
}

function hideWithin(value: unknown, parent: string, mask: Mask): unknown {
  if (typeof value === 'string') {
    if (SECRET_DOCUMENT.test(value)) return mask(value)
    return MAY_HOLD_SECRET_WORD.test(value) ? value.replace(SECRET_WORD, (word) => mask(word)) : value
  }
  if (Array.isArray(value)) {
    return mapItems(value, (item, at) =>
      isSecretArgument(value[at - 1], item) ? hideAll(item, mask) : hideWithin(item, parent, mask),
    )
  }
  if (!isRecord(value)) return value
  return mapFields(value, (field, name) => {
    if (parent === 'metadata' && (name === 'managedFields' || name === 'labels')) return field
    if (holdsSecret(value, name, parent)) return hideAll(field, mask)
    // Any annotation of a Secret may hold a copy of its data.
    if (value.kind === 'Secret' && name === 'metadata' && isRecord(field))
      return mapFields(field, (part, key) => (key === 'annotations' ? hideAll(part, mask) : part))
    return hideWithin(field, name, mask)
  })
}

/** An object of any kind, fit to be shown. It must say its `kind`. Parts without a secret are shared, not copied. */
export function maskSecrets<T extends object>(object: T, mask: Mask = () => HIDDEN): T {
  return hideWithin(object, '', mask) as T
}

/** The changes between two versions of an object, fit to be shown. A secret goes from `***` to `*** (changed)`. */
export function maskedChanges(before: object | undefined, after: object | undefined): FieldChange[] {
  const numbers = new Map<string, number>()
  const mask: Mask = (secret) => {
    if (!numbers.has(secret)) numbers.set(secret, numbers.size)
    return `${HIDDEN}#${numbers.get(secret)}#`
  }
  const unmarked = (value: unknown, text: string): unknown =>
    JSON.parse(JSON.stringify(value).replace(MARKED, text))
  return differences(before && maskSecrets(before, mask), after && maskSecrets(after, mask)).map(
    ({path, from, to}) => {
      const [old, current] = [unmarked(from, HIDDEN), unmarked(to, HIDDEN)]
      const looksSame = JSON.stringify(old) === JSON.stringify(current)
      return {
        path: path.replace(MARKED, HIDDEN),
        from: old,
        to: looksSame ? unmarked(to, `${HIDDEN} (changed)`) : current,
      }
    },
  )
}
