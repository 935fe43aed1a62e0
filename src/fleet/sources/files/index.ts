import {homedir} from 'node:os'
import type {ClusterRole} from '../../../model/cluster-ref.js'
import {BadInput} from '../../../model/failure.js'
import {maskText} from '../../../model/masking.js'
import {someOf} from '../../../model/text.js'
import type {FleetSource} from '../../source.js'
import {isClusterApi} from './attribution.js'
import {byKind} from './cluster-files.js'
import {contentsOf} from './documents.js'
import {ANY, type Dump, fileOf, readDump} from './dump.js'
import {FileSource, type Times} from './file-source.js'
import {Budget} from './limits.js'
import {LogTails} from './log-tails.js'
import {type Replay, separateSnapshot} from './replay.js'
import {parseAt} from './times.js'
import {STDIN} from './walk.js'

const ROLES: readonly ClusterRole[] = ['management', 'infra', 'workload']
/** How much later than its Leases the rest of a dump may have been gathered. */
const GATHERING_MS = 10 * 60_000

function parseFrom(word: string): {role: ClusterRole; path: string} {
  const role = ROLES.find((name) => word.startsWith(`${name}=`))
  const path = role ? word.slice(role.length + 1) : word
  if (path === '')
    throw new BadInput(`--from "${word}" names no path.`, 'Write it like --from infra=vms.yaml.')
  // After an equals sign, not every shell expands a tilde.
  const expanded = path.replace(/^~(?=\/)/, homedir)
  return {role: role ?? 'management', path: expanded.replace(/(?<=.)\/+$/, '')}
}

function refuseWithoutClusterApi(dumps: readonly Dump[]): void {
  const files = dumps.flatMap((dump) => dump.files)
  const holders = dumps.filter((dump) => dump.files.some(({objects}) => objects.some(isClusterApi)))
  if (holders.some(({role}) => role === 'management')) return
  const [misplaced] = holders
  if (misplaced)
    throw new BadInput(
      `Only ${misplaced.path} holds Cluster API objects, and it is given as the ${misplaced.role} cluster.`,
      "Give --from the management cluster's objects too, without a role.",
    )
  const kinds = [...byKind(files)].sort(([, a], [, b]) => b.length - a.length)
  const held = kinds.map(([kind, objects]) => `${kind} (${objects.length})`)
  const paths = someOf(dumps.map(({path}) => (path === STDIN ? 'stdin' : path)))
  const broken = files.find(({fault}) => fault)
  const found = held.length > 0 ? `no Cluster API object, only ${someOf(held, 8)}` : 'no Kubernetes object'
  throw new BadInput(
    maskText(`Found ${found}, in ${paths}.${broken ? ` Cannot read ${broken.path}: ${broken.fault}.` : ''}`),
    'Ask for `kubectl capk snapshot`, or for `kubectl get cluster-api,vm,vmi,pods,events -A -o yaml`.',
  )
}

function timesOf(dumps: readonly Dump[], replay: Replay | undefined, at: Date | undefined): Times {
  const latest = (times: readonly number[]): number => times.reduce((a, b) => Math.max(a, b), 0)
  const endOf = ({times, files}: Dump): number => latest(times) || latest(files.map(({newest}) => newest))
  // A Lease is judged by when it was read, or a slow dump would show every controller as down.
  const leasesReadAt = (dump: Dump): number => {
    const files = dump.files.filter(({objects}) => objects.some(({kind}) => kind === 'Lease'))
    if (dump.role !== 'management' || files.length === 0) return 0
    const seen = latest(files.map(({newest}) => newest))
    return Math.max(seen, dump.times.length > 0 ? Math.min(...dump.times) : end - GATHERING_MS)
  }
  const end = latest([...dumps.map(endOf), Date.parse(replay?.index.takenAt ?? '') || 0])
  const now = at ?? (end > 0 ? new Date(end) : new Date())
  const read = replay ? Date.parse(replay.index.readAt) : latest(dumps.map(leasesReadAt)) || end
  return {now, readAt: new Date(Math.min(now.getTime(), read || now.getTime()))}
}

/** Reads each `[ROLE=]PATH` of `--from`. `at` is `--at`, as it was typed. */
export async function openFiles(
  from: readonly string[],
  options: {readonly at?: string; readonly signal: AbortSignal},
): Promise<FileSource> {
  const at = options.at === undefined ? undefined : parseAt(options.at)
  const inputs = [...new Set(from)].map(parseFrom)
  if (inputs.filter(({path}) => path === STDIN).length > 1)
    throw new BadInput('--from can read stdin only once.', 'Save the other input to a file.')
  const shared = {budget: new Budget(), logs: new LogTails()}
  const dumps: Dump[] = []
  for (const {role, path} of inputs) dumps.push(await readDump(role, path, shared, options.signal))
  const {replay, others} = separateSnapshot(dumps)
  if (!replay) refuseWithoutClusterApi(others)
  return new FileSource(others, replay, timesOf(others, replay, at), shared.logs)
}

/** The same for objects in memory. With `complete`, what a given cluster lacks is absent, as on a server. */
export function sourceOf(
  objects: Readonly<Partial<Record<ClusterRole, readonly object[]>>>,
  {now, complete = false}: {readonly now: Date; readonly complete?: boolean},
): FleetSource {
  const dumps = ROLES.flatMap((role): Dump[] => {
    if (!objects[role]) return []
    const file = fileOf(role, contentsOf(objects[role]))
    if (complete) file.asked.push({kind: ANY, namespace: ANY})
    return [{path: role, role, files: [file], times: [], snapshots: []}]
  })
  return new FileSource(dumps, undefined, {now, readAt: now})
}
