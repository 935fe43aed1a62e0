import {checkHosts, type HostQuestion} from '../../diagnose/hosts/check.js'
import type {HostReport} from '../../diagnose/hosts/report.js'
import {Secrets} from '../../fleet/kinds.js'
import {type InfraRef, MANAGEMENT} from '../../model/cluster-ref.js'
import {BadInput} from '../../model/failure.js'
import {keyText} from '../../model/object.js'
import {parseObjectArguments} from '../arguments.js'
import {kubectlFlagsOf, resolveConnection} from '../connection.js'
import type {OpenSource, SourceRequest} from '../fleet-source.js'
import {withAllTenants} from './all-tenants.js'
import {infraNamed} from './host-names.js'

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
  const home = from?.length ? (connection.namespace ?? 'default') : resolveConnection(connection).namespace
  return infraNamed(infraSecret, home)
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
