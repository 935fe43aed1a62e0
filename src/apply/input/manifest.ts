import {sameJson} from '../../model/merge-patch.js'
import {type AnyObject, groupOf, isRecord, keyText} from '../../model/object.js'
import type {Document} from './documents.js'
import {type Faults, type Origin, originText} from './faults.js'

export const PROVIDER_LABEL = 'cluster.x-k8s.io/provider'

export interface Manifest extends Pick<Document, 'lineOf'> {
  readonly object: AnyObject & {readonly apiVersion: string; readonly kind: string}
  readonly origin: Origin
}

/** What an exported object brings along, and only a server may set. */
const SERVER_METADATA = new Set(
  'uid resourceVersion generation creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields selfLink'.split(
    ' ',
  ),
)
const API_VERSION = /^(?:[a-z0-9][a-z0-9.-]*\/)?[a-z0-9][a-z0-9-]*$/
const KIND = /^[A-Za-z][A-Za-z0-9-]*$/
const NAMESPACE = /^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/
const UNFIT_NAME = /^\.\.?$|[/%]|\p{Surrogate}/u

const isMissing = (value: unknown): boolean => value === undefined || value === null || value === ''

function* textFaults(field: string, value: unknown, isFit: (text: string) => boolean): Generator<string> {
  if (isMissing(value)) yield `${field} is missing`
  else if (typeof value !== 'string') yield `${field} must be text; put it in quotes`
  else if (isFit(value)) return
  else if (value.includes('${'))
    yield `${field} holds a variable; fill it in with --var, --var-file or --var-env`
  else yield `${field} is not valid`
}

/** The server would say this too, but only once the object's namespace exists, and with the value in its message. */
function* mapFaults(field: string, map: unknown, isBase64 = false): Generator<string> {
  if (map === undefined || map === null) return
  if (!isRecord(map)) {
    yield `${field} must be a map`
    return
  }
  for (const [key, value] of Object.entries(map)) {
    if (value !== null && typeof value !== 'string')
      yield `the value of ${key} in ${field} must be text; put it in quotes`
    else if (isBase64 && value && !isValidBase64(value)) yield `the value of ${key} in ${field} is not base64`
  }
}

function isValidBase64(text: string): boolean {
  const joined = text.replace(/[\r\n]/g, '')
  return joined.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(joined)
}

function* objectFaults(object: Record<string, unknown>): Generator<string> {
  const {apiVersion, kind} = object
  const metadata = isRecord(object.metadata) ? object.metadata : {}
  yield* textFaults('apiVersion', apiVersion, (text) => API_VERSION.test(text))
  yield* textFaults('kind', kind, (text) => KIND.test(text))
  if (isMissing(metadata.name) && metadata.generateName)
    yield 'metadata.name is missing; generateName cannot be applied'
  else yield* textFaults('metadata.name', metadata.name, (text) => !UNFIT_NAME.test(text))
  if (!isMissing(metadata.namespace))
    yield* textFaults('metadata.namespace', metadata.namespace, (text) => NAMESPACE.test(text))
  yield* mapFaults('metadata.labels', metadata.labels)
  yield* mapFaults('metadata.annotations', metadata.annotations)
  if (!isListOfMaps(metadata.ownerReferences ?? [])) yield 'metadata.ownerReferences must be a list of maps'
  if (apiVersion !== 'v1' || (kind !== 'Secret' && kind !== 'ConfigMap')) return
  yield* mapFaults('data', object.data, kind === 'Secret')
  yield* mapFaults('stringData', object.stringData)
  yield* mapFaults('binaryData', object.binaryData, true)
}

function isListOfMaps(value: unknown): boolean {
  return Array.isArray(value) && value.every(isRecord)
}

/** The document as an object that can be applied, or its faults. */
export function toManifest({value, origin, lineOf}: Document, faults: Faults): Manifest | undefined {
  if (!isRecord(value)) {
    const found = Array.isArray(value) ? 'a list; wrap it in an object of kind List' : 'a single value'
    faults.add(origin, `expected a Kubernetes object, but this is ${found}`)
    return undefined
  }
  const causes = [...objectFaults(value)]
  for (const cause of causes) faults.add(origin, cause)
  if (causes.length > 0) return undefined
  const metadata = Object.entries(value.metadata ?? {}).filter(
    ([field, content]) => !SERVER_METADATA.has(field) && !isMissing(content),
  )
  return {
    object: {...value, metadata: Object.fromEntries(metadata)} as unknown as Manifest['object'],
    origin,
    lineOf,
  }
}

/** `Deployment capk-system/manager`. */
export function objectText({kind, metadata}: Pick<AnyObject, 'kind' | 'metadata'>): string {
  return `${kind} ${keyText(metadata)}`
}

/** The same for one object in every version of its API. */
export function identityOf(object: Pick<AnyObject, 'apiVersion' | 'kind' | 'metadata'>): string {
  return `${groupOf(object.apiVersion ?? '')} ${objectText(object)}`
}

/** An object without what does not tell two copies apart. Providers that share a Namespace each put their name on it. */
function contentOf({metadata: {namespace: _, ...metadata}, ...rest}: Manifest['object']): object {
  const labels = {...metadata.labels, ...(rest.kind === 'Namespace' && {[PROVIDER_LABEL]: undefined})}
  return {...rest, metadata: {...metadata, labels}}
}

/** Identical copies count once. Copies that differ are a fault, since one would be lost. */
export function withoutDuplicates<T extends Manifest>(
  manifests: readonly T[],
  namespace: string,
  faults: Faults,
): T[] {
  const firsts = new Map<string, T>()
  for (const manifest of manifests) {
    const {object, origin} = manifest
    const identity = identityOf({...object, metadata: {namespace, ...object.metadata}})
    const first = firsts.get(identity)
    if (!first) firsts.set(identity, manifest)
    else if (!sameJson(contentOf(first.object), contentOf(object)))
      faults.add(
        origin,
        `${objectText(object)} is a duplicate of the one at ${originText(first.origin)}, and differs from it`,
      )
  }
  return [...firsts.values()]
}
