import {type ClusterRef, canonicalRef, clusterText} from '../../../model/cluster-ref.js'
import {BadInput} from '../../../model/failure.js'
import {maskText} from '../../../model/masking.js'
import type {Resource} from '../../../model/resource.js'
import {type Unknown, unknown} from '../../../model/seen.js'
import {counted} from '../../../model/text.js'
import {listText, type SavedCluster, type SnapshotIndex} from '../../snapshot/format.js'
import type {ObjectQuery} from '../../source.js'
import {append} from './cluster-files.js'
import {ANY, brokenFile, type Dump, type DumpFile} from './dump.js'

export function entryOf<T>(map: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return map && Object.hasOwn(map, key) ? map[key] : undefined
}

/** What a snapshot's index says of the reads that were made of one cluster. */
export class SavedReads {
  private readonly complete: ReadonlySet<string>

  constructor(
    readonly saved: SavedCluster,
    private readonly scope: string | undefined,
  ) {
    this.complete = new Set(saved.complete)
  }

  /** The reads that answer a query: itself, and those that took in more. */
  covering(resource: Resource, query: ObjectQuery): string[] {
    // A snapshot of one namespace is all that there is of the management cluster.
    const own = query.namespace ?? (this.saved.ref.role === 'management' ? this.scope : undefined)
    return [...new Set([query.namespace, own, undefined])].flatMap((namespace) => [
      listText(resource, {...query, namespace}),
      listText(resource, {...query, namespace, where: undefined}),
      listText(resource, {namespace}),
    ])
  }

  /** How the first of these reads that was made went. */
  outcomeOf(reads: readonly string[]): 'complete' | Unknown | undefined {
    for (const read of reads) {
      if (this.complete.has(read)) return 'complete'
      const failed = entryOf(this.saved.unread, read)
      if (failed) return unknown(failed.why, maskText(failed.message))
    }
    return undefined
  }
}

export class Replay {
  /** By `clusterText`. */
  readonly files = new Map<string, DumpFile[]>()
  private readonly reads = new Map<string, SavedReads>()

  constructor(
    readonly index: SnapshotIndex,
    folder: string,
    files: readonly DumpFile[],
  ) {
    const byFolder = new Map(index.clusters.map((saved) => [saved.folder, clusterText(saved.ref)]))
    for (const saved of index.clusters)
      this.reads.set(clusterText(saved.ref), new SavedReads(saved, index.subject.namespace))
    for (const file of files) {
      const steps = file.path.slice(folder.length + 1).split('/')
      const cluster = byFolder.get(steps[0] ?? '') ?? byFolder.get(steps.slice(0, 3).join('/'))
      // A fault of the archive itself bears on every cluster.
      for (const owner of cluster ? [cluster] : byFolder.values())
        append(this.files, owner, cluster ? file : {...file, objects: []})
    }
    for (const saved of index.clusters) {
      const held = this.files.get(clusterText(saved.ref)) ?? []
      const count = held.reduce((sum, {objects}) => sum + objects.length, 0)
      if (count >= saved.objects || held.some(({lost}) => lost.length > 0)) continue
      const fault = `it holds ${count} of the ${counted(saved.objects, 'object')} that were saved`
      append(this.files, clusterText(saved.ref), brokenFile(`${folder}/${saved.folder}`, fault, [ANY]))
    }
  }

  of(cluster: ClusterRef): SavedReads | undefined {
    return this.reads.get(clusterText(canonicalRef(cluster)))
  }
}

/** Takes the snapshot, if there is one, out of the dumps. */
export function separateSnapshot(dumps: readonly Dump[]): {replay?: Replay; others: readonly Dump[]} {
  const [first, second] = dumps.flatMap((dump) => dump.snapshots.map((snapshot) => ({dump, ...snapshot})))
  if (!first) return {others: dumps}
  if (second)
    throw new BadInput(
      `${first.folder} and ${second.folder} are two snapshots, each of its own time.`,
      'Give --from one of them.',
    )
  const {dump, folder, index} = first
  const isWithin = ({path}: DumpFile): boolean => path.startsWith(`${folder}/`) || folder.startsWith(path)
  const rest = {...dump, files: dump.files.filter((file) => !isWithin(file))}
  return {
    replay: new Replay(index, folder, dump.files.filter(isWithin)),
    others: dumps.map((other) => (other === dump ? rest : other)),
  }
}
