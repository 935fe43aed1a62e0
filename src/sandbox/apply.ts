import type {Client} from '../kube/client.js'
import type {Catalog} from '../kube/discovery.js'
import type {CustomResourceDefinition} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {type AnyObject, type KubeObject, keyOf} from '../model/object.js'
import {apiVersionOf, qualifiedName, type Resource} from '../model/resource.js'
import {allFinished, until} from './until.js'

/** The kind that an object, or a reference to one, names. Its objects are read whole. */
export async function resourceOf(
  client: Client,
  {apiVersion, kind}: Pick<KubeObject, 'apiVersion' | 'kind'>,
): Promise<Resource<AnyObject>> {
  const find = ({resources}: Catalog) =>
    resources.find(
      (served) => served.kind === kind && apiVersionOf(served.group, served.versions[0]) === apiVersion,
    )
  const {discovery} = client.schemas
  const resource = find(await discovery.catalog()) ?? find(await discovery.refresh())
  if (resource) return resource
  throw new Failure(`${kind} of ${apiVersion} is not served by ${client.server.options.name}.`)
}

/** Server-side apply that takes every field it names. An empty YAML value names none, as on creation. */
export async function apply(client: Client, object: KubeObject): Promise<AnyObject> {
  return client.callForObject(await resourceOf(client, object), {
    verb: 'patch',
    method: 'PATCH',
    key: {...keyOf(object), namespace: object.metadata.namespace ?? 'default'},
    query: {fieldManager: 'sandbox', force: true},
    headers: {'content-type': 'application/apply-patch+yaml'},
    body: JSON.stringify(object, (_, value) => value ?? undefined),
  })
}

export function namespace(name: string): AnyObject {
  return {apiVersion: 'v1', kind: 'Namespace', metadata: {name}}
}

/** Resolves once discovery lists every kind at its storage version. */
export async function installCrds(
  client: Client,
  definitions: readonly CustomResourceDefinition[],
  signal?: AbortSignal,
): Promise<void> {
  await allFinished(definitions.map((definition) => apply(client, definition)))
  const wanted = definitions.map(
    ({metadata, spec}) => `${metadata.name}/${spec.versions.find(({storage}) => storage)?.name}`,
  )
  const areServed = async (): Promise<boolean> => {
    const {resources} = await client.schemas.discovery.refresh()
    const served = new Set(resources.map((resource) => `${qualifiedName(resource)}/${resource.versions[0]}`))
    return wanted.every((name) => served.has(name))
  }
  await until('the CRDs to be served', areServed, signal)
}
