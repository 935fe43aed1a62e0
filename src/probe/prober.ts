import {unlessAborted} from '../kube/abort.js'
import {DEFAULT_REQUEST_TIMEOUT_MS} from '../kube/api-server.js'
import {Credentials, type Proof} from '../kube/credentials.js'
import {KubeconfigError, NetworkError, UnknownFact} from '../kube/errors.js'
import {INTERNAL_NAME} from '../model/hosted.js'
import {hasManagedKubeconfig} from '../model/kubesphere.js'
import {Admission} from './admission.js'
import {ask, askKubeSphere, nodesIn, uidIn, versionIn} from './checks.js'
import {type Network, ProbeConnection, type Turns} from './connection.js'
import {Deadline} from './deadline.js'
import {type Observation, toProbed} from './observation.js'
import {SystemResolver} from './resolver.js'
import {isAvailable, type Probed} from './result.js'
import {type Access, type ProbeTarget, targetId} from './target.js'
import {accessVerdict, answersVerdict, connectionVerdict} from './verdict.js'

export interface ProberOptions extends Partial<Network> {
  /** For one cluster, from finding its route to the last byte. */
  readonly timeoutMs: number
  /** For a login plugin of the user's own, which runs before that. 0 means none. */
  readonly loginTimeoutMs?: number
  /** We can reach addresses that are internal to a cluster, so a failure to is evidence. */
  readonly hasInternalRoute?: boolean
  /** Also asks KubeSphere members for what their status records. */
  readonly asksKubeSphere?: boolean
}

/** Probes any number of clusters at once, each over a fresh connection. */
export class Prober {
  private readonly admission: Admission
  private readonly resolver: SystemResolver
  private readonly network: Network
  /** Lets clusters be probed while the management cluster, which has their kubeconfigs, is down. */
  private readonly lastAccess = new Map<string, Access>()

  constructor(private readonly options: ProberOptions) {
    const {env = process.env, dial, log} = options
    this.admission = new Admission(options.timeoutMs)
    this.resolver = new SystemResolver(env)
    this.network = {env, dial, log, resolve: options.resolve ?? this.resolver.resolve}
  }

  /** Whatever is wrong with a cluster or its kubeconfig is its result. Rejects only if the signal aborts. */
  async probe(target: ProbeTarget, signal: AbortSignal): Promise<Probed> {
    const observation = await this.observe(target, signal).catch((error: unknown) => ({
      verdict: accessVerdict(error),
    }))
    signal.throwIfAborted()
    return toProbed(target, observation, new Date())
  }

  /** For a cluster that is gone. */
  forget(target: ProbeTarget): void {
    this.lastAccess.delete(targetId(target))
  }

  close(): void {
    this.resolver.close()
  }

  private async observe(target: ProbeTarget, signal: AbortSignal): Promise<Observation> {
    const preparation = this.prepare(target)
    const endDialling = await this.admission.start(preparation)
    const deadline = new Deadline(this.options.timeoutMs, signal)
    try {
      const remembered = await preparation
      signal.throwIfAborted()
      const access = remembered ?? (await this.findAccess(target, deadline))
      const credentials = new Credentials(access.endpoint, deadline.signal)
      const proof = await this.logIn(access, credentials, deadline)
      const connection = new ProbeConnection(access, proof, this.network, deadline.signal)
      const turns: Turns = {
        tunnel: () => {
          endDialling()
          return deadline.excusing(this.admission.tunnel(access.infraServer ?? ''))
        },
        handshake: () => {
          endDialling()
          return deadline.excusing(this.admission.handshake())
        },
      }
      const observation = await this.examine(target, connection, turns, deadline)
      // So that the next probe logs in anew.
      if (observation.verdict.cause === 'unauthorized') credentials.reject(proof)
      return {connection, ...observation}
    } finally {
      endDialling()
      deadline.end()
    }
  }

  /** Gives the last known way in, if the management cluster cannot be asked for the present one. */
  private async prepare(target: ProbeTarget): Promise<Access | undefined> {
    try {
      await target.prepare?.()
      return undefined
    } catch (error) {
      const access = this.lastAccess.get(targetId(target))
      if (access && error instanceof UnknownFact && error.fact.why === 'unreachable') return access
      throw error
    }
  }

  private async findAccess(target: ProbeTarget, deadline: Deadline): Promise<Access> {
    this.forget(target)
    try {
      const access = await unlessAborted(target.access(), deadline.signal)
      if (target.prepare) this.lastAccess.set(targetId(target), access)
      return access
    } catch (error) {
      if (!deadline.expired) throw error
      const detail = `its infra cluster did not say within ${deadline.expired} whether its address is internal`
      throw new NetworkError('no-route', detail, undefined, 'With a route of your own, use --route direct.')
    }
  }

  private async logIn({endpoint}: Access, credentials: Credentials, deadline: Deadline): Promise<Proof> {
    if (!endpoint.identity.exec && !endpoint.identity.oidc) return credentials.proof()
    deadline.restart(this.options.loginTimeoutMs ?? DEFAULT_REQUEST_TIMEOUT_MS)
    try {
      const proof = await unlessAborted(credentials.proof(), deadline.signal)
      deadline.restart()
      return proof
    } catch (error) {
      if (!deadline.expired) throw error
      const cause = `Logging in took more than ${deadline.expired}.`
      throw new KubeconfigError('bad-kubeconfig', cause, 'Log in first, or raise --request-timeout.')
    }
  }

  private async examine(
    target: ProbeTarget,
    connection: ProbeConnection,
    turns: Turns,
    deadline: Deadline,
  ): Promise<Observation> {
    try {
      await connection.open(turns)
    } catch (error) {
      const {step, proxy, access} = connection
      const isInternal = !this.options.hasInternalRoute && hasInternalAddress(target, access)
      const attempt = {step, expired: deadline.expired, proxy: proxy?.host, isInternal}
      return {verdict: connectionVerdict(error, attempt)}
    }
    const endAsking = await deadline.excusing(this.admission.ask())
    const answers = await ask(connection).finally(endAsking)
    const hasAnswered = Object.values(answers).some((answer) => !(answer instanceof NetworkError))
    const nodes = nodesIn(answers.nodes)
    const verdict = answersVerdict(answers, nodes, deadline.expired)
    const latencyMs = hasAnswered ? latencyOf(connection.stages) : undefined
    const asksMore = this.options.asksKubeSphere && target.member && isAvailable(verdict.cause)
    const facts = asksMore ? {uid: uidIn(answers.credentials), ...(await askKubeSphere(connection))} : {}
    return {verdict, latencyMs, nodes, version: versionIn(answers.version), facts}
  }
}

function hasInternalAddress({member}: ProbeTarget, {endpoint, tunnel}: Access): boolean {
  if (tunnel || endpoint.proxyUrl) return false
  return (member && hasManagedKubeconfig(member)) || INTERNAL_NAME.test(new URL(endpoint.server).hostname)
}

/** Connecting goes stage by stage, and the questions are asked side by side. */
function latencyOf({dns = 0, tcp = 0, tls = 0, ...questions}: ProbeConnection['stages']): number {
  return Math.round(dns + tcp + tls + Math.max(...Object.values(questions)))
}
