import {isInCluster, loadKubeconfig} from '../kube/kubeconfig/local.js'
import {BadInput, Exit, type ExitCode, Failure, worstExit} from '../model/failure.js'
import {keyText} from '../model/object.js'
import {type Known, present, type Unknown, unknown} from '../model/seen.js'
import {parseSelector} from '../model/selector.js'
import {counted, someOf} from '../model/text.js'
import {Prober, type ProberOptions} from '../probe/prober.js'
import {exitOf, type Probed, type ProbeResult, worstFirst} from '../probe/result.js'
import {
  contextTargets,
  infraTargets,
  memberTargets,
  type TargetScope,
  workloadTargets,
} from '../probe/sources.js'
import {StatusWriter} from '../probe/status-writer.js'
import {type Summary, summarize} from '../probe/summary.js'
import {type ProbeTarget, type SourceName, targetId} from '../probe/target.js'
import {ClusterCache} from '../watch/cluster-cache.js'
import {type ConnectionRequest, connectionText, resolveConnection} from './connection.js'

export interface ProbeRequest
  extends ConnectionRequest,
    Pick<ProberOptions, 'timeoutMs' | 'resolve' | 'dial'> {
  readonly names: readonly string[]
  /** By default those of the management cluster, as far as they are installed. */
  readonly sources?: readonly SourceName[]
  readonly selector?: string
  readonly writeStatus?: boolean
  readonly failureThreshold?: number
}

export interface ProbeListener {
  /** More clusters were found, and are being probed. */
  onStart?(count: number): void
  onResult?(result: ProbeResult): void
  onNotice?(text: string): void
}

/** Something beside the results that keeps a round from being a success. */
export interface Problem {
  readonly message: string
  readonly exit: ExitCode
}

export interface Round {
  /** Worst first. */
  readonly items: readonly ProbeResult[]
  readonly summary: Summary
  readonly problems: readonly Problem[]
  /** The IDs of clusters that were there in the round before. */
  readonly gone: readonly string[]
  readonly exit: ExitCode
}

const FINDERS = {capi: workloadTargets, infra: infraTargets, kubesphere: memberTargets}
const DEFAULT_SOURCES = ['capi', 'infra', 'kubesphere'] as const

function isNamed(target: ProbeTarget, name: string): boolean {
  return name === target.name || name === keyText(target)
}

/** One run of `probe`: its connections, and what it remembers from round to round. */
export class ProbeSession {
  /** There is none where only contexts are probed. */
  readonly cache?: ClusterCache
  private readonly prober: Prober
  private readonly writer?: StatusWriter
  private readonly sources: readonly SourceName[]
  private readonly scope: TargetScope
  private readonly known = new Map<SourceName, readonly ProbeTarget[]>()

  constructor(
    private readonly request: ProbeRequest,
    private readonly listener: ProbeListener,
    repeats: boolean,
  ) {
    const {names, selector, writeStatus, timeoutMs, env, log, resolve, dial} = request
    this.sources = [...new Set(request.sources ?? DEFAULT_SOURCES)]
    if (writeStatus && !this.sources.includes('kubesphere')) {
      throw new BadInput('--write-status writes only to KubeSphere Clusters.', 'Add kubesphere to --source.')
    }
    // With no file, resolving a connection gives the error that says so.
    const needsManagement =
      this.sources.some((source) => source !== 'contexts') || loadKubeconfig(request, env).paths.length === 0
    const connection = needsManagement ? resolveConnection(request) : undefined
    this.scope = {namespace: connection?.scope, selector: selector ? parseSelector(selector) : undefined}
    this.prober = new Prober({
      ...{timeoutMs, env, log, resolve, dial},
      loginTimeoutMs: request.requestTimeoutMs,
      hasInternalRoute: request.route === 'direct' || isInCluster({env}),
      asksKubeSphere: writeStatus,
    })
    if (!connection) return
    this.cache = new ClusterCache(connection.endpoint, {
      ...connection.options,
      dial,
      readOnly: !writeStatus,
      byName: !repeats && names.length > 0,
      secretsByName: !repeats,
      watchAfterMs: repeats ? undefined : 60_000,
    })
    if (!writeStatus) return
    this.writer = new StatusWriter(this.cache.registry.management, {
      threshold: request.failureThreshold ?? 1,
      beforeFirstWrite: () => listener.onNotice?.(`Writing status to ${connectionText(connection)}.`),
    })
  }

  /** Probes every cluster, or with `only` those that are new or pass it. No source waits for another. */
  async round(signal: AbortSignal, only?: (target: ProbeTarget) => boolean): Promise<Round> {
    const isFirst = this.known.size === 0
    const before = new Map([...this.known.values()].flat().map((target) => [targetId(target), target]))
    const unreadable: Unknown[] = []
    const bySource = await Promise.all(
      this.sources.map(async (source) => {
        const found = await this.find(source, isFirst)
        const isMissing = found.is === 'unknown' && found.why === 'not-served'
        if (found.is === 'unknown' && (!isMissing || this.request.sources)) unreadable.push(found)
        // A list that cannot be read does not say that its clusters are gone.
        const targets = found.is === 'present' ? found.value : isMissing ? [] : (this.known.get(source) ?? [])
        this.known.set(source, targets)
        const due = targets.filter((target) => !only || !before.has(targetId(target)) || only(target))
        return this.probeAll(due, signal)
      }),
    )
    signal.throwIfAborted()
    const targets = [...this.known.values()].flat()
    const fatal = unreadable.find(({why}) => why === 'unreachable' || why === 'bad-credentials')
    if (isFirst && fatal && targets.length === 0) throw new Failure(fatal.message)

    for (const target of targets) before.delete(targetId(target))
    for (const target of before.values()) this.forget(target)
    const probes = bySource.flat()
    const problems = [...this.gapsIn(targets, unreadable), ...(await this.write(probes, !only, signal))]
    const items = probes.map(({result}) => result).sort(worstFirst)
    const exit = worstExit([...items.map(exitOf), ...problems.map((problem) => problem.exit)])
    return {items, summary: summarize(items), problems, gone: [...before.keys()], exit}
  }

  close(): void {
    this.prober.close()
    this.cache?.close()
  }

  private async find(source: SourceName, isFirst: boolean): Promise<Known<readonly ProbeTarget[]>> {
    const {names} = this.request
    const found =
      source === 'contexts' || !this.cache
        ? this.contexts(isFirst)
        : await FINDERS[source](this.cache, this.scope)
    if (found.is === 'unknown' || names.length === 0) return found
    return present(found.value.filter((target) => names.some((name) => isNamed(target, name))))
  }

  private contexts(isFirst: boolean): Known<readonly ProbeTarget[]> {
    const {request} = this
    try {
      // Beside other sources, --context names the management cluster.
      const only = this.sources.length === 1 ? request.context : undefined
      const all =
        this.scope.selector?.({}) === false ? [] : contextTargets(loadKubeconfig(request, request.env))
      return present(all.filter(({name}) => !only || name === only))
    } catch (error) {
      // Somebody may be editing the file.
      if (isFirst || !(error instanceof Failure)) throw error
      return unknown('bad-credentials', error.message)
    }
  }

  private probeAll(targets: readonly ProbeTarget[], signal: AbortSignal): Promise<Probed[]> {
    this.listener.onStart?.(targets.length)
    return Promise.all(
      targets.map(async (target) => {
        const probed = await this.prober.probe(target, signal)
        this.listener.onResult?.(probed.result)
        return probed
      }),
    )
  }

  private forget(target: ProbeTarget): void {
    this.prober.forget(target)
    if (target.ref) this.cache?.registry.release(target.ref)
    if (target.member) this.writer?.forget(target.member)
  }

  /** What was asked for and could not be probed. */
  private gapsIn(targets: readonly ProbeTarget[], unreadable: readonly Unknown[]): Problem[] {
    const {names, selector} = this.request
    const missing = names.filter((name) => !targets.some((target) => isNamed(target, name)))
    const hasAllNamed = names.length > 0 && missing.length === 0
    const problems = new Map<string, ExitCode>()
    for (const {why, message} of unreadable) {
      if (why === 'unreachable' || why === 'bad-credentials') problems.set(message, Exit.failed)
      else if (!hasAllNamed) problems.set(message, Exit.unsettled)
    }
    if (missing.length > 0 || targets.length === 0) {
      const {namespace} = this.scope
      const isNarrowed = namespace && this.sources.some((source) => source === 'capi' || source === 'infra')
      const words = [
        missing.length > 0 ? `Found no cluster named ${someOf(missing, 10)}` : 'Found no cluster to probe',
        selector && ` matching ${selector}`,
        isNarrowed ? ` in namespace ${namespace}. -A looks in every namespace.` : '.',
        !this.sources.includes('contexts') && ' --source contexts probes those in your kubeconfig.',
      ]
      problems.set(words.filter(Boolean).join(''), Exit.unsettled)
    }
    return [...problems].map(([message, exit]) => ({message, exit}))
  }

  private async write(
    probes: readonly Probed[],
    isWholeRound: boolean,
    signal: AbortSignal,
  ): Promise<Problem[]> {
    if (!this.writer) return []
    const {written, keptNotReady, errors, isWithheld} = await this.writer.write(probes, isWholeRound, signal)
    if (written.length > 0) {
      this.listener.onNotice?.(
        `Updated the status of ${counted(written.length, 'member')}: ${someOf(written)}.`,
      )
    }
    const problems: Problem[] = errors.map((message) => ({message, exit: Exit.failed}))
    if (keptNotReady.length > 0) {
      const message = `KubeSphere's Ready=False stays on ${someOf(keptNotReady)}: Kubernetes answers there, but ks-apiserver does not.`
      problems.push({message, exit: Exit.ok})
    }
    if (isWithheld) {
      const message =
        'No status was written: no member could be reached, so the fault may be in the network here.'
      problems.push({message, exit: Exit.unsettled})
    }
    if (!this.known.get('kubesphere')?.length) {
      problems.push({message: 'No status was written: no KubeSphere Cluster was probed.', exit: Exit.ok})
    }
    return problems
  }
}
