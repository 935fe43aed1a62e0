import {createHash} from 'node:crypto'
import {isIP} from 'node:net'
import type {Duplex} from 'node:stream'
import {API_SERVER_PORT, serviceName} from '../model/capk.js'
import {Clusters} from '../model/cluster-api.js'
import {
  type ClusterRef,
  clusterText,
  type InfraRef,
  kubeconfigSecretOf,
  MANAGEMENT,
  type WorkloadRef,
} from '../model/cluster-ref.js'
import {type Secret, Secrets} from '../model/core.js'
import {
  HYPERSHIFT_ADMIN_SECRET,
  HYPERSHIFT_SERVICE,
  INTERNAL_NAME,
  inClusterName,
  isHyperShift,
} from '../model/hosted.js'
import {keyText, type ObjectKey} from '../model/object.js'
import type {Reader} from '../model/reader.js'
import {ifPresent, present} from '../model/seen.js'
import type {Sensitive} from '../model/sensitive.js'
import type {ServerOptions} from './api-server.js'
import {Client} from './client.js'
import {type Endpoint, hostPortOf} from './endpoint.js'
import {KubeconfigError, NetworkError, UnknownFact} from './errors.js'
import {firstToAnswer, type Opener} from './first-to-answer.js'
import {type Dialer, dialDirectly} from './http/dial.js'
import {type ForeignKubeconfig, readForeignKubeconfig} from './kubeconfig/foreign.js'
import {openPodTunnel} from './pod-tunnel.js'
import {controlPlaneInstances, type Route, type TunnelSite, tunnelSiteOf} from './route.js'
import {backendsOf, type ServiceSite, serviceSiteOf} from './service-route.js'
import {NoTunnel, openTunnel, PortClosed} from './tunnel.js'

export interface RegistryOptions extends Omit<ServerOptions, 'name' | 'tunnel' | 'credentials'> {
  /** `auto` here means "as from outside a cluster". */
  readonly route?: Route
}

interface StoredKubeconfig extends ForeignKubeconfig {
  readonly digest: string
}

interface Connection {
  readonly client: Client
  readonly users: Set<string>
}

/** A VMI stays ready while its guest hangs, and one that has just joined is ready before its API server is. */
function openAny(openers: readonly Opener[], speaksTls: boolean, signal: AbortSignal): Promise<Duplex> {
  if (openers[0] && openers.length === 1) return openers[0](signal)
  return firstToAnswer(openers, speaksTls, signal).catch(({errors}: AggregateError) => {
    signal.throwIfAborted()
    // The cluster is down only if every port is closed.
    throw errors.find((error) => !(error instanceof PortClosed)) ?? errors[0]
  })
}

function kubeconfigOf(secret: Secret | undefined, role: ClusterRef['role'], origin: string): Sensitive {
  const field = role === 'infra' ? 'kubeconfig' : 'value'
  const content = secret?.data?.[field]
  if (content) return content
  const what = secret ? `has no key "${field}"` : 'does not exist'
  const next =
    role === 'infra' ? 'Restore it with the infra kubeconfig.' : 'The control plane writes it as it starts.'
  throw new KubeconfigError(
    'no-kubeconfig',
    `${origin}, for the ${role} cluster's kubeconfig, ${what}.`,
    next,
  )
}

function namespaceOf(secret: Secret | undefined, ofContext: string | undefined): string {
  return secret?.data?.namespace?.revealText().trim() || ofContext || 'default'
}

/** Where an infra Secret puts VMs. Throws a `KubeconfigError` if its kubeconfig is of no use. */
export function infraNamespaceIn(secret: Secret, origin: string): string {
  return namespaceOf(secret, readForeignKubeconfig(kubeconfigOf(secret, 'infra', origin), origin).namespace)
}

/**
 * Every cluster's connection. They are made on first use, shared where credentials and route are the
 * same, and rebuilt when their Secret changes; closing one ends its watches.
 */
export class Registry {
  readonly management: Client
  private readonly connections = new Map<string, Connection>()
  private readonly connectionOf = new Map<string, string>()
  private readonly tunnelHosts = new WeakMap<Client, ClusterRef>()
  private readonly parsed = new WeakMap<Sensitive, StoredKubeconfig>()
  private preferred?: (key: ObjectKey) => Secret | undefined

  /** `reader` finds the Secrets, and is itself served by this registry. */
  constructor(
    management: Endpoint,
    private readonly reader: Reader,
    private readonly options: RegistryOptions = {},
  ) {
    this.management = new Client(management, {...options, name: clusterText(MANAGEMENT)})
  }

  /** Secrets that are not stored yet, in place of those that are. Their kubeconfigs are as foreign as any. */
  preferSecrets(find: (key: ObjectKey) => Secret | undefined): void {
    this.preferred = find
  }

  /** Opens no socket. Throws a `Failure` where there are no safe credentials or no known route. */
  async client(ref: ClusterRef): Promise<Client> {
    const secret = kubeconfigSecretOf(ref)
    if (!secret) return this.management
    const kubeconfig = await this.kubeconfigIn(ref, secret)
    return ref.role === 'workload'
      ? this.workloadClient(ref, kubeconfig)
      : this.untunnelled(ref, kubeconfig.digest, kubeconfig.endpoint)
  }

  async infraNamespace(infra: InfraRef, ownNamespace: string): Promise<string> {
    if (!infra.secret) return ownNamespace
    const {namespace, secret} = await this.kubeconfigIn(infra, infra.secret)
    return namespaceOf(secret, namespace)
  }

  /** The cluster whose API server carries a client's tunnel, if it has one. */
  tunnelHostOf(client: Client): ClusterRef | undefined {
    return this.tunnelHosts.get(client)
  }

  /** A byte stream to a port of a VM, by the route in force. */
  async dialVm(
    infra: InfraRef,
    vm: ObjectKey & {readonly address: string},
    port: number,
    signal: AbortSignal,
  ): Promise<Duplex> {
    if (this.options.route === 'direct')
      return (this.options.dial ?? dialDirectly)({host: vm.address, port}, signal)
    return openTunnel((await this.client(infra)).server, vm, port, signal)
  }

  /** Lets go of a cluster's connection, which closes unless another cluster shares it. */
  release(ref: ClusterRef): void {
    const user = clusterText(ref)
    const id = this.connectionOf.get(user) ?? ''
    const connection = this.connections.get(id)
    this.connectionOf.delete(user)
    if (!connection?.users.delete(user) || connection.users.size > 0) return
    this.connections.delete(id)
    connection.client.close()
  }

  close(): void {
    this.management.close()
    for (const {client} of this.connections.values()) client.close()
    this.connections.clear()
  }

  private async workloadClient(ref: WorkloadRef, stored: StoredKubeconfig): Promise<Client> {
    const {digest, endpoint} = await this.published(ref, stored)
    const address = hostPortOf(new URL(endpoint.server))
    const {route: asked = 'auto'} = this.options
    // A proxy in the kubeconfig is its author's own way in.
    if (asked === 'direct' || (asked === 'auto' && endpoint.proxyUrl))
      return this.share(ref, digest, endpoint)
    const speaksTls = endpoint.server.startsWith('https:')
    const tunnelled = (via: ClusterRef, place: string, tunnel: Dialer): Client => {
      const id = [digest, clusterText(ref), clusterText(via), place].join(' ')
      const client = this.share(ref, id, endpoint, tunnel)
      this.tunnelHosts.set(client, via)
      return client
    }

    // The provider's own Service selects launcher pods, whose ports are not their guests'.
    const isOwnService =
      address.host.includes('.') &&
      inClusterName(address.host, ref.cluster.namespace ?? '')?.service?.name ===
        serviceName(ref.cluster.name)
    const host = {name: address.host, isAddress: isIP(address.host) !== 0}
    const ownSite = isOwnService ? await tunnelSiteOf(this.reader, ref, host, 'tunnel') : undefined
    const behind = ownSite ? undefined : await serviceSiteOf(this.reader, ref, address, asked)
    if (behind) {
      // Whoever writes the kubeconfig must not get our rights to send requests of their choice to any Service.
      if (!speaksTls)
        throw new NoTunnel(`${endpoint.server} does not use TLS`, 'Give its kubeconfig an https server.')
      return tunnelled(MANAGEMENT, `Service ${keyText(behind.service)}`, (_, signal) =>
        this.dialService(behind, signal),
      )
    }
    const site = ownSite ?? (await tunnelSiteOf(this.reader, ref, host, asked))
    if (!site) return this.untunnelled(ref, digest, endpoint)
    return tunnelled(site.infra, site.namespace, (_, signal) =>
      this.dialControlPlane(ref, site, speaksTls, signal),
    )
  }

  /** An in-cluster name may be a stranger's on this network. */
  private untunnelled(ref: ClusterRef, digest: string, endpoint: Endpoint): Client {
    const {route = 'auto'} = this.options
    const {hostname} = new URL(endpoint.server)
    if (route !== 'auto' || endpoint.proxyUrl || !INTERNAL_NAME.test(hostname))
      return this.share(ref, digest, endpoint)
    this.release(ref)
    throw new NetworkError(
      'no-route',
      `${hostname}, in the ${ref.role} cluster's kubeconfig, resolves only inside a cluster`,
      undefined,
      'With a route of your own, use --route direct.',
    )
  }

  /** HyperShift's kubeconfig for Cluster API names a host that resolves only in its own namespace. */
  private async published(ref: WorkloadRef, stored: StoredKubeconfig): Promise<StoredKubeconfig> {
    const {route} = this.options
    const url = new URL(stored.endpoint.server)
    if (url.hostname !== HYPERSHIFT_SERVICE || route === 'tunnel') return stored
    if (!isHyperShift(ifPresent(await this.reader.get(MANAGEMENT, Clusters, ref.cluster)))) return stored
    const key = {...ref.cluster, name: HYPERSHIFT_ADMIN_SECRET}
    const admin = await this.reader.get(MANAGEMENT, Secrets, key)
    if (admin.is === 'unknown' && admin.why !== 'forbidden') throw new UnknownFact(admin)
    const content = ifPresent(admin)?.data?.kubeconfig
    if (content) return this.parse(content, `Secret ${keyText(key)}`)
    if (route !== 'direct') return stored
    // A pod of another namespace needs the Service's whole name.
    const server = stored.endpoint.server.replace(HYPERSHIFT_SERVICE, `$&.${ref.cluster.namespace}.svc`)
    const tlsServerName = stored.endpoint.tlsServerName ?? HYPERSHIFT_SERVICE
    return {digest: `${stored.digest} ${server}`, endpoint: {...stored.endpoint, server, tlsServerName}}
  }

  private async dialControlPlane(
    workload: WorkloadRef,
    site: TunnelSite,
    speaksTls: boolean,
    signal: AbortSignal,
  ): Promise<Duplex> {
    const instances = await controlPlaneInstances(this.reader, workload, site)
    const {server} = await this.client(site.infra)
    const openers = instances.map(
      (instance): Opener =>
        (dialling) =>
          openTunnel(server, instance, API_SERVER_PORT, dialling),
    )
    return openAny(openers, speaksTls, signal)
  }

  private async dialService(site: ServiceSite, signal: AbortSignal): Promise<Duplex> {
    const backends = await backendsOf(this.management, site, signal)
    const openers = backends.map(
      ({pod, port}): Opener =>
        (dialling) =>
          openPodTunnel(this.management.server, pod, port, dialling),
    )
    return openAny(openers, true, signal)
  }

  private parse(content: Sensitive, origin: string): StoredKubeconfig {
    const kubeconfig = this.parsed.get(content) ?? {
      ...readForeignKubeconfig(content, origin),
      digest: createHash('sha256').update(content.revealBase64()).digest('hex'),
    }
    this.parsed.set(content, kubeconfig)
    return kubeconfig
  }

  private async kubeconfigIn(ref: ClusterRef, key: ObjectKey): Promise<StoredKubeconfig & {secret?: Secret}> {
    const preferred = this.preferred?.(key)
    const seen = preferred ? present(preferred) : await this.reader.get(MANAGEMENT, Secrets, key)
    if (seen.is === 'unknown') throw new UnknownFact(seen)
    const origin = `Secret ${keyText(key)}`
    try {
      const secret = ifPresent(seen)
      return {...this.parse(kubeconfigOf(secret, ref.role, origin), origin), secret}
    } catch (error) {
      this.release(ref)
      throw error
    }
  }

  private share(ref: ClusterRef, id: string, endpoint: Endpoint, tunnel?: ServerOptions['tunnel']): Client {
    this.management.server.closed.throwIfAborted()
    const user = clusterText(ref)
    if (this.connectionOf.get(user) !== id) this.release(ref)
    const connection = this.connections.get(id) ?? {
      client: new Client(endpoint, {
        ...this.options,
        name: `the ${ref.role} cluster`,
        tunnel,
        onWarning: (text, subject) =>
          this.options.onWarning?.(`${text} (on the ${ref.role} cluster)`, subject),
        isDistrusted: ref.role === 'workload',
      }),
      users: new Set<string>(),
    }
    connection.users.add(user)
    this.connections.set(id, connection)
    this.connectionOf.set(user, id)
    return connection.client
  }
}
