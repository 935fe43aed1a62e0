// The route to a workload API server that stands behind a Service of the management cluster.
import {isIP} from 'node:net'
import {API_SERVER_PORT} from '../model/capk.js'
import {type Cluster, Clusters} from '../model/cluster-api.js'
import {MANAGEMENT, type WorkloadRef} from '../model/cluster-ref.js'
import {isTrue} from '../model/conditions.js'
import {type Pod, Pods, type Service, Services} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {hasHostedControlPlane, hostedServiceOf, inClusterName} from '../model/hosted.js'
import {isDeleting, keyOf, keyText, type ObjectKey} from '../model/object.js'
import type {Reader} from '../model/reader.js'
import {absentIfNotServed, ifPresent, type Seen} from '../model/seen.js'
import type {Client} from './client.js'
import type {HostPort} from './endpoint.js'
import {NetworkError} from './errors.js'
import {POD_TUNNEL_RIGHTS} from './pod-tunnel.js'
import {NoTunnel, PortClosed} from './tunnel.js'

const OWN_ROUTE = 'With a route of your own, use --route direct.'

export interface ServiceSite {
  readonly service: ObjectKey
  /** The Service's ports that may be the API server's, the likeliest first. */
  readonly ports: readonly number[]
}

export interface PodPort {
  readonly pod: ObjectKey
  readonly port: number
}

function known<T>(seen: Seen<T>, host: string): T | undefined {
  if (seen.is !== 'unknown' || seen.why === 'not-served') return ifPresent(absentIfNotServed(seen))
  const detail = `Cannot tell whether ${host} is a Service inside the management cluster. ${seen.message}`
  throw new NetworkError('no-route', detail, undefined, OWN_ROUTE)
}

async function serviceAt(reader: Reader, cluster: Cluster, address: string): Promise<ObjectKey | undefined> {
  const key = hostedServiceOf(cluster)
  const {clusterIP, clusterIPs = []} = known(await reader.get(MANAGEMENT, Services, key), address)?.spec ?? {}
  return [clusterIP, ...clusterIPs].includes(address) ? key : undefined
}

/**
 * The Service to port-forward behind, or nothing if the server is elsewhere. A name or address that means
 * something only inside the management cluster may be a stranger's on this network, so it is never tried here.
 */
export async function serviceSiteOf(
  reader: Reader,
  {cluster: key}: WorkloadRef,
  {host, port}: HostPort,
  route: 'auto' | 'tunnel',
): Promise<ServiceSite | undefined> {
  const name = inClusterName(host, key.namespace ?? '')
  if (name && !name.service)
    throw new NetworkError(
      'no-route',
      `${host} resolves only inside a cluster, and names no Service`,
      undefined,
      OWN_ROUTE,
    )
  if (name?.service && name.isCertain) return {service: name.service, ports: [port]}
  if (!name && route === 'auto' && !isIP(host)) return undefined

  // Whoever cannot read the Cluster hears so from the route to its VMs.
  const seen = await reader.get(MANAGEMENT, Clusters, key)
  const cluster = ifPresent(seen)
  if (name?.service) {
    const service = await reader.get(MANAGEMENT, Services, name.service)
    const isLikely = seen.is === 'unknown' || hasHostedControlPlane(cluster)
    if (isLikely ? known(service, host) : ifPresent(service)) return {service: name.service, ports: [port]}
  }
  if (!cluster || !hasHostedControlPlane(cluster)) return undefined
  const own = hostedServiceOf(cluster)
  // The published port may be a node's or a load balancer's.
  if (route === 'tunnel') return {service: own, ports: [port, API_SERVER_PORT]}
  const service =
    name?.service?.name === own.name ? own : isIP(host) && (await serviceAt(reader, cluster, host))
  return service ? {service, ports: [port]} : undefined
}

function targetPortOf(pod: Pod, target: number | string): number | undefined {
  if (typeof target === 'number') return target
  return pod.spec?.containers.flatMap(({ports}) => ports ?? []).find(({name}) => name === target)
    ?.containerPort
}

function selectorOf({spec}: Service): string {
  return Object.entries(spec?.selector ?? {})
    .map(([label, value]) => `${label}=${value}`)
    .join()
}

/** The ready pods that the Service would send a connection to. Read live: a cache would hold every pod there is. */
export async function backendsOf(
  management: Client,
  site: ServiceSite,
  signal: AbortSignal,
): Promise<PodPort[]> {
  const name = `Service ${keyText(site.service)}`
  const noTunnel = (error: unknown): never => {
    signal.throwIfAborted()
    throw error instanceof Failure ? new NoTunnel(error.message, POD_TUNNEL_RIGHTS) : error
  }
  const service = await management.get(Services, site.service, {signal}).catch(noTunnel)
  if (!service)
    throw new NoTunnel(
      `${name} does not exist on the management cluster`,
      `Ask why its control plane has not made it. ${OWN_ROUTE}`,
    )
  const [port] = site.ports.flatMap((wanted) => service.spec?.ports?.find(({port}) => port === wanted) ?? [])
  if (!port) throw new NoTunnel(`${name} has no port ${site.ports[0]}`, OWN_ROUTE)
  const labelSelector = selectorOf(service)
  if (!labelSelector) throw new NoTunnel(`${name} selects no pods`, OWN_ROUTE)
  const {namespace} = site.service
  const {items} = await management.list(Pods, {namespace, labelSelector, signal}).catch(noTunnel)
  const backends = items
    .filter((pod) => isTrue(pod, 'Ready') && !isDeleting(pod))
    .flatMap((pod) => {
      const target = targetPortOf(pod, port.targetPort ?? port.port)
      return target ? {pod: keyOf(pod), port: target} : []
    })
  if (backends.length > 0) return backends
  throw new PortClosed(
    `no pod behind ${name} is ready`,
    `Look at the pods with the labels ${labelSelector} in that namespace of the management cluster.`,
  )
}
