import {MachinePools, Machines} from '../../../model/cluster-api.js'
import {type Secret, Secrets} from '../../../model/core.js'
import {fieldAt} from '../../../model/fields.js'
import {groupKind} from '../../../model/group-kind.js'
import {maskReports} from '../../../model/masking.js'
import {type AnyObject, isRecord, type KubeObject, keyText, type ObjectKey} from '../../../model/object.js'
import type {Index} from '../../../model/reader.js'
import {type Resource, slim} from '../../../model/resource.js'
import {Store} from '../../../watch/store.js'
import type {ObjectQuery} from '../../source.js'
import type {Dumped} from './documents.js'
import {Malformed, sanitized} from './sanitize.js'

/** The decoders of other kinds drop evidence. */
const DECODED = new Map([Secrets, Machines, MachinePools].map((kind) => [groupKind(kind), kind as Resource]))
/** Fields that a server requires of these kinds, so that code reads them without asking. */
const REQUIRED: Readonly<Record<string, string>> = {
  Event: 'involvedObject',
  VirtualMachine: 'spec',
  VirtualMachineInstance: 'spec',
}

/** As a server would store it. */
function withData({stringData, data, type = 'Opaque', ...secret}: AnyObject): AnyObject & Secret {
  const written = Object.entries(isRecord(stringData) ? stringData : {})
  const encoded = written.map(([key, text]) => [key, Buffer.from(String(text)).toString('base64')])
  return {...secret, type: String(type), data: {...(isRecord(data) && data), ...Object.fromEntries(encoded)}}
}

/** An Event of `events.k8s.io` is the same object under other names. */
function asCoreEvent({regarding, note, reportingController, ...event}: AnyObject): AnyObject {
  return {
    ...event,
    apiVersion: 'v1',
    involvedObject: regarding,
    message: note,
    reportingComponent: reportingController,
    source: event.deprecatedSource,
    count: event.deprecatedCount,
    firstTimestamp: event.deprecatedFirstTimestamp,
    lastTimestamp: event.deprecatedLastTimestamp,
  }
}

function decoded(dumped: Dumped, resource: Resource, key: ObjectKey, special?: Resource): KubeObject {
  let wire = sanitized(
    dumped.apiVersion.startsWith('events.k8s.io/') ? asCoreEvent(dumped) : dumped,
  ) as AnyObject
  if (wire.status !== undefined && !isRecord(wire.status)) throw new Malformed('status')
  const required = Object.hasOwn(REQUIRED, resource.kind) ? REQUIRED[resource.kind] : undefined
  if (required && !wire[required]) wire = {...wire, [required]: {}}
  if (wire.metadata.namespace !== key.namespace) wire = {...wire, metadata: {...wire.metadata, ...key}}
  const object = special?.decode?.(
    special === Secrets && (wire.data || wire.stringData) ? withData(wire) : wire,
  )
  return maskReports(object ? {apiVersion: wire.apiVersion, kind: wire.kind, ...object} : slim(wire))
}

/** Of an object that was dumped twice, the later state; of one state in two versions, the newer version. */
function isNewer(a: Dumped, b: Dumped): boolean {
  const lead = Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion)
  return lead ? lead > 0 : a.apiVersion > b.apiVersion
}

const byNamespace: Index<KubeObject> = {name: 'namespace', valuesOf: ({metadata}) => [metadata.namespace]}
const labelOf = (object: KubeObject, key: string): string | undefined => object.metadata.labels?.[key]
const fieldOf = (object: KubeObject, path: string): string =>
  String(fieldAt(object, ...path.split('.')) ?? '')

/** The objects of one kind in one cluster, made ready only when the kind is first read. */
export class Table {
  private readonly store = new Store<KubeObject>()
  private readonly indexes = new Map<string, Index<KubeObject>>()
  /** The namespaces that hold any, with `undefined` for a cluster-scoped kind. */
  readonly namespaces = new Set<string | undefined>()
  /** The objects that cannot be used, each with the field at fault. */
  readonly malformed = new Map<string, {readonly key: ObjectKey; readonly field: string}>()

  constructor(resource: Resource, objects: readonly Dumped[]) {
    const newest = new Map<string, {key: ObjectKey; object: Dumped}>()
    for (const object of objects) {
      const {name, namespace} = object.metadata
      const key = {namespace: resource.namespaced ? namespace || 'default' : undefined, name}
      const id = keyText(key)
      const other = newest.get(id)
      if (!other || isNewer(object, other.object)) newest.set(id, {key, object})
    }
    const special = DECODED.get(groupKind(resource))
    for (const [id, {key, object}] of newest) {
      this.namespaces.add(key.namespace)
      try {
        this.store.set(key, decoded(object, resource, key, special))
      } catch (error) {
        if (!(error instanceof Malformed)) throw error
        this.malformed.set(id, {key, field: error.message})
      }
    }
  }

  get(key: ObjectKey): KubeObject | undefined {
    return this.store.get(key)
  }

  select({namespace, labels = {}, fields = {}, where}: ObjectQuery): KubeObject[] {
    const terms = [
      ...Object.entries(labels).map(([key, value]) => ({key, value, of: labelOf})),
      ...Object.entries(fields).map(([key, value]) => ({key, value, of: fieldOf})),
    ]
    const lookups: (readonly [Index<KubeObject>, string])[] = where ? [where] : []
    for (const {key, value, of} of where ? [] : terms) {
      const name = `${of.name} ${key}`
      const index = this.indexes.get(name) ?? {name, valuesOf: (object) => [of(object, key)]}
      this.indexes.set(name, index)
      // A kind or a type is shared by most objects, and so narrows nothing down.
      if (value && !/(?:kind|type|namespace)$/.test(key)) lookups.push([index, value])
    }
    const [lookup] = namespace ? [...lookups, [byNamespace, namespace] as const] : lookups
    return (lookup ? this.store.find(...lookup) : this.store.all()).filter(
      (object) =>
        (!namespace || object.metadata.namespace === namespace) &&
        terms.every(({key, value, of}) => of(object, key) === value),
    )
  }
}
