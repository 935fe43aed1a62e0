// Names from the kubeconfig and the cluster, for somebody who is waiting with a finger on Tab.
import {statSync} from 'node:fs'
import {delimiter} from 'node:path'
import {unlessAborted} from '../../kube/abort.js'
import {ApiServer, parseReply} from '../../kube/api-server.js'
import {Discovery, type ServedResource} from '../../kube/discovery.js'
import type {Endpoint} from '../../kube/endpoint.js'
import {ApiError} from '../../kube/errors.js'
import {type KubeconfigOptions, loadKubeconfig, resolveKubeconfig} from '../../kube/kubeconfig/local.js'
import {resourcePath} from '../../kube/paths.js'
import type {KubeObject} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'

type Flags = ReadonlyMap<string, readonly string[]>

const DEADLINE_MS = 2000
const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json'

function optionsOf(flags: Flags): KubeconfigOptions {
  const last = (name: string): string | undefined => flags.get(name)?.at(-1)
  return {
    kubeconfig: last('kubeconfig'),
    context: last('context'),
    cluster: last('cluster'),
    user: last('user'),
    namespace: last('namespace'),
    server: last('server'),
    token: last('token'),
    as: last('as'),
    asUid: last('as-uid'),
    asGroups: flags.get('as-group'),
    certificateAuthority: last('certificate-authority'),
    clientCertificate: last('client-certificate'),
    clientKey: last('client-key'),
    insecureSkipTlsVerify: last('insecure-skip-tls-verify') === 'true',
    tlsServerName: last('tls-server-name'),
  }
}

/** No deadline can end the read of a pipe or a terminal, such as /dev/stdin. */
function couldBlock({
  kubeconfig,
  certificateAuthority,
  clientCertificate,
  clientKey,
}: KubeconfigOptions): boolean {
  const kubeconfigs = kubeconfig ? [kubeconfig] : (process.env.KUBECONFIG?.split(delimiter) ?? [])
  return [...kubeconfigs, certificateAuthority, clientCertificate, clientKey].some(
    (path) => path && statSync(path, {throwIfNoEntry: false})?.isFile() === false,
  )
}

function unattended(endpoint: Endpoint): Endpoint {
  const {identity} = endpoint
  return {...endpoint, identity: {...identity, exec: identity.exec && {...identity.exec, isUnattended: true}}}
}

export class Lookup {
  private readonly closing = new AbortController()
  private connection?: {readonly server: ApiServer; readonly namespace: string}

  constructor(private readonly options: KubeconfigOptions) {}

  entries(section: 'clusters' | 'contexts' | 'users'): string[] {
    return [...loadKubeconfig(this.options, process.env).config[section].keys()]
  }

  async types(): Promise<ServedResource[]> {
    const {resources} = await new Discovery(this.connect().server).catalog()
    return resources.filter(({verbs}) => verbs.includes('list'))
  }

  /** One request as a rule: any version has the names, and the server's cache is fresh enough. */
  async names(resource: Resource, {everywhere = false} = {}): Promise<string[]> {
    const {server, namespace} = this.connect()
    for (const version of resource.versions) {
      try {
        const {text} = await server.request({
          path: resourcePath(resource, version, everywhere ? {} : {namespace}),
          query: {resourceVersion: 0},
          headers: {accept: METADATA_ONLY},
          doing: `list ${resource.plural}`,
          retry: false,
        })
        return (
          parseReply<{items?: KubeObject[]}>(server, text).items?.map(({metadata}) => metadata.name) ?? []
        )
      } catch (error) {
        if (!(error instanceof ApiError)) throw error
      }
    }
    return []
  }

  /** Infra clusters are reached through their Secrets, which takes the whole client. */
  async hosts(infraSecret: string | undefined): Promise<string[]> {
    const {endpoint, namespace} = resolveKubeconfig(this.options, {env: process.env})
    const {hostNames} = await import('../../services/check/host-names.js')
    return hostNames(unattended(endpoint), namespace, infraSecret, this.closing.signal)
  }

  close(): void {
    this.closing.abort()
    this.connection?.server.close()
  }

  private connect(): NonNullable<Lookup['connection']> {
    if (this.connection) return this.connection
    const {endpoint, namespace} = resolveKubeconfig(this.options, {env: process.env})
    const server = new ApiServer(unattended(endpoint), {name: 'the management cluster', readOnly: true})
    this.connection = {server, namespace}
    return this.connection
  }
}

/** What `ask` finds under the connection flags of the line. Nothing, if it fails or takes too long. */
export async function lookUp<T>(flags: Flags, ask: (lookup: Lookup) => Promise<T[]> | T[]): Promise<T[]> {
  const options = optionsOf(flags)
  const lookup = new Lookup(options)
  try {
    if (couldBlock(options)) return []
    return await unlessAborted(Promise.resolve(ask(lookup)), AbortSignal.timeout(DEADLINE_MS))
  } catch {
    return []
  } finally {
    lookup.close()
  }
}
