import {describe, type Subject} from '../diagnose/describe.js'
import type {Description} from '../diagnose/description.js'
import {warningsByName} from '../diagnose/events.js'
import {Graph, ifFound} from '../fleet/graph.js'
import {Clusters, Events, Machines, Secrets} from '../fleet/kinds.js'
import {packed} from '../fleet/snapshot/archive.js'
import {type Snapshot, snapshotOf} from '../fleet/snapshot/contents.js'
import {checkDestination, writeWhole} from '../fleet/snapshot/destination.js'
import type {SnapshotIndex} from '../fleet/snapshot/format.js'
import {Recorder} from '../fleet/snapshot/recorder.js'
import {walkRelations} from '../fleet/snapshot/walk.js'
import type {FleetSource} from '../fleet/source.js'
import {clusterNameOf} from '../model/cluster-api.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {keyText, type ObjectKey} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {type SourceRequest, withSource} from './fleet-source.js'
import {type Choice, logTargets} from './logs/targets.js'
import {focusOf, type SubjectRequest, subjectOf} from './subject.js'

export interface SnapshotRequest extends SourceRequest, SubjectRequest {
  /** Without a path, nothing is written. */
  readonly to?: string
  readonly writtenBy: string
  readonly keepsLogs?: boolean
  /** The diagnosis as text. */
  report(description: Description, subject: Subject): string
}

/** At their longest they make 32 MiB, which `--from` holds without cutting any. */
const MOST_LOGS = 128

/** The logs of the controllers of each cluster that is held up, and then those of each machine that is. */
function readLogs({blockers}: Description, graph: Graph): void {
  const read = (resource: Resource, key: ObjectKey, choice: Choice): void => {
    for (const target of logTargets({resource, key}, choice, graph))
      if ('log' in target) graph.log(target.log)
  }
  const clusters = blockers.flatMap(({subject: {namespace}, clusterName: name}) =>
    name ? {namespace, name} : [],
  )
  for (const key of new Map(clusters.map((key) => [keyText(key), key])).values())
    for (const previous of [false, true]) read(Clusters, key, {source: 'controller', previous})
  for (const source of ['console', 'launcher', 'importer'] as const)
    for (const {
      subject: {kind, namespace, name},
    } of blockers)
      if (kind === Machines.kind) read(Machines, {namespace, name}, {source})
}

/** Diagnoses a subject, and keeps all that this rests on and all that relates to it. */
export function record(
  source: FleetSource,
  subject: Subject,
  keepsLogs = true,
): {recorder: Recorder; description: Description} {
  const recorder = new Recorder(source, keepsLogs)
  const description = describe(recorder, subject)
  const graph = new Graph(recorder)
  // A group that is saved without some of its Machines would seem to lack them, so a part brings its cluster.
  const part = 'key' in subject ? ifFound(graph.get(MANAGEMENT, subject.resource, subject.key)) : undefined
  const name = part && part.resource !== Clusters && clusterNameOf(part.value)
  if (name) describe(recorder, {resource: Clusters, key: {namespace: part.key.namespace, name}})
  if (keepsLogs) readLogs(description, graph)
  walkRelations(recorder, graph, (found) => {
    if (found.resource !== Events && found.resource !== Secrets) warningsByName(found, graph)
  })
  return {recorder, description}
}

function savedSubject(subject: Subject, selector: string | undefined): SnapshotIndex['subject'] {
  return 'key' in subject
    ? {kind: subject.resource.kind, ...subject.key}
    : {namespace: subject.namespace, selector}
}

export async function takeSnapshot(
  request: SnapshotRequest,
  signal: AbortSignal,
): Promise<{snapshot: Snapshot; archive: Buffer}> {
  const {to, writtenBy, selector} = request
  const focus = focusOf(request)
  if (to !== undefined) checkDestination(to)
  const snapshot = await withSource({...request, mostLogs: MOST_LOGS}, signal, async (open) => {
    const subject = await subjectOf(focus, request, open)
    const {recorder, description} = await open.settle(() => record(open.source, subject, request.keepsLogs))
    const about = {writtenBy, subject: savedSubject(subject, selector)}
    return snapshotOf(recorder, about, request.report(description, subject))
  })
  const archive = await packed(snapshot)
  signal.throwIfAborted()
  if (to !== undefined) await writeWhole(to, archive)
  return {snapshot, archive}
}
