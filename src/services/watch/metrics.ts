import {Gauge, Registry} from 'prom-client'
import {WORST_FIRST} from '../../diagnose/description.js'
import {kubeconfigSecretOf} from '../../model/cluster-ref.js'
import {keyText} from '../../model/object.js'
import {epochOf} from '../../model/time.js'
import type {Page} from '../pages.js'
import type {FleetWatch} from './fleet-watch.js'

const HEALTHS = [...WORST_FIRST, 'ready'] as const
const OF_BLOCKERS = ['namespace', 'cluster', 'reason', 'severity']

/** Each scrape starts from an empty registry, so no series outlives what it tells of. */
export async function metricsPage({store, source, sources}: FleetWatch): Promise<Page> {
  const registry = new Registry()
  const gauge = (name: string, help: string, labelNames: readonly string[]): Gauge =>
    new Gauge({name, help, labelNames, registers: [registry]})

  const health = gauge('capk_cluster_health', '1 for the health that a cluster has.', [
    'namespace',
    'cluster',
    'health',
  ])
  for (const [{namespace = '', name: cluster}, own] of store.health())
    for (const one of HEALTHS) health.set({namespace, cluster, health: one}, Number(one === own))

  const count = gauge('capk_blockers', 'Machines, groups and clusters that are held up.', OF_BLOCKERS)
  const age = gauge('capk_blocker_oldest_age_seconds', 'How long the oldest of them has been.', OF_BLOCKERS)
  const now = source.now().getTime()
  const oldestLast = store.entries
    .map(({blocker, seenAt}) => ({blocker, since: epochOf(blocker.since) || seenAt.getTime()}))
    .sort((a, b) => b.since - a.since)
  for (const {blocker, since} of oldestLast) {
    const {subject, clusterName: cluster, reason, severity} = blocker
    const labels = {namespace: subject.namespace ?? '', cluster, reason, severity}
    count.inc(labels)
    age.set(labels, Math.max(0, Math.round((now - since) / 1000)))
  }

  const stale = gauge('capk_source_stale', '1 while a cluster cannot be followed.', ['role', 'cluster'])
  for (const {cluster, problem} of sources.values()) {
    const key = cluster.role === 'workload' ? cluster.cluster : kubeconfigSecretOf(cluster)
    stale.set({role: cluster.role, cluster: key ? keyText(key) : ''}, Number(problem !== undefined))
  }
  return {status: 200, text: await registry.metrics(), type: registry.contentType}
}
