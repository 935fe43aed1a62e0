import {resolveExported} from '../kube/kubeconfig/client-node.js'
import {
  isInCluster,
  type KubeconfigOptions,
  type ResolvedKubeconfig,
  resolveKubeconfig,
} from '../kube/kubeconfig/local.js'
import {segment} from '../kube/paths.js'
import type {RegistryOptions} from '../kube/registry.js'
import type {Route} from '../kube/route.js'

/** What every command's flags say about the management cluster and how to talk to it. */
export interface ConnectionRequest extends KubeconfigOptions {
  /** From a library user's `KubeConfig`. It takes the place of every file. */
  readonly exportedKubeconfig?: string
  readonly allNamespaces?: boolean
  readonly requestTimeoutMs?: number
  readonly route?: Route
  readonly env: NodeJS.ProcessEnv
  readonly log?: (line: string) => void
  readonly onWarning?: (text: string) => void
}

export interface Connection extends ResolvedKubeconfig {
  /** The namespace to list in; none for `-A`. */
  readonly scope: string | undefined
  readonly isInCluster: boolean
  /** For a `Client`, a `Registry` or a `ClusterCache`. */
  readonly options: RegistryOptions & {readonly allNamespaces?: boolean}
}

export function resolveConnection(request: ConnectionRequest): Connection {
  const {env, log, onWarning, allNamespaces, requestTimeoutMs: timeoutMs, route = 'auto'} = request
  const {exportedKubeconfig: exported} = request
  const kubeconfig =
    exported === undefined ? resolveKubeconfig(request, {env}) : resolveExported(exported, request)
  segment(kubeconfig.namespace)
  const isInside = isInCluster({env})
  return {
    ...kubeconfig,
    scope: allNamespaces ? undefined : kubeconfig.namespace,
    isInCluster: isInside,
    options: {
      env,
      log,
      onWarning,
      timeoutMs,
      allNamespaces,
      route: route === 'auto' && isInside ? 'direct' : route,
    },
  }
}

/** `context "prod" (https://…)`: said before the first write. */
export function connectionText({context, endpoint}: ResolvedKubeconfig): string {
  return context ? `context "${context}" (${endpoint.server})` : endpoint.server
}

/** The flags that choose a cluster and an identity, so that a suggested command cannot land on another. Never a token or a password. */
export function kubectlFlagsOf(request: ConnectionRequest): string[] {
  const {kubeconfig, context, cluster, user, as, asGroups = []} = request
  const server = request.server?.replace(/^(\w+:\/\/)?.*@/s, '$1')
  const chosen = Object.entries({
    ...{kubeconfig, context, cluster, user, server, as},
    'as-uid': request.asUid,
    'certificate-authority': request.certificateAuthority,
    'client-certificate': request.clientCertificate,
    'client-key': request.clientKey,
    'insecure-skip-tls-verify': request.insecureSkipTlsVerify,
    'tls-server-name': request.tlsServerName,
  })
  return [...chosen, ...asGroups.map((group) => ['as-group', group])].flatMap(([name, value]) =>
    value ? `--${name}=${value}` : [],
  )
}
