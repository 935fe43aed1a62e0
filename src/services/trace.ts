import type {Root} from '../fleet/family.js'
import {ROOT_KINDS, relatedTo} from '../fleet/related.js'
import {childController, unlessAborted} from '../kube/abort.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {formatDuration} from '../model/duration.js'
import {BadInput, Exit, type ExitCode, sentence} from '../model/failure.js'
import {qualifiedName} from '../model/resource.js'
import {someOf} from '../model/text.js'
import {Analysis, type Summary} from '../trace/analysis.js'
import type {TraceEntry} from '../trace/entries.js'
import {observe, type TracePlan} from '../trace/observe.js'
import {Readiness} from '../trace/readiness.js'
import {Recorder, readRecording} from '../trace/recording.js'
import {Wakes} from '../trace/wakes.js'
import {ClusterCache} from '../watch/cluster-cache.js'
import {type Connection, type ConnectionRequest, resolveConnection} from './connection.js'
import {parseSubjects, type Subject} from './trace-arguments.js'
import {untilWhyAgrees} from './trace-verdict.js'

interface TraceRequest {
  readonly connection: ConnectionRequest
  readonly words: readonly string[]
  readonly selector?: string
  readonly related?: boolean
  readonly reconcilers?: boolean
  readonly initial?: boolean
  readonly untilReady?: boolean
  readonly forMs?: number
  readonly syncPeriodMs?: number
  readonly record?: string
}

export interface TraceListener {
  /** The analysis can be asked at any time how the trace stands. */
  onStart?(analysis: Analysis): void
  /** The trace reads on only once a promise that this returns has settled. */
  onEntry(entry: TraceEntry): Promise<void> | undefined
  onNotice(text: string): void
  onReady?(): void
}

interface TraceResult {
  readonly summary: Summary
  readonly exit: ExitCode
}

interface Setting {
  readonly cache: ClusterCache
  readonly connection: Connection
  readonly listener: TraceListener
  readonly signal: AbortSignal
}

const now = (): string => new Date().toISOString()

function rootOf({kind, name}: Subject): Root {
  const resource = ROOT_KINDS.find((root) => qualifiedName(root) === kind.name)
  if (resource && name) return {kind: resource.kind, name}
  throw new BadInput(
    `--related starts from a named cluster or machine, not from ${name ? `${kind.name}/${name}` : `all ${kind.name}`}.`,
    'Write it like cluster/NAME or machine/NAME.',
  )
}

/** A mistyped name would otherwise look like a quiet cluster. */
async function missingRoots(
  {registry}: ClusterCache,
  namespace: string,
  roots: readonly Root[],
  signal: AbortSignal,
): Promise<string[]> {
  const missing = roots.map(async ({kind, name}) => {
    const resource = ROOT_KINDS.find((root) => root.kind === kind)
    const seen = resource && (await registry.management.see(resource, {namespace, name}, {signal}))
    return seen?.is === 'absent' ? [`${kind} ${namespace}/${name}`] : []
  })
  return (await Promise.all(missing)).flat()
}

async function planOf(
  request: TraceRequest,
  subjects: readonly Subject[],
  {cache, connection: {scope, namespace}, listener, signal}: Setting,
): Promise<TracePlan> {
  const place = {cluster: MANAGEMENT, namespace: scope, labelSelector: request.selector}
  const targets = subjects.map((subject) => ({...place, ...subject}))
  const roots = request.related ? subjects.map(rootOf) : undefined
  for (const root of await missingRoots(cache, namespace, roots ?? [], signal))
    listener.onNotice(`${root} does not exist. Waiting for it to appear.`)
  const plan = {
    ...(roots ? {reach: relatedTo(namespace, roots)} : {targets}),
    syncPeriodMs: request.syncPeriodMs,
    initialFields: request.initial || request.record !== undefined,
  }
  if (!request.reconcilers) return plan

  const {RECONCILERS} = await import('../reconcilers/index.js')
  const wakes = new Wakes(RECONCILERS, cache, roots ? [] : targets)
  for (const problem of await unlessAborted(wakes.fillMemory(scope), signal))
    listener.onNotice(`Some wakes will be missed. ${problem}`)
  return {
    ...plan,
    targets: [],
    reach: roots ? relatedTo(namespace, roots) : wakes.reach(scope),
    annotate: (sighting) => wakes.annotate(sighting),
  }
}

/** Why a trace that has run its time is not settled. */
function shortfall({watches, durationMs}: Summary, pending?: readonly string[]): string | undefined {
  if (pending)
    return sentence(
      `Not ready after ${formatDuration(durationMs)}: ${someOf(pending) || 'it cannot be read'}`,
    )
  const isBlind = watches.length > 0 && watches.every(({hasSynced, stale}) => stale && !hasSynced)
  return isBlind ? 'Nothing could be read, so the trace cannot tell what changed.' : undefined
}

/** Traces until the time is up, the objects are ready, or the signal aborts. It cannot write to any cluster. */
export async function trace(
  request: TraceRequest,
  listener: TraceListener,
  signal: AbortSignal,
): Promise<TraceResult> {
  const connection = resolveConnection(request.connection)
  const cache = new ClusterCache(connection.endpoint, {...connection.options, readOnly: true})
  const running = childController(signal)
  let recorder: Recorder | undefined
  let timer: NodeJS.Timeout | undefined
  try {
    const {resources} = await unlessAborted(cache.registry.management.schemas.discovery.catalog(), signal)
    const subjects = parseSubjects(request.words, resources)
    if (subjects.some(({kind}) => kind.name.endsWith('.kubevirt.io') && !kind.find(resources)))
      listener.onNotice('If the VMs run on another cluster, use its --context, or machine/NAME --related.')
    const plan = await planOf(request, subjects, {cache, connection, listener, signal})
    const awaited = subjects.map(({kind, name}) => ({resource: kind.name, name}))
    const readiness = request.untilReady ? new Readiness(awaited) : undefined

    const startedAt = now()
    const analysis = new Analysis(startedAt)
    if (request.record !== undefined) recorder = new Recorder(request.record, startedAt)
    if (request.forMs !== undefined) timer = setTimeout(() => running.abort(), request.forMs)
    const verdict: {isReady?: boolean; blocker?: string; asking?: Promise<void>; error?: unknown} = {}
    const onBlocker = (text: string): void => {
      if (text.split(':')[0] !== verdict.blocker?.split(':')[0]) listener.onNotice(`Not ready yet. ${text}`)
      verdict.blocker = text
    }
    const confirm = (own: Readiness): void => {
      verdict.asking ??= untilWhyAgrees(
        subjects,
        request,
        {saysReady: () => own.isReady, onBlocker},
        running.signal,
      ).then(
        (isReady) => {
          Object.assign(verdict, {isReady, asking: undefined})
          if (isReady) running.abort()
        },
        (error: unknown) => {
          if (!running.signal.aborted) verdict.error = error
          running.abort()
        },
      )
    }
    listener.onStart?.(analysis)
    for await (const observation of observe(cache, plan, running.signal)) {
      recorder?.write(observation)
      for (const entry of [observation, ...analysis.take(observation)]) await listener.onEntry(entry)
      readiness?.take(observation)
      if (readiness?.isReady) confirm(readiness)
    }

    if (verdict.error) throw verdict.error
    const summary = analysis.summary(now())
    recorder?.write({type: 'END', time: summary.time})
    const problem = signal.aborted
      ? undefined
      : shortfall(
          summary,
          readiness && !verdict.isReady
            ? readiness.isReady
              ? [verdict.blocker ?? 'it is still being judged']
              : readiness.pending
            : undefined,
        )
    if (problem) listener.onNotice(problem)
    else if (verdict.isReady) listener.onReady?.()
    return {summary, exit: problem ? Exit.unsettled : Exit.ok}
  } finally {
    clearTimeout(timer)
    running.abort()
    recorder?.close()
    cache.close()
  }
}

/** Rereads a recording, and finds in it what the trace found. */
export async function replay(
  path: string,
  listener: TraceListener,
  signal: AbortSignal,
): Promise<TraceResult> {
  const onCutOff = (line: number): void =>
    listener.onNotice(`The last line of ${path} (line ${line}) was cut off, and is left out.`)
  let time = now()
  let analysis = new Analysis(time)
  for await (const line of readRecording(path, onCutOff)) {
    if (signal.aborted) break
    time = line.time
    if (line.type === 'START') analysis = new Analysis(time)
    else if (line.type !== 'END')
      for (const entry of [line, ...analysis.take(line)]) await listener.onEntry(entry)
  }
  return {summary: analysis.summary(time), exit: Exit.ok}
}
