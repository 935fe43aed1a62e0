import {ApiError, NetworkError} from '../kube/errors.js'
import {formatDuration} from '../model/duration.js'
import {explain, type Failure} from '../model/failure.js'
import {counted} from '../model/text.js'
import type {Transition} from '../watch/list-watch.js'
import type {WatchStep} from './entries.js'

type Ending = Extract<Transition, {type: 'ended'}>
type Pause = Extract<Transition, {retryInMs: number}>

function reasonOf(error: Failure | undefined): string {
  if (!error) return 'the watch ended as soon as it began'
  if (error instanceof NetworkError) return error.detail
  const text = error instanceof ApiError ? `${error.code} ${error.status.message ?? ''}` : explain(error)
  return text.trim().replace(/\.$/, '')
}

function causeOf(
  {by, isEarly, error, ageMs}: Ending,
  heldUpMs: number,
): [NonNullable<WatchStep['endedBy']>, string] {
  if (by === 'error') return [by, `by the server: ${reasonOf(error)}`]
  if (by === 'network') return [by, `by the network: ${reasonOf(error)}`]
  if (by === 'deadline') return [by, `by us: ${reasonOf(error)}`]
  if (isEarly && heldUpMs > ageMs / 2)
    return ['backlog', "by the server: we fell behind, as this trace's output is read too slowly"]
  return isEarly
    ? [by, 'by the server or a proxy, before its time']
    : ['timeout', 'by the server, as we had asked']
}

/** Puts the life of one watch into words. A state that lasts, such as a missing CRD, is said once. */
export class WatchLife {
  hasSynced = false
  private standing?: string
  private openedAt = 0
  private heldUpMs = 0
  /** When we last knew for sure that nothing was missing. */
  private heardAt = Date.now()
  private staleSince?: number

  constructor(private readonly say: (step: WatchStep) => void) {}

  heard(): void {
    this.heardAt = Date.now()
  }

  /** The watch went unread for so long, because our own reader was behind. */
  heldUp(ms: number): void {
    this.heldUpMs += ms
  }

  bookmark(resourceVersion: string): void {
    this.say({state: 'bookmark', detail: `at resourceVersion ${resourceVersion}`, resourceVersion})
  }

  synced(objects: number, changes: number, resourceVersion?: string, absent?: string): void {
    const gapMs = this.hasSynced ? Date.now() - this.heardAt : undefined
    const isRoutine = this.hasSynced && this.standing === 'polling'
    this.hasSynced = true
    this.staleSince = undefined
    this.heard()
    if (isRoutine) return
    this.standing = undefined
    const detail = [
      counted(objects, 'object'),
      resourceVersion && ` at resourceVersion ${resourceVersion}`,
      gapMs !== undefined && `; ${counted(changes, 'change')} during a gap of up to ${formatDuration(gapMs)}`,
      absent && `; waiting for ${absent} to appear`,
    ]
    this.say({state: 'synced', detail: detail.filter(Boolean).join(''), resourceVersion, objects, gapMs})
  }

  /** `crd` is what became of the kind's CRD, if that is why the watch ended. */
  ended(ending: Ending, crd?: 'reloaded' | 'removed'): void {
    const [endedBy, cause] = crd
      ? (['crd', `by the server: its CRD was ${crd}`] as const)
      : causeOf(ending, this.heldUpMs)
    const {ageMs} = ending
    const quietMs = Math.min(ageMs, Date.now() - Math.max(this.heardAt, this.openedAt))
    if (endedBy === 'timeout') this.heard()
    this.say({state: 'ended', detail: `after ${formatDuration(ageMs)}, ${cause}`, ageMs, quietMs, endedBy})
  }

  credentialsChanged(): void {
    this.say({state: 'ended', detail: "by us: the cluster's kubeconfig changed", endedBy: 'credentials'})
  }

  moved(transition: Exclude<Transition, Ending>): void {
    if (transition.type === 'watching') {
      const {resourceVersion} = transition
      this.standing = undefined
      this.staleSince = undefined
      this.openedAt = Date.now()
      this.heldUpMs = 0
      this.say({state: 'watching', detail: `from resourceVersion ${resourceVersion}`, resourceVersion})
    } else if (transition.type !== 'relisting') {
      this.paused(transition)
    } else if (this.standing !== 'not-served') {
      const detail = `changes may have been missed (${reasonOf(transition.error)})`
      this.say({state: 'relisting', detail, stale: true})
    }
  }

  private paused({type: state, error, retryInMs: exactMs}: Pause): void {
    const isNetworkOrServer = error instanceof ApiError || error instanceof NetworkError || !error
    // A missing kubeconfig lasts like a missing CRD, while each retry of a failing server is news.
    const standing = state !== 'backoff' ? state : isNetworkOrServer ? undefined : error.message
    if (state === 'not-served') this.heard()
    if (standing !== undefined && standing === this.standing) return
    this.standing = standing
    const retryInMs = Math.round(exactMs)
    const wait = formatDuration(retryInMs)
    if (state === 'not-served') {
      const detail = this.hasSynced ? 'its CRD was removed' : 'its CRD is not installed'
      this.say({state, detail: `${detail}; waiting for it`})
    } else if (state === 'polling') {
      this.say({
        state,
        detail: `cannot watch, so reading again in ${wait} and so on (${reasonOf(error)})`,
        retryInMs,
      })
    } else {
      this.staleSince ??= Date.now()
      const staleMs = Date.now() - this.staleSince
      const view = `the view is stale${staleMs >= 100 ? ` (for ${formatDuration(staleMs)})` : ''}`
      this.say({
        state,
        detail: `${reasonOf(error)}; ${view}, trying again in ${wait}`,
        retryInMs,
        stale: true,
      })
    }
  }
}
