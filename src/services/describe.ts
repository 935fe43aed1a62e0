import {DESCRIBED, describeFleet, type Focus} from '../fleet/describe.js'
import type {InquiryOptions} from '../fleet/inquiry.js'
import {findOrphans, type OrphanReport} from '../fleet/orphans.js'
import {type Description, exitOf} from '../fleet/tree.js'
import {unlessAborted} from '../kube/abort.js'
import {segment} from '../kube/paths.js'
import {LONGEST_TIMER_MS} from '../model/duration.js'
import {BadInput, Exit, type ExitCode} from '../model/failure.js'
import type {ObjectKey} from '../model/object.js'
import {parseSelector} from '../model/selector.js'
import {ClusterCache} from '../watch/cluster-cache.js'
import {parseObjectArguments, typesOf} from './arguments.js'
import {type Connection, type ConnectionRequest, kubectlFlagsOf, resolveConnection} from './connection.js'

const TYPES = typesOf(Object.values(DESCRIBED))

interface DescribeRequest {
  readonly connection: ConnectionRequest
  readonly words: readonly string[]
  readonly selector?: string
  readonly timeoutMs: number
  readonly checksBootstrap: boolean
  /** `NAME` or `NAMESPACE/NAME`. */
  readonly infraSecrets: readonly string[]
}

function focusOf({words, selector}: DescribeRequest, {scope}: Connection): Focus {
  const hint = `Write TYPE/NAME, with one of ${TYPES.map(({kind}) => kind.toLowerCase()).join(', ')}.`
  const [target, ...more] = parseObjectArguments(words, TYPES, hint)
  if (more.length > 0)
    throw new BadInput(
      'Only one object can be described at a time.',
      'Name one, or none for the whole namespace.',
    )
  if (selector !== undefined && target && target.type.kind !== 'Cluster' && target.name === undefined)
    throw new BadInput(
      `A selector chooses Clusters, not ${target.type.kind}s.`,
      `Leave out "${words[0]}" to select Clusters.`,
    )
  if (target?.name === undefined)
    return {kind: 'Namespace', namespace: scope, selector: selector ? parseSelector(selector) : undefined}
  if (selector !== undefined)
    throw new BadInput('A selector cannot be combined with a name.', 'Leave out one of them.')
  if (scope === undefined)
    throw new BadInput('An object cannot be named across all namespaces.', 'Use -n in place of -A.')
  return {kind: target.type.kind as keyof typeof DESCRIBED, namespace: scope, name: target.name}
}

function secretKeyOf(text: string, ownNamespace: string): ObjectKey {
  const slash = text.indexOf('/')
  const key = {namespace: slash < 0 ? ownNamespace : text.slice(0, slash), name: text.slice(slash + 1)}
  for (const part of Object.values(key)) segment(part)
  return key
}

async function reading<T>(
  request: DescribeRequest,
  connection: Connection,
  signal: AbortSignal,
  read: (cache: ClusterCache, options: InquiryOptions) => Promise<T>,
): Promise<T> {
  const {timeoutMs: patienceMs, checksBootstrap} = request
  const cache = new ClusterCache(connection.endpoint, {
    ...connection.options,
    readOnly: true,
    byName: true,
    watchAfterMs: LONGEST_TIMER_MS,
  })
  try {
    const options = {signal, patienceMs, checksBootstrap, kubectlFlags: kubectlFlagsOf(request.connection)}
    return await unlessAborted(read(cache, options), signal)
  } finally {
    cache.close()
  }
}

export async function describe(
  request: DescribeRequest,
  signal: AbortSignal,
): Promise<{description: Description; focus: Focus; exit: ExitCode}> {
  const connection = resolveConnection(request.connection)
  const focus = focusOf(request, connection)
  const description = await reading(request, connection, signal, (cache, options) =>
    describeFleet(cache, focus, options),
  )
  return {description, focus, exit: exitOf(description.blockers)}
}

export async function listOrphans(
  request: DescribeRequest,
  signal: AbortSignal,
): Promise<{report: OrphanReport; exit: ExitCode}> {
  const connection = resolveConnection(request.connection)
  const infraSecrets = request.infraSecrets.map((text) => secretKeyOf(text, connection.namespace))
  const report = await reading(request, connection, signal, (cache, options) =>
    findOrphans(cache, {...options, namespace: connection.scope, infraSecrets}),
  )
  return {
    report,
    exit: report.orphans.length > 0 ? Exit.failed : report.gaps.length > 0 ? Exit.unsettled : Exit.ok,
  }
}
