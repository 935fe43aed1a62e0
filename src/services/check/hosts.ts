import {checkHosts, type HostQuestion} from '../../diagnose/hosts/check.js'
import {NO_SECRET} from '../../diagnose/hosts/choice.js'
import type {HostReport} from '../../diagnose/hosts/report.js'
import {Machines, Secrets} from '../../fleet/kinds.js'
import {type InfraRef, MANAGEMENT} from '../../model/cluster-ref.js'
import {BadInput} from '../../model/failure.js'
import {keyText} from '../../model/object.js'
import {parseObjectArguments, secretKeyOf} from '../arguments.js'
import {kubectlFlagsOf, resolveConnection} from '../connection.js'
import {type OpenSource, type SourceRequest, withSource} from '../fleet-source.js'

export interface HostRequest extends SourceRequest {
  readonly words: readonly string[]
  readonly infraSecret?: string
}

const HOST = {group: '', versions: ['v1'], kind: 'Host', plural: 'hosts'} as const
const FORM = 'Write each as host/NAME; `kubectl capk top hosts` lists them.'

function namesIn(words: readonly string[]): string[] {
  return parseObjectArguments(words, [HOST], FORM).map(({name}) => {
    if (name === undefined) throw new BadInput('No host is named.', FORM)
    return name
  })
}

/** A host is shared by all tenants. So without `-n` all namespaces are read, or the user's own where that is refused. */
export async function withAllTenants<T>(
  request: SourceRequest,
  signal: AbortSignal,
  use: (open: OpenSource) => Promise<T>,
): Promise<T> {
  const {connection} = request
  if (connection.namespace !== undefined || connection.allNamespaces) return withSource(request, signal, use)
  const wide = {...request, connection: {...connection, allNamespaces: true}}
  const answer = await withSource(wide, signal, async (open) => {
    const using = use(open)
    const listing = open.settle(() => open.source.list(MANAGEMENT, Machines, {}))
    const [, listed] = await Promise.allSettled([using, listing])
    const isRefused =
      listed.status === 'fulfilled' && listed.value.is === 'unknown' && listed.value.why === 'forbidden'
    return isRefused && !request.from?.length ? undefined : {result: await using}
  })
  return answer ? answer.result : withSource(request, signal, use)
}

export async function answerFor(
  {source, scope: namespace, settle}: OpenSource,
  question: Omit<HostQuestion, 'namespace'>,
): Promise<HostReport> {
  const report = await settle(() => checkHosts(source, {...question, namespace}))
  if (report instanceof BadInput) throw report
  return report
}

function infraOf({infraSecret, connection, from}: HostRequest): InfraRef | undefined {
  if (infraSecret === undefined) return undefined
  if (infraSecret === NO_SECRET) return {role: 'infra'}
  const home = from?.length ? (connection.namespace ?? 'default') : resolveConnection(connection).namespace
  return {role: 'infra', secret: secretKeyOf(infraSecret, home)}
}

export function checkNamedHosts(request: HostRequest, signal: AbortSignal): Promise<HostReport> {
  const names = namesIn(request.words)
  const infra = infraOf(request)
  return withAllTenants(request, signal, async (open) => {
    const key = request.from?.length ? undefined : infra?.secret
    if (key && (await open.settle(() => open.source.get(MANAGEMENT, Secrets, key))).is === 'absent')
      throw new BadInput(
        `Secret ${keyText(key)} does not exist on the management cluster.`,
        'Give --infra-secret as NAMESPACE/NAME; `kubectl capk top hosts -o wide` shows those in use.',
      )
    return answerFor(open, {names, infra, kubectlFlags: kubectlFlagsOf(request.connection)})
  })
}
