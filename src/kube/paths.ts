import {BadInput} from '../model/failure.js'
import type {ObjectKey} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {apiPath} from './discovery.js'

/** Keeps a name within its own part of a URL, under the same rule as the API server. */
export function segment(name: string): string {
  if (name === '' || name === '.' || name === '..' || /[/%]|\p{Surrogate}/u.test(name)) {
    throw new BadInput(`"${name}" cannot name a Kubernetes object or namespace.`, 'Correct the name.')
  }
  return encodeURIComponent(name)
}

export function resourcePath(
  resource: Pick<Resource, 'group' | 'plural' | 'namespaced'>,
  version: string,
  {namespace, name}: Partial<ObjectKey>,
  subresource?: string,
): string {
  const parts = [
    ...(resource.namespaced && namespace ? ['namespaces', namespace] : []),
    resource.plural,
    ...(name === undefined ? [] : [name]),
    ...(subresource?.split('/') ?? []),
  ]
  return [apiPath(resource.group, version), ...parts.map(segment)].join('/')
}

/** The `Accept` header that asks for metadata alone. */
export function metadataOnly(kind: 'PartialObjectMetadata' | 'PartialObjectMetadataList'): string {
  return `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`
}

/** Keeps a value from adding terms to a field selector. */
const escaped = (value: string): string => value.replace(/[\\,=]/g, '\\$&')

export function fieldEquals(field: string, value: string): string {
  return `${field}=${escaped(value)}`
}

export function fieldDiffers(field: string, value: string): string {
  return `${field}!=${escaped(value)}`
}
