import {describe, type Subject} from '../diagnose/describe.js'
import type {Description} from '../diagnose/description.js'
import {warningsByName} from '../diagnose/events.js'
import {Graph} from '../fleet/graph.js'
import {Events, Secrets} from '../fleet/kinds.js'
import {packed} from '../fleet/snapshot/archive.js'
import {type Snapshot, snapshotOf} from '../fleet/snapshot/contents.js'
import {checkDestination, writeWhole} from '../fleet/snapshot/destination.js'
import type {SnapshotIndex} from '../fleet/snapshot/format.js'
import {Recorder} from '../fleet/snapshot/recorder.js'
import {walkRelations} from '../fleet/snapshot/walk.js'
import type {FleetSource} from '../fleet/source.js'
import {type SourceRequest, withSource} from './fleet-source.js'
import {focusOf, isReadByName, type SubjectRequest, subjectOf} from './subject.js'

export interface SnapshotRequest extends SourceRequest, SubjectRequest {
  /** Without a path, nothing is written. */
  readonly to?: string
  readonly writtenBy: string
  /** The diagnosis as text. */
  report(description: Description, subject: Subject): string
}

/** Diagnoses a subject, and keeps all that this rests on and all that relates to it. */
export function record(
  source: FleetSource,
  subject: Subject,
): {recorder: Recorder; description: Description} {
  const recorder = new Recorder(source)
  const description = describe(recorder, subject)
  const graph = new Graph(recorder)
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
  const snapshot = await withSource({...request, byName: isReadByName(focus)}, signal, async (open) => {
    const subject = await subjectOf(focus, request, open)
    const {recorder, description} = await open.settle(() => record(open.source, subject))
    const about = {writtenBy, subject: savedSubject(subject, selector)}
    return snapshotOf(recorder, about, request.report(description, subject))
  })
  const archive = await packed(snapshot)
  signal.throwIfAborted()
  if (to !== undefined) await writeWhole(to, archive)
  return {snapshot, archive}
}
