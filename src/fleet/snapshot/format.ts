// The index of a snapshot. A change to what a stored index means takes a new version.
import type {ClusterRef} from '../../model/cluster-ref.js'
import {BadInput} from '../../model/failure.js'
import {isRecord, keyText, type ObjectKey} from '../../model/object.js'
import {qualifiedName, type Resource} from '../../model/resource.js'
import type {Known, Unknown} from '../../model/seen.js'
import {flag, listOf, mapOf, number, type Shape, shaped, text, time} from '../../model/shape.js'
import type {BootstrapVerdict} from '../../ssh/bootstrap-check.js'
import {logText} from '../logs.js'
import type {LogRef, ObjectQuery, ProbeVerdict} from '../source.js'

export const INDEX_FILE = 'index.json'
export const REPORT_FILE = 'report.txt'
export const INDEX_KIND = 'CapkSnapshot'
export const VERSION = 1

export type Failed = Omit<Unknown, 'is'>
export type Kind = Pick<Resource, 'group' | 'versions' | 'kind' | 'plural' | 'namespaced'>

export interface SavedCluster {
  readonly ref: ClusterRef
  readonly folder: string
  /** How many its folder holds. */
  readonly objects: number
  /** The reads that found nothing, and the lists that were read whole. The files answer all others. */
  readonly complete: readonly string[]
  /** By read. */
  readonly unread: Readonly<Record<string, Failed>>
  /** By the `namespace/name` of a KubevirtMachine or KubevirtCluster. */
  readonly namespaces?: Readonly<Record<string, string | Failed>>
  readonly probe?: ProbeVerdict
  /** By the `namespace/name` of a VM. */
  readonly guests?: Readonly<Record<string, BootstrapVerdict>>
}

export interface SnapshotIndex {
  readonly kind: typeof INDEX_KIND
  readonly version: number
  readonly takenAt: string
  readonly readAt: string
  readonly writtenBy: string
  /** What it was taken of. Without a namespace, of all. */
  readonly subject: {
    readonly kind?: string
    readonly namespace?: string
    readonly name?: string
    readonly selector?: string
  }
  /** For each kind, the fields whose values were hidden. */
  readonly masked: Readonly<Record<string, readonly string[]>>
  readonly notices: readonly string[]
  /** The kinds that were looked up, by `Kind.group`. */
  readonly kinds: Readonly<Record<string, Kind | Failed>>
  readonly clusters: readonly SavedCluster[]
}

export function getText(resource: Resource, key: ObjectKey): string {
  return `get ${qualifiedName(resource)} ${keyText(key)}`
}

export function readLogText(log: LogRef): string {
  return `get pods/log ${logText(log)}`
}

/** `list pods in vms with labels a=b`. */
export function listText(resource: Resource, {namespace, labels, fields, where}: ObjectQuery): string {
  const pairs = (title: string, map: Readonly<Record<string, string>> = {}): string => {
    const terms = Object.entries(map).map(([key, value]) => `${key}=${value}`)
    return terms.length > 0 ? ` with ${title} ${terms.sort().join(',')}` : ''
  }
  const place = namespace ? ` in ${namespace}` : ''
  const filter = where ? ` where ${where[0].name} is ${where[1]}` : ''
  return `list ${qualifiedName(resource)}${place}${pairs('labels', labels)}${pairs('fields', fields)}${filter}`
}

export function stored<T>(known: Known<T>): T | Failed {
  return known.is === 'present' ? known.value : {why: known.why, message: known.message}
}

const either =
  (...shapes: Shape[]): Shape =>
  (value) =>
    shapes.some((shape) => shape(value))
const word =
  (expected: string): Shape =>
  (value) =>
    value === expected
const FAILED = shaped({why: text, message: text})
const KEY = shaped({name: text}, {namespace: text})
const REF = either(
  shaped({role: word('management')}),
  shaped({role: word('infra'), secret: KEY}),
  shaped({role: word('workload'), cluster: KEY}),
)
const INDEX = shaped({
  version: number,
  takenAt: time,
  readAt: time,
  subject: shaped({}, {kind: text, namespace: text, name: text, selector: text}),
  notices: listOf(text),
  kinds: mapOf(
    either(FAILED, shaped({group: text, versions: listOf(text), kind: text, plural: text, namespaced: flag})),
  ),
  clusters: listOf(
    shaped(
      {ref: REF, folder: text, objects: number, complete: listOf(text), unread: mapOf(FAILED)},
      {
        namespaces: mapOf(either(text, FAILED)),
        probe: shaped({status: text, message: text}),
        guests: mapOf(either(shaped({is: word('finished')}), shaped({is: text, message: text}))),
      },
    ),
  ),
})

export function checkedIndex(value: unknown, path: string): SnapshotIndex {
  if (isRecord(value) && typeof value.version === 'number' && value.version > VERSION)
    throw new BadInput(
      `${path} is of snapshot format ${value.version}, and this plugin reads formats up to ${VERSION}.`,
      'Upgrade kubectl capk.',
    )
  if (INDEX(value)) return value as SnapshotIndex
  throw new BadInput(
    `${path}, the index of a snapshot, is damaged.`,
    'Ask for the snapshot again, or give --from its folders with their roles.',
  )
}
