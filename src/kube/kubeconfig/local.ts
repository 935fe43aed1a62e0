import {existsSync} from 'node:fs'
import {delimiter, dirname, join, resolve} from 'node:path'
import {Exit} from '../../model/failure.js'
import {type Endpoint, hostPortText} from '../endpoint.js'
import {KubeconfigError} from '../errors.js'
import {homeFolder} from '../home-folder.js'
import {
  Fields,
  type Kubeconfig,
  mergeKubeconfigs,
  parseKubeconfig,
  type SelectedEntries,
  type Selection,
  selectEntries,
  Unusable,
} from './document.js'
import {readTextFile} from './files.js'
import {toEndpoint} from './to-endpoint.js'

/** kubectl's connection flags. */
export interface KubeconfigOptions extends Selection {
  readonly kubeconfig?: string
  readonly namespace?: string
  readonly server?: string
  readonly token?: string
  readonly as?: string
  readonly asUid?: string
  readonly asGroups?: readonly string[]
  readonly certificateAuthority?: string
  readonly clientCertificate?: string
  readonly clientKey?: string
  readonly insecureSkipTlsVerify?: boolean
  readonly tlsServerName?: string
}

export interface Surroundings {
  readonly env: NodeJS.ProcessEnv
  readonly serviceAccountFolder?: string
}

export interface ResolvedKubeconfig {
  readonly endpoint: Endpoint
  readonly context?: string
  readonly namespace: string
}

const SERVICE_ACCOUNT_FOLDER = '/var/run/secrets/kubernetes.io/serviceaccount'

/** Whether this process is a pod, and so has a route to its cluster's own addresses. */
export function isInCluster({env, serviceAccountFolder = SERVICE_ACCOUNT_FOLDER}: Surroundings): boolean {
  const hasAddress = Boolean(env.KUBERNETES_SERVICE_HOST && env.KUBERNETES_SERVICE_PORT)
  return hasAddress && existsSync(join(serviceAccountFolder, 'token'))
}

/** As in kubectl, it also stands in where the context of a kubeconfig names none. */
function podNamespace(surroundings: Surroundings): string | undefined {
  if (!isInCluster(surroundings)) return undefined
  const file = join(surroundings.serviceAccountFolder ?? SERVICE_ACCOUNT_FOLDER, 'namespace')
  return surroundings.env.POD_NAMESPACE || (existsSync(file) ? readTextFile(file).trim() : undefined)
}

function inClusterEntries({
  env,
  serviceAccountFolder: folder = SERVICE_ACCOUNT_FOLDER,
}: Surroundings): SelectedEntries {
  const server = hostPortText({
    host: env.KUBERNETES_SERVICE_HOST ?? '',
    port: Number(env.KUBERNETES_SERVICE_PORT),
  })
  return {
    context: 'in-cluster',
    cluster: new Fields({server, 'certificate-authority': 'ca.crt'}, '', {folder}),
    user: new Fields({tokenFile: 'token'}, '', {folder}),
  }
}

function candidatePaths({kubeconfig}: KubeconfigOptions, env: NodeJS.ProcessEnv): string[] {
  if (kubeconfig) return [kubeconfig]
  if (env.KUBECONFIG) return [...new Set(env.KUBECONFIG.split(delimiter).filter(Boolean))]
  const home = homeFolder(env)
  return home ? [join(home, '.kube', 'config')] : []
}

function naming<T>(paths: readonly string[], read: () => T): T {
  try {
    return read()
  } catch (error) {
    if (!(error instanceof Unusable)) throw error
    const subject =
      paths.length > 0 ? `The kubeconfig ${paths.join(delimiter)}` : 'The connection given by flags'
    const next = error.next ?? 'Correct it, or choose another with --kubeconfig or --context.'
    throw new KubeconfigError('bad-kubeconfig', `${subject} ${error.message}.`, next, Exit.usage)
  }
}

function readKubeconfig(path: string): Kubeconfig {
  const file = resolve(path)
  return parseKubeconfig(readTextFile(file), {file, folder: dirname(file)})
}

/** The user's kubeconfig files, merged. Only one named by `--kubeconfig` has to exist. */
export function loadKubeconfig(
  options: KubeconfigOptions,
  env: NodeJS.ProcessEnv,
): {config: Kubeconfig; paths: string[]} {
  const paths = candidatePaths(options, env).filter((path) => options.kubeconfig || existsSync(path))
  return {paths, config: mergeKubeconfigs(paths.map((path) => naming([path], () => readKubeconfig(path))))}
}

function fileFlag(name: string, path: string | undefined): Record<string, string> {
  return path ? {[name]: resolve(path), [`${name}-data`]: ''} : {}
}

function withFlags({cluster, user}: SelectedEntries, flags: KubeconfigOptions): Endpoint {
  // Either trust flag replaces all that the file says about trust.
  const replacesTrust = flags.insecureSkipTlsVerify || flags.certificateAuthority
  const trust = {
    'certificate-authority': '',
    'certificate-authority-data': '',
    'insecure-skip-tls-verify': false,
  }
  return toEndpoint(
    cluster.with({
      ...(replacesTrust && {...trust, 'insecure-skip-tls-verify': flags.insecureSkipTlsVerify ?? false}),
      ...fileFlag('certificate-authority', flags.certificateAuthority),
      server: flags.server,
      'tls-server-name': flags.tlsServerName ?? (flags.server && ''),
    }),
    user.with({
      ...(flags.token && {token: flags.token, tokenFile: ''}),
      ...fileFlag('client-certificate', flags.clientCertificate),
      ...fileFlag('client-key', flags.clientKey),
      as: flags.as,
      'as-uid': flags.asUid,
      'as-groups': flags.asGroups,
    }),
  )
}

/** Finds the cluster that kubectl would talk to, but never falls back to a default address. */
export function resolveKubeconfig(
  options: KubeconfigOptions,
  surroundings: Surroundings,
): ResolvedKubeconfig {
  const {config, paths} = loadKubeconfig(options, surroundings.env)
  return naming(paths, () => {
    let entries = selectEntries(config, options)
    if (!entries.context && !entries.cluster.has('server') && !options.server) {
      if (isInCluster(surroundings)) entries = inClusterEntries(surroundings)
      else if (paths.length > 0) throw new Unusable('has no current context', 'Choose one with --context.')
      else {
        throw new KubeconfigError(
          'no-kubeconfig',
          `There is no kubeconfig at ${candidatePaths(options, surroundings.env).join(' or ') || '~/.kube/config, since there is no home folder'}.`,
          'Pass --kubeconfig or set KUBECONFIG, or try `kubectl capk demo`.',
          Exit.usage,
        )
      }
    }
    const namespace = options.namespace || entries.namespace || podNamespace(surroundings) || 'default'
    return {endpoint: withFlags(entries, options), context: entries.context, namespace}
  })
}
