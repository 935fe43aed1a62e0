import {fieldAt, recordsIn} from '../model/fields.js'
import {CRD, groupKindOf} from '../model/group-kind.js'
import {sameJson} from '../model/merge-patch.js'
import {type AnyObject, isRecord} from '../model/object.js'

/** A schema without the properties that the other has too, word for word. */
function withoutShared(schema: unknown, other: unknown, holdsProperties = false): unknown {
  if (!isRecord(schema) || !isRecord(other)) return schema
  return Object.fromEntries(
    Object.entries(schema).flatMap(([name, value]) => {
      const counterpart = fieldAt(other, name)
      if (holdsProperties && isRecord(value) && sameJson(value, counterpart)) return []
      return [[name, withoutShared(value, counterpart, !holdsProperties && name === 'properties')]]
    }),
  )
}

/**
 * A CRD without the parts of its schemas that another edition shares. Those hold no change, and to mask and
 * compare them takes longer than to parse them.
 */
export function withoutSharedSchemas(definition?: AnyObject, other?: AnyObject): AnyObject | undefined {
  if (!definition || groupKindOf(definition) !== CRD) return definition
  const [own, others] = [definition, other].map((each) => recordsIn(fieldAt(each, 'spec', 'versions')))
  const versions = own?.map((version) =>
    withoutShared(
      version,
      others?.find(({name}) => name === version.name),
    ),
  )
  return {...definition, spec: {...(definition.spec ?? {}), versions}}
}
