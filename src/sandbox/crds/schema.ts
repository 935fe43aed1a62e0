import type {ConditionShape} from '../../model/conditions.js'
import type {CustomResourceDefinition} from '../../model/core.js'
import type {Labels} from '../../model/object.js'

export type Schema = Readonly<Record<string, unknown>>
export type Fields = Readonly<Record<string, Schema>>

export const text: Schema = {type: 'string'}
export const filledText: Schema = {type: 'string', minLength: 1}
export const integer: Schema = {type: 'integer'}
export const flag: Schema = {type: 'boolean'}
export const time: Schema = {type: 'string', format: 'date-time'}
export const anything: Schema = {type: 'object', 'x-kubernetes-preserve-unknown-fields': true}

export const oneOf = (...values: string[]): Schema => ({type: 'string', enum: values})
export const listOf = (items: Schema): Schema => ({type: 'array', items})
export const mapOf = (values: Schema): Schema => ({type: 'object', additionalProperties: values})
export const each = (schema: Schema, ...names: string[]): Fields =>
  Object.fromEntries(names.map((name) => [name, schema]))

/** The server prunes any other field. */
export function record(properties: Fields, ...required: string[]): Schema {
  return {type: 'object', properties, ...(required.length > 0 && {required})}
}

/** The server checks these fields and keeps any other. */
export function openRecord(properties: Fields, ...required: string[]): Schema {
  return {...record(properties, ...required), ...anything}
}

export const objectReference = record(
  each(text, 'apiVersion', 'kind', 'namespace', 'name', 'uid', 'resourceVersion', 'fieldPath'),
)

export const addresses = listOf(
  record(
    {type: oneOf('Hostname', 'InternalIP', 'ExternalIP', 'InternalDNS', 'ExternalDNS'), address: filledText},
    'type',
    'address',
  ),
)

export function conditions(shape: ConditionShape): Schema {
  const common = {type: filledText, reason: filledText, lastTransitionTime: time}
  const required = ['type', 'status', 'lastTransitionTime']
  if (shape === 'old')
    return listOf(record({...common, status: text, severity: text, message: filledText}, ...required))
  const fields = {
    ...common,
    status: oneOf('True', 'False', 'Unknown'),
    reason: {...filledText, pattern: '^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$'},
    message: text,
    observedGeneration: integer,
  }
  return {
    ...listOf(record(fields, ...required, 'reason', 'message')),
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': ['type'],
  }
}

interface Definition {
  readonly group: string
  readonly version: string
  readonly kind: string
  readonly shortNames?: readonly string[]
  readonly categories?: readonly string[]
  readonly labels?: Labels
  readonly spec?: Schema
  readonly status?: Schema
  /** Defaults to a status subresource, where there is a status. */
  readonly subresources?: object
  /** What `kubectl get` prints: JSON paths by title. */
  readonly columns?: Readonly<Record<string, string>>
}

export function define(definition: Definition): CustomResourceDefinition {
  const {group, kind, shortNames, categories, labels, spec = anything, status, columns = {}} = definition
  const plural = `${kind.toLowerCase()}s`
  const version = {
    name: definition.version,
    served: true,
    storage: true,
    schema: {openAPIV3Schema: record({spec, ...(status && {status})})},
    subresources: definition.subresources ?? (status && {status: {}}),
    additionalPrinterColumns: [
      ...Object.entries(columns).map(([name, jsonPath]) => ({name, jsonPath, type: 'string'})),
      {name: 'Age', jsonPath: '.metadata.creationTimestamp', type: 'date'},
    ],
  }
  const served = {
    group,
    scope: 'Namespaced',
    names: {kind, plural, shortNames, categories},
    versions: [version],
  }
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: {name: `${plural}.${group}`, labels},
    spec: served,
  }
}
