import {posix} from 'node:path'
import type {ClusterRole} from '../../../model/cluster-ref.js'
import {textAt} from '../../../model/fields.js'
import {parseJson} from '../../../model/json.js'
import {isRecord} from '../../../model/object.js'
import {decodeText} from '../../../model/text.js'
import {checkedIndex, INDEX_KIND, type SnapshotIndex} from '../../snapshot/format.js'
import {type Contents, contentsOf, type Dumped, mayHoldObjects, parseFile} from './documents.js'
import {bundleOf, failedKindOf, holdsNoObjects, holdsTime, jsonTwinOf, logAt, subjectOf} from './layout.js'
import type {Budget} from './limits.js'
import type {LogTails} from './log-tails.js'
import {newestTimeOf, statedTimes} from './times.js'
import {walk} from './walk.js'

/** Stands for every kind, or every namespace. */
export const ANY = '*'

/** A kind under any of its names, in a namespace or, without one, in the whole cluster. */
export interface Scope {
  readonly kind: string
  readonly namespace?: string
}

export interface DumpFile {
  readonly path: string
  readonly objects: readonly Dumped[]
  /** What the file shows to have been asked for, so that what it lacks did not exist. */
  readonly asked: Scope[]
  /** What it should have held, and does not. */
  readonly lost: readonly Scope[]
  readonly fault?: string
  /** Of its objects' timestamps, or 0. */
  readonly newest: number
}

/** What one `--from` gave. */
export interface Dump {
  readonly path: string
  readonly role: ClusterRole
  readonly files: readonly DumpFile[]
  /** When its tool says that it ran. */
  readonly times: readonly number[]
  readonly snapshots: readonly {readonly folder: string; readonly index: SnapshotIndex}[]
}

const INDEX_START = new RegExp(`^.{0,3}\\{\\s*"kind":\\s*"${INDEX_KIND}"`)
const isIndex = (bytes: Buffer): boolean => INDEX_START.test(bytes.toString('latin1', 0, 100))

/** Leaves out at once the bulk that no diagnosis reads. */
function lightened(object: Dumped): Dumped {
  const {apiVersion, kind, metadata: whole} = object
  if (!whole.managedFields && kind !== 'ConfigMap' && kind !== 'CustomResourceDefinition') return object
  const {managedFields: _, ...metadata} = whole
  if (kind === 'ConfigMap') return {apiVersion, kind, metadata}
  if (kind !== 'CustomResourceDefinition' || !isRecord(object.spec)) return {...object, metadata}
  return {apiVersion, kind, metadata: {name: metadata.name}, spec: {...object.spec, versions: []}}
}

export function fileOf(path: string, {objects, listed, fault, lost}: Contents): DumpFile {
  const subject = subjectOf(path)
  const {namespace} = subject ?? {}
  const named = subject?.kind ? [subject.kind] : []
  // An empty list does not say which namespace it is of, so only its path can. Nodes are in none.
  const asked = subject?.isList ? [...named, ...listed] : listed.filter((kind) => kind === 'Node')
  const whole = subject ? [] : objects.filter(({kind}) => listed.includes(kind))
  const places = new Map(whole.map(({kind, metadata}) => [`${kind} ${metadata.namespace}`, {kind, metadata}]))
  return {
    path,
    objects: objects.map(lightened),
    asked: fault
      ? []
      : [
          ...asked.map((kind) => ({kind, namespace})),
          ...Array.from(places.values(), ({kind, metadata}) => ({kind, namespace: metadata.namespace})),
        ],
    lost: fault ? (subject ? named : [...lost]).map((kind) => ({kind, namespace: namespace ?? ANY})) : [],
    fault,
    newest: objects.reduce((newest, object) => Math.max(newest, newestTimeOf(object)), 0),
  }
}

export const brokenFile = (path: string, fault: string, kinds: readonly string[] = []): DumpFile =>
  fileOf(path, {...contentsOf([]), fault, lost: new Set(kinds)})

/** A support bundle's note of what it could not read: a list of errors, or a map of them by namespace or by CRD. */
function failuresOf(path: string, kind: string, bytes: Buffer): DumpFile[] {
  const errors = parseJson(bytes.toString())
  if (typeof errors !== 'object' || errors === null || Object.keys(errors).length === 0) return []
  const keys = Array.isArray(errors) ? [ANY] : Object.keys(errors)
  const lost = keys.map((key) =>
    kind === 'custom' ? {kind: key.includes('.') ? key : ANY, namespace: ANY} : {kind, namespace: key},
  )
  const what = kind === 'custom' ? 'custom resource' : kind
  return [{path, objects: [], asked: [], lost, fault: `its tool failed to collect some ${what}s`, newest: 0}]
}

/** A support bundle asks for every CRD's objects in each namespace that it covers, and leaves empty lists out. */
function noteCustomResources(files: readonly DumpFile[]): void {
  for (const file of files) {
    const bundle = file.path.endsWith('/custom-resource-definitions.json') && bundleOf(file.path)
    if (!bundle) continue
    const siblings = files.filter(({path}) => path.startsWith(`${bundle}/`))
    const namespaces = new Set(siblings.map(({path}) => subjectOf(path)?.namespace))
    for (const crd of file.objects) {
      if (!/\.(?:x-k8s|kubevirt|cni\.cncf)\.io$/.test(crd.metadata.name)) continue
      const places =
        textAt(crd, 'spec', 'scope') === 'Cluster' ? [undefined] : [...namespaces].filter(Boolean)
      for (const namespace of places) file.asked.push({kind: crd.metadata.name, namespace})
    }
  }
}

export async function readDump(
  role: ClusterRole,
  root: string,
  {budget, logs}: {readonly budget: Budget; readonly logs: LogTails},
  signal: AbortSignal,
): Promise<Dump> {
  const files = new Map<string, DumpFile>()
  const times: number[] = []
  const snapshots: Dump['snapshots'][number][] = []
  const add = (file: DumpFile): unknown => files.set(file.path, file)
  const hasTwin = (path: string): boolean => {
    const twin = files.get(jsonTwinOf(path) ?? '')
    return twin !== undefined && !twin.fault
  }
  await walk(
    root,
    {
      budget,
      skips: (path) => (holdsNoObjects(path) && !logAt(path)) || hasTwin(path),
      logSink(path) {
        const log = logAt(path)
        return log && logs.sinkFor(log)
      },
      wants: (path, start) =>
        path === root ||
        holdsTime(path) ||
        Boolean(subjectOf(path) ?? failedKindOf(path)) ||
        mayHoldObjects(start),
      file(path, bytes) {
        const failed = failedKindOf(path)
        if (holdsTime(path)) times.push(...statedTimes(bytes.toString('latin1', 0, 4096)))
        else if (failed) failuresOf(path, failed, bytes).forEach(add)
        else if (isIndex(bytes))
          snapshots.push({
            folder: posix.dirname(path),
            index: checkedIndex(parseJson(decodeText(bytes)), path),
          })
        else if (bytes.length === 0) add(brokenFile(path, 'it is empty'))
        else add(fileOf(path, parseFile(bytes, subjectOf(path)?.type)))
      },
      broken: (path, fault, isArchive) => add(brokenFile(path, fault, isArchive ? [ANY] : [])),
    },
    signal,
  )
  const kept = [...files.values()].filter(({path}) => !hasTwin(path))
  noteCustomResources(kept)
  return {path: root, role, files: kept, times, snapshots}
}
