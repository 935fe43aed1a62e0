import * as capk from '../model/capk.js'
import * as clusterApi from '../model/cluster-api.js'
import * as core from '../model/core.js'
import * as kubevirt from '../model/kubevirt.js'
import type {KubeObject} from '../model/object.js'
import {defineResource as define, qualifiedName, type Resource} from '../model/resource.js'

const MODEL: readonly unknown[] = [capk, clusterApi, core, kubevirt].flatMap(Object.values)

function isResource(value: unknown): value is Resource {
  return value instanceof Object && 'plural' in value
}

/**
 * Declares a kind. One that the built-in reconcilers know is given as they have it, since all share one
 * watch of it. That is also what keeps a Secret's values sealed.
 */
export function defineResource<T extends KubeObject = KubeObject>(
  group: string,
  version: string,
  kind: string,
  {plural = `${kind.toLowerCase()}s`, namespaced = true}: {plural?: string; namespaced?: boolean} = {},
): Resource<T> {
  const name = qualifiedName({group, plural})
  const known = MODEL.filter(isResource).find((resource) => qualifiedName(resource) === name)
  return (known as Resource<T> | undefined) ?? define(group, [version], kind, {plural, namespaced})
}
