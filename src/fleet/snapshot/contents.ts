import yaml from 'js-yaml'
import {type ClusterRef, clusterText, kubeconfigSecretOf} from '../../model/cluster-ref.js'
import {stamped} from '../../model/log-lines.js'
import {maskReports, maskText} from '../../model/masking.js'
import {qualifiedName} from '../../model/resource.js'
import {QUOTING_SCHEMA} from '../../model/yaml/schema.js'
import {INDEX_FILE, INDEX_KIND, REPORT_FILE, type SnapshotIndex, VERSION} from './format.js'
import type {Recorder} from './recorder.js'
import {noteMasked, redacted} from './redaction.js'

/** No namespace has an underscore in its name. */
const CLUSTER_SCOPED = '_cluster'
const YAML_STYLE = {
  schema: QUOTING_SCHEMA,
  lineWidth: -1,
  noRefs: true,
  noArrayIndent: true,
  skipInvalid: true,
}

export interface Snapshot {
  readonly index: SnapshotIndex
  /** By path. The index comes first. */
  readonly files: ReadonlyMap<string, string>
}

/** A reference may hold any text, and must still lead nowhere else when the archive is unpacked. */
const step = (name = ''): string =>
  name.replace(/^\.|[^\w.-]/gu, (odd) => `%${Buffer.from(odd).toString('hex')}`) || '%'

function folderOf(ref: ClusterRef): string {
  const key = ref.role === 'workload' ? ref.cluster : kubeconfigSecretOf(ref)
  return key ? `${ref.role}/${step(key.namespace)}/${step(key.name)}` : ref.role
}

function entries<T>(map: ReadonlyMap<string, T>): Record<string, T> {
  const masked = (value: T): T => (typeof value === 'object' && value ? maskReports(value) : value)
  return Object.fromEntries([...map].map(([key, value]) => [key, masked(value)]))
}

export function snapshotOf(
  recorder: Recorder,
  about: Pick<SnapshotIndex, 'subject' | 'writtenBy'>,
  report: string,
): Snapshot {
  const documents = new Map<string, string[]>()
  const masked = new Map<string, Set<string>>()
  const counts = new Map<string, number>()
  for (const [, saved] of [...recorder.objects].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const {cluster, resource} = saved
    const object = redacted(saved)
    const place = resource.namespaced ? step(object.metadata.namespace) : CLUSTER_SCOPED
    const path = `${folderOf(cluster)}/${place}/${step(qualifiedName(resource))}.yaml`
    const [texts, paths] = [documents.get(path) ?? [], masked.get(resource.kind) ?? new Set<string>()]
    texts.push(yaml.dump(object, YAML_STYLE))
    documents.set(path, texts)
    noteMasked(object, '', paths)
    if (paths.size > 0) masked.set(resource.kind, paths)
    counts.set(clusterText(cluster), (counts.get(clusterText(cluster)) ?? 0) + 1)
  }
  const logs = [...recorder.clusters.values()].flatMap((answers) =>
    Array.from(answers.logs.values(), ({log: {pod, container, previous}, lines}) => {
      const folder = `${folderOf(answers.ref)}/${step(pod.namespace)}/_logs/${step(pod.name)}/${step(container)}`
      return [
        `${folder}/${previous ? 'previous' : 'current'}.log`,
        lines.map((line) => `${stamped(line)}\n`).join(''),
      ] as const
    }),
  )
  const index: SnapshotIndex = {
    kind: INDEX_KIND,
    version: VERSION,
    takenAt: recorder.now().toISOString(),
    readAt: recorder.readAt().toISOString(),
    ...about,
    masked: Object.fromEntries([...masked].map(([kind, paths]) => [kind, [...paths].sort()])),
    notices: recorder.notices().map(maskText),
    kinds: entries(recorder.kinds),
    clusters: Array.from(recorder.clusters, ([id, {ref, complete, unread, namespaces, probe, guests}]) => ({
      ref,
      folder: folderOf(ref),
      objects: counts.get(id) ?? 0,
      unread: entries(unread),
      probe: probe && maskReports(probe),
      guests: guests.size > 0 ? entries(guests) : undefined,
      namespaces: namespaces.size > 0 ? entries(namespaces) : undefined,
      complete: [...complete].sort(),
    })),
  }
  return {
    index,
    files: new Map([
      [INDEX_FILE, `${JSON.stringify(index, null, 2)}\n`],
      [REPORT_FILE, report],
      ...Array.from(documents, ([path, texts]) => [path, texts.join('---\n')] as const),
      ...logs,
    ]),
  }
}
