import {Commands} from '../../diagnose/commands.js'
import type {Subject} from '../../diagnose/describe.js'
import {LiveSource} from '../../fleet/sources/live/live-source.js'
import {aborted, unlessAborted} from '../../kube/abort.js'
import type {ListenAddress} from '../../model/listen-address.js'
import {kubectlFlagsOf, resolveConnection} from '../connection.js'
import type {DescribeRequest} from '../describe.js'
import {probingOf, withSource} from '../fleet-source.js'
import {followingCache} from '../live/follower.js'
import {type Page, type Pages, whileServing} from '../pages.js'
import {focusOf, isReadByName, subjectOf} from '../subject.js'
import {FleetWatch, type WatchListener} from './fleet-watch.js'

export interface WatchRequest extends DescribeRequest {
  readonly metricsAddress?: ListenAddress
}

/** Many fleets never install some kinds, and the search for one costs a round of discovery. */
const NOT_SERVED_PERIOD_MS = 300_000
/** An API server that has lost its etcd keeps its watches open and answers pings, so only a probe shows it. */
const LONGEST_PROBE_INTERVAL_MS = 60_000

const OK: Page = {status: 200, text: 'ok'}
/** A page without blockers would pass for a fleet that is well. */
const STARTING: Page = {status: 503, text: 'The fleet has not been read yet.\n'}

function pagesOf(current: () => FleetWatch | undefined): Pages {
  const whenOpen = (page: (watch: FleetWatch) => Page | Promise<Page>) => () => {
    const watch = current()
    return watch?.store.isOpen ? page(watch) : STARTING
  }
  return new Map([
    ['/metrics', whenOpen(async (watch) => (await import('./metrics.js')).metricsPage(watch))],
    ['/healthz', () => OK],
    ['/readyz', whenOpen(() => OK)],
  ])
}

/** Tells of each blocker as it begins, changes and ends, until the signal aborts. Its clients cannot write. */
export async function watchBlockers(
  request: WatchRequest,
  listener: WatchListener,
  signal: AbortSignal,
): Promise<void> {
  const focus = focusOf(request)
  const connection = resolveConnection(request.connection)
  const {metricsAddress: address, timeoutMs, checksBootstrap, stuckAfterMs} = request
  let watch: FleetWatch | undefined

  const follow = async (): Promise<void> => {
    // The search for a name may go through all namespaces, and none of that has to be watched.
    const subject: Subject =
      focus.name === undefined
        ? {namespace: connection.scope, selector: focus.selector}
        : await withSource({...request, byName: isReadByName(focus)}, signal, (open) =>
            subjectOf(focus, request, open),
          )
    const cache = followingCache(request.connection, connection, {
      allNamespaces: !('key' in subject) && connection.scope === undefined,
      notServedPeriodMs: NOT_SERVED_PERIOD_MS,
    })
    const source = new LiveSource(cache, {
      probing: {
        ...probingOf(request.connection, connection, timeoutMs),
        longestIntervalMs: LONGEST_PROBE_INTERVAL_MS,
      },
      checksBootstrap,
    })
    const commands = new Commands(kubectlFlagsOf(request.connection))
    watch = new FleetWatch(source, {subject, commands, stuckAfterMs, patienceMs: timeoutMs}, listener)
    try {
      // Fails as a single `why` does, where Clusters or Machines cannot be listed.
      if (!('key' in subject)) {
        const open = {source, scope: connection.scope, settle: source.settle.bind(source)}
        await unlessAborted(subjectOf(focus, request, open), signal)
      }
      watch.start()
      await aborted(signal)
    } finally {
      watch.close()
    }
  }

  const sites = address ? [{flag: '--metrics-addr', address, pages: pagesOf(() => watch)}] : []
  await whileServing(sites, (text) => listener.notice(text), follow)
}
