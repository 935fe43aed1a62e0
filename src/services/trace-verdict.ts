import {describe} from '../diagnose/describe.js'
import {FOCUS_KINDS} from '../diagnose/focus.js'
import {systemClock} from '../kube/clock.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {keyOf} from '../model/object.js'
import {qualifiedName} from '../model/resource.js'
import {ifPresent} from '../model/seen.js'
import {parseSelector} from '../model/selector.js'
import type {ConnectionRequest} from './connection.js'
import {withSource} from './fleet-source.js'
import type {Subject} from './trace-arguments.js'

const JUDGED = FOCUS_KINDS.filter(({group}) => group.endsWith('cluster.x-k8s.io'))
const TIMEOUT_MS = 3000
const FIRST_PAUSE_MS = 250
const LONGEST_PAUSE_MS = 10_000

interface VerdictRequest {
  readonly connection: ConnectionRequest
  readonly selector?: string
}

/** The first blocker that `why` finds on the traced clusters and machines. Other kinds have none. */
async function firstBlocker(
  subjects: readonly Subject[],
  {connection, selector = ''}: VerdictRequest,
  signal: AbortSignal,
): Promise<string | undefined> {
  const judged = subjects.flatMap(({kind, name}) =>
    JUDGED.filter((one) => qualifiedName(one) === kind.name).map((resource) => ({resource, name})),
  )
  if (judged.length === 0) return undefined
  const isSelected = parseSelector(selector)
  const blockers = await withSource(
    {connection, timeoutMs: TIMEOUT_MS},
    signal,
    ({source, scope: namespace, settle}) =>
      settle(() =>
        judged.flatMap(({resource, name}) => {
          const all = name ? [] : (ifPresent(source.list(MANAGEMENT, resource, {namespace})) ?? [])
          const keys = name
            ? [{namespace, name}]
            : all.filter(({metadata}) => isSelected(metadata.labels)).map(keyOf)
          return keys.flatMap((key) => describe(source, {resource, key}).blockers)
        }),
      ),
  )
  return blockers[0] && `${blockers[0].reason}: ${blockers[0].message}`
}

/**
 * Resolves once the objects call themselves ready and `why` agrees, which a rollout or a dead VM can delay.
 * It looks only while they do, and ever more seldom.
 */
export async function untilWhyAgrees(
  subjects: readonly Subject[],
  request: VerdictRequest,
  {saysReady, onBlocker}: {saysReady(): boolean; onBlocker(text: string): void},
  signal: AbortSignal,
): Promise<boolean> {
  for (let pauseMs = FIRST_PAUSE_MS; saysReady(); pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
    const blocker = await firstBlocker(subjects, request, signal)
    if (!blocker) return saysReady()
    onBlocker(blocker)
    await systemClock.sleep(pauseMs, signal)
    signal.throwIfAborted()
  }
  return false
}
