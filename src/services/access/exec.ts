import {writeFileSync} from 'node:fs'
import {delimiter, join} from 'node:path'
import {childController} from '../../kube/abort.js'
import type {ApiServer} from '../../kube/api-server.js'
import type {Endpoint} from '../../kube/endpoint.js'
import {kubeconfigFor} from '../../kube/kubeconfig/from-endpoint.js'
import {startRelay} from '../../kube/relay.js'
import type {ClusterRef} from '../../model/cluster-ref.js'
import {BadInput, explain} from '../../model/failure.js'
import {keyText} from '../../model/object.js'
import {Sensitive} from '../../model/sensitive.js'
import type {ConnectionRequest} from '../connection.js'
import {placeOfVms} from './infra.js'
import {CLUSTER_KINDS, clusterKeyOf, withNamed} from './named.js'
import {runProgram, withPrivateFolder} from './program.js'

export interface ExecRequest {
  readonly connection: ConnectionRequest
  readonly words: readonly string[]
  readonly infra: boolean
  /** Without one, the user's shell. */
  readonly command: readonly string[]
}

export interface ExecListener {
  /** The program is about to start, and signals are its business from here on. */
  onStart(where: string): void
  onWarning(text: string): void
}

/**
 * An issuer may accept a refresh token only once, so it stays in the user's own file, where the program
 * saves the next. That file's user cannot be given someone to impersonate: then today's token is lent.
 */
async function withoutRefreshToken(
  endpoint: Endpoint,
  server: ApiServer,
): Promise<{endpoint: Endpoint; file?: string; user?: string}> {
  const {oidc} = endpoint.identity
  if (!oidc || endpoint.identity.token) return {endpoint}
  if (!endpoint.impersonation?.user) return {endpoint, file: oidc.file, user: oidc.user}
  const {headers} = await server.credentials.proof()
  const token = Sensitive.of(String(headers.authorization).replace(/^Bearer /, ''))
  return {endpoint: {...endpoint, identity: {...endpoint.identity, token}}}
}

/** Runs a local program against a workload or infra cluster, and gives its exit code. */
export async function exec(
  request: ExecRequest,
  listener: ExecListener,
  signal: AbortSignal,
): Promise<number> {
  const {env} = request.connection
  if (request.command[0] === '') throw new BadInput('The command after -- is empty.', 'Name a program.')
  return withNamed(request, CLUSTER_KINDS, signal, async (named, cache) => {
    const place = request.infra ? await placeOfVms(named, cache) : undefined
    const ref: ClusterRef = place?.infra ?? {role: 'workload', cluster: clusterKeyOf(named)}
    const name = place ? `${keyText(named.object.metadata)}/infra` : keyText(clusterKeyOf(named))
    const {server} = await cache.registry.client(ref)
    const running = childController(signal)
    try {
      const reached =
        server.route === 'tunnel'
          ? await startRelay(server, running.signal, (error) => listener.onWarning(explain(error)))
          : server.endpoint
      const {endpoint, file, user} = await withoutRefreshToken(reached, server)
      signal.throwIfAborted()
      return await withPrivateFolder((folder) => {
        const path = join(folder, 'kubeconfig')
        const kubeconfig = kubeconfigFor(endpoint, {name, namespace: place?.namespace, user})
        writeFileSync(path, kubeconfig.revealBytes(), {mode: 0o600})
        listener.onStart(
          place
            ? `namespace ${place.namespace} of the ${place.infra.secret ? 'infra' : 'management'} cluster`
            : `workload cluster ${name}`,
        )
        return runProgram(request.command.length > 0 ? request.command : [env.SHELL || '/bin/sh'], {
          ...env,
          KUBECONFIG: file ? path + delimiter + file : path,
          // kubectl files what it discovers by address, and the relay's port is another cluster's next time.
          ...(server.route === 'tunnel' && {KUBECACHEDIR: join(folder, 'cache')}),
        })
      })
    } finally {
      running.abort()
    }
  })
}
