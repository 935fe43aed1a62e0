import {keyText, type ObjectKey} from '../model/object.js'
import {qualifiedName, type Resource} from '../model/resource.js'
import type {ApiRequest} from './api-server.js'
import {resourcePath} from './paths.js'

/** What a patch took its shape from. If the CRD has moved on since, the patch fails as a conflict. */
export interface Basis {
  readonly apiVersion?: string
  readonly statusFields?: ReadonlySet<string>
}

/** A request about a kind. `verb` is RBAC's, so that a refusal names the missing right. */
export interface Call extends Omit<ApiRequest, 'path' | 'doing' | 'subject'> {
  readonly verb: string
  readonly key: Partial<ObjectKey>
  readonly subresource?: string
  readonly basis?: Basis
}

export function describeCall(resource: Resource, {verb, key: {namespace, name}, subresource}: Call): string {
  const what = `${verb} ${qualifiedName(resource)}${subresource ? `/${subresource}` : ''}`
  const within = resource.namespaced ? namespace : undefined
  if (name !== undefined) return `${what} ${keyText({namespace: within, name})}`
  return within ? `${what} in namespace ${within}` : what
}

export function requestFor(resource: Resource, version: string, call: Call): ApiRequest {
  const {key, subresource} = call
  const path = resourcePath(resource, version, key, subresource)
  return {...call, path, doing: describeCall(resource, call), subject: {resource, key}}
}
