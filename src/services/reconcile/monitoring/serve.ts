import {once} from 'node:events'
import type {Server, ServerResponse} from 'node:http'
import type {AddressInfo} from 'node:net'
import {hostPortText} from '../../../kube/endpoint.js'
import {explain, Failure} from '../../../model/failure.js'
import type {ListenAddress} from '../../../model/listen-address.js'
import type {ReconcileListener, ReconcileRequest} from '../request.js'
import {HealthProbes} from './health.js'
import type {Measured, Metrics} from './metrics.js'

interface Page {
  readonly status: number
  readonly text: string
  readonly type?: string
}

type Pages = Map<string, () => Page | Promise<Page>>

interface Site {
  readonly flag: string
  readonly address: ListenAddress
  readonly pages: Pages
}

export interface Monitoring {
  readonly health: HealthProbes
  readonly metrics?: Metrics
  follow(run: Measured): void
}

const LISTEN_FAULTS: Readonly<Record<string, string>> = {
  EADDRINUSE: 'something else listens there',
  EACCES: 'this user may not use that port',
  EADDRNOTAVAIL: 'this machine has no such address',
  ENOTFOUND: 'that name is unknown',
}

const addressText = ({host = '', port}: ListenAddress): string => hostPortText({host, port})

function verdict(faults: readonly string[]): Page {
  return faults.length > 0 ? {status: 503, text: `${faults.join('\n')}\n`} : {status: 200, text: 'ok'}
}

async function answer(pages: Pages, url: string, reply: ServerResponse): Promise<void> {
  const missing = (): Page => ({status: 404, text: `Served here: ${[...pages.keys()].join(', ')}\n`})
  const {status, text, type} = await Promise.resolve()
    .then(pages.get(url.replace(/\/?(\?.*)?$/, '')) ?? missing)
    .catch((error: unknown): Page => ({status: 500, text: explain(error)}))
  reply.writeHead(status, {'content-type': type ?? 'text/plain; charset=utf-8'}).end(text)
}

async function open({flag, address, pages}: Site): Promise<Server> {
  const {createServer} = await import('node:http')
  const server = createServer(({url = ''}, reply) => void answer(pages, url, reply))
  try {
    await once(server.listen(address), 'listening')
    return server
  } catch (error) {
    const fault = LISTEN_FAULTS[(error as NodeJS.ErrnoException).code ?? ''] ?? explain(error)
    throw new Failure(`Cannot listen on ${addressText(address)}: ${fault}.`, `Give ${flag} another address.`)
  }
}

function sitesOf({healthAddress, metricsAddress}: ReconcileRequest, {health, metrics}: Monitoring): Site[] {
  const sites: Site[] = []
  const pagesAt = (flag: string, address: ListenAddress): Pages => {
    const site = sites.find((each) => addressText(each.address) === addressText(address))
    const pages = site?.pages ?? new Map()
    if (!site) sites.push({flag, address, pages})
    return pages
  }
  if (healthAddress) {
    pagesAt('--health-addr', healthAddress)
      .set('/healthz', () => verdict(health.staleness()))
      .set('/readyz', () => verdict(health.unreadiness()))
  }
  if (metricsAddress && metrics)
    pagesAt('--metrics-addr', metricsAddress).set('/metrics', async () => ({
      status: 200,
      ...(await metrics.page()),
    }))
  return sites
}

/** Serves what the request asks for while `run` lasts. An address that cannot be had fails before it begins. */
export async function withMonitoring<T>(
  request: ReconcileRequest,
  listener: ReconcileListener,
  run: (monitoring: Monitoring) => Promise<T>,
): Promise<T> {
  const health = new HealthProbes()
  const metrics = request.metricsAddress && new (await import('./metrics.js')).Metrics()
  const follow = (measured: Measured): void => {
    if (request.healthAddress) health.follow(measured.cache, measured.reconcilers)
    metrics?.follow(measured)
  }
  const monitoring = {health, metrics, follow}
  const servers: Server[] = []
  try {
    for (const site of sitesOf(request, monitoring)) {
      const server = await open(site)
      servers.push(server)
      const {port} = server.address() as AddressInfo
      listener.notice(
        `Serving ${[...site.pages.keys()].join(', ')} on ${addressText({...site.address, port})}.`,
      )
    }
    return await run(monitoring)
  } finally {
    for (const server of servers) server.close().closeAllConnections()
  }
}
