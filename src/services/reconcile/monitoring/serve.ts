import type {ListenAddress} from '../../../model/listen-address.js'
import {addressText, type Page, type Pages, type Site, whileServing} from '../../pages.js'
import type {ReconcileListener, ReconcileRequest} from '../request.js'
import {HealthProbes} from './health.js'
import type {Measured, Metrics} from './metrics.js'

export interface Monitoring {
  readonly health: HealthProbes
  readonly metrics?: Metrics
  follow(run: Measured): void
}

function verdict(faults: readonly string[]): Page {
  return faults.length > 0 ? {status: 503, text: `${faults.join('\n')}\n`} : {status: 200, text: 'ok'}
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

/** Serves what the request asks for while `run` lasts. */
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
  return whileServing(
    sitesOf(request, monitoring),
    (text) => listener.notice(text),
    () => run(monitoring),
  )
}
