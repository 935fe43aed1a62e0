import {differences, type FieldChange} from './field-diff.js'
import {isRecord} from './object.js'
import {
  BOOTSTRAP_API,
  BOOTSTRAP_FIELDS,
  COPY_ANNOTATION,
  isHarmless,
  isSecretVariable,
  PASSWORD_FIELD,
  REPORT_FIELD,
  SECRET_FIELD,
  SECRET_FLAG,
} from './secret-fields.js'
import {HIDDEN, hide, type Mask, maskMessage, maskText, maskValue} from './secret-text.js'

export {type Mask, maskText}

const MARKED = /\*\*\*#\d+#/g
const VARIABLE_LISTS = ['variables', 'overrides']

function mapFields(record: object, convert: (value: unknown, name: string) => unknown): object {
  let changed: Record<string, unknown> | undefined
  // Every object that is read passes here, and `Object.entries` would cost several times as much.
  for (const name in record) {
    const value = (record as Record<string, unknown>)[name]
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

/** Where a value stands in its object. The items of a list stand where the list does. */
interface Place {
  readonly name: string
  readonly parent: string
  /** Within what becomes user data, where only text that is known to be harmless is shown. */
  readonly isBootstrap: boolean
  /** Within a variable's value, whose fields people name as freely as the variable. */
  readonly isVariable?: boolean
}

/** A variable, a flag or a JSON patch says itself which field its value is for, and a schema which one it describes. */
function placeOf(holder: Record<string, unknown>, field: string, outer: Place): Place {
  const apiVersion = isRecord(holder.selector) ? holder.selector.apiVersion : holder.apiVersion
  const isBootstrap =
    field !== 'metadata' &&
    (outer.isBootstrap || (typeof apiVersion === 'string' && BOOTSTRAP_API.test(apiVersion)))
  if ((field === 'value' || field === 'valueFrom') && holder.op && typeof holder.path === 'string') {
    const steps = holder.path.split('/').filter((step) => !/^(?:\d*|-)$/.test(step))
    const name = steps.at(-1) ?? field
    return {name, parent: steps.at(-2) ?? '', isBootstrap: isBootstrap || steps.includes('files')}
  }
  const isVariable = outer.isVariable || (field === 'value' && VARIABLE_LISTS.includes(outer.name))
  if (['value', 'schema', 'definitions'].includes(field) && typeof holder.name === 'string')
    return {name: holder.name, parent: outer.name, isBootstrap, isVariable}
  // A ClusterClass's status repeats each variable's schema, with where it is `from`.
  const isSchema = field === 'openAPIV3Schema' || (field === 'schema' && 'from' in holder)
  if (isSchema || (field === 'template' && typeof holder.template === 'string'))
    return {...outer, isBootstrap}
  return {name: field, parent: outer.name, isBootstrap, isVariable}
}

function holdsSecret(
  holder: Record<string, unknown>,
  field: string,
  {name, parent, isVariable}: Place,
): boolean {
  if (holder.kind === 'Secret' && (field === 'data' || field === 'stringData')) return true
  // Compressed manifests, key stores and the like cannot be searched.
  if (field === 'binaryData') return holder.kind === 'ConfigMap'
  const value = holder[field]
  if (value === '' || typeof value === 'boolean') return false
  if ((field === 'value' || isVariable) && isSecretVariable(name)) return true
  if (field === 'default' || field === 'example') return isSecretVariable(parent)
  if (isRecord(value)) return false
  if (BOOTSTRAP_FIELDS.has(name)) return true
  if (typeof value === 'number') return PASSWORD_FIELD.test(name)
  if (Array.isArray(value)) return SECRET_FIELD.test(name) && !value.some(isRecord)
  if (name === 'content') return parent === 'files' || 'path' in holder
  return SECRET_FIELD.test(name) || (parent === 'annotations' && COPY_ANNOTATION.test(name))
}

function isSecretArgument(previous: unknown, item: unknown): boolean {
  const isValue = typeof item === 'string' && !item.startsWith('--')
  return isValue && typeof previous === 'string' && SECRET_FLAG.test(previous)
}

function hideText(text: string, {name, parent, isBootstrap}: Place, mask: Mask): string {
  const isReport = REPORT_FIELD.test(name) && (!isBootstrap || parent === 'conditions' || parent === 'status')
  if (isReport) return maskMessage(text, mask)
  return isBootstrap && text !== '' && !isHarmless(name, parent) ? mask(text) : maskValue(text, mask)
}

function hideWithin(value: unknown, place: Place, mask: Mask): unknown {
  if (typeof value === 'string') return hideText(value, place, mask)
  if (Array.isArray(value)) {
    return mapItems(value, (item, at) =>
      isSecretArgument(value[at - 1], item) ? hideAll(item, mask) : hideWithin(item, place, mask),
    )
  }
  if (!isRecord(value)) return value
  return mapFields(value, (field, name) => {
    if (place.name === 'metadata' && (name === 'managedFields' || name === 'labels')) return field
    const within = placeOf(value, name, place)
    if (holdsSecret(value, name, within)) return hideAll(field, mask)
    // Any annotation of a Secret may hold a copy of its data.
    if (value.kind === 'Secret' && name === 'metadata' && isRecord(field))
      return mapFields(field, (part, key) => (key === 'annotations' ? hideAll(part, mask) : part))
    return hideWithin(field, within, mask)
  })
}

/**
 * An object of any kind, fit to be shown. It must say its `apiVersion` and `kind`. Parts without a secret are
 * shared, not copied.
 */
export function maskSecrets<T extends object>(object: T, mask: Mask = hide): T {
  return hideWithin(object, {name: '', parent: '', isBootstrap: false}, mask) as T
}

function hideInReports(value: unknown, name: string): unknown {
  if (typeof value === 'string') return REPORT_FIELD.test(name) ? maskText(value) : value
  if (Array.isArray(value)) return mapItems(value, (item) => hideInReports(item, name))
  return isRecord(value) ? mapFields(value, hideInReports) : value
}

/**
 * Masks what controllers report in free text: the messages in a status, and an Event's own. An object without
 * a secret is given back as it is. The result is for reading only: a list of conditions is patched whole, so a
 * write that is made from it would put the mask over somebody else's text.
 */
export function maskReports<T extends object>(object: T): T {
  return mapFields(object, (field, name) =>
    name === 'status' || typeof field === 'string' ? hideInReports(field, name) : field,
  ) as T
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
