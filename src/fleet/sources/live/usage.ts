import {isApiError, NotServed} from '../../../kube/errors.js'
import type {Registry} from '../../../kube/registry.js'
import {CLUSTER_LABEL} from '../../../model/cluster-api.js'
import type {InfraRef} from '../../../model/cluster-ref.js'
import {Failure} from '../../../model/failure.js'
import {type KubeObject, keyText, type ObjectKey} from '../../../model/object.js'
import {parseQuantity} from '../../../model/quantity.js'
import {defineResource} from '../../../model/resource.js'
import {isLabelValue} from '../../../model/selector.js'

export interface Usage {
  readonly cpuCores: number
  readonly memoryBytes: number
}

interface Amounts {
  readonly usage?: {readonly cpu?: string; readonly memory?: string}
}

type Metrics = KubeObject & Amounts & {readonly containers?: readonly Amounts[]}

const GROUP = 'metrics.k8s.io'
const NodeMetrics = defineResource<Metrics>(GROUP, ['v1beta1'], 'NodeMetrics', {
  plural: 'nodes',
  namespaced: false,
})
const PodMetrics = defineResource<Metrics>(GROUP, ['v1beta1'], 'PodMetrics', {plural: 'pods'})
const VM_LABEL = 'vm.kubevirt.io/name'
/** How often metrics-server itself measures. */
const POLL_MS = 15_000
const RETRY_MS = 120_000

function usageIn(metrics: Metrics): Usage {
  const total = (what: 'cpu' | 'memory'): number =>
    (metrics.containers ?? [metrics]).reduce((sum, {usage}) => sum + (parseQuantity(usage?.[what]) || 0), 0)
  return {cpuCores: total('cpu'), memoryBytes: total('memory')}
}

export interface Metered {
  readonly cluster: ObjectKey
  readonly site?: {readonly infra: InfraRef; readonly namespace: string | undefined}
}

interface Reading {
  readonly byName: ReadonlyMap<string, Usage>
  readonly dueAt: number
  readonly triedSite: boolean
}

/** CPU and memory by Node from the workload cluster, or failing that by launcher pod from the infra cluster. */
export class Meters {
  private readonly readings = new Map<string, Reading>()
  private readonly running = new Set<string>()

  constructor(
    private readonly registry: Registry,
    private readonly onReading: (clusterId: string) => void,
  ) {}

  get isBusy(): boolean {
    return this.running.size > 0
  }

  usageOf(clusterId: string, name: string): Usage | undefined {
    return this.readings.get(clusterId)?.byName.get(name)
  }

  /** Reads those that are due. A reading that nobody has asked to renew is dropped rather than shown old. */
  advance(wanted: readonly Metered[]): void {
    for (const metered of wanted) {
      const id = keyText(metered.cluster)
      const last = this.readings.get(id)
      const hasNewWay = last?.byName.size === 0 && metered.site && !last.triedSite
      if (!this.running.has(id) && (!last || hasNewWay || last.dueAt <= performance.now()))
        void this.read(id, metered)
    }
    for (const [id, {dueAt}] of this.readings) {
      if (performance.now() < dueAt + POLL_MS) continue
      this.readings.delete(id)
      this.onReading(id)
    }
  }

  private async read(id: string, {cluster, site}: Metered): Promise<void> {
    const {registry} = this
    let waitMs = RETRY_MS
    const attempt = (list: () => Promise<{items: Metrics[]}>): Promise<Metrics[]> =>
      list().then(
        ({items}) => {
          waitMs = POLL_MS
          return items
        },
        (error: unknown) => {
          // Closing cancels the read of a kubeconfig, and nobody is left to hear of that.
          if (!(error instanceof Failure || registry.management.server.closed.aborted)) throw error
          if (!(error instanceof NotServed || isApiError(error, 'forbidden'))) waitMs = POLL_MS
          return []
        },
      )
    this.running.add(id)
    let items = await attempt(async () =>
      (await registry.client({role: 'workload', cluster})).list(NodeMetrics),
    )
    let nameOf = ({metadata}: Metrics): string => metadata.name
    if (items.length === 0 && site && isLabelValue(cluster.name)) {
      const scope = {namespace: site.namespace, labelSelector: `${CLUSTER_LABEL}=${cluster.name},${VM_LABEL}`}
      items = await attempt(async () => (await registry.client(site.infra)).list(PodMetrics, scope))
      nameOf = ({metadata}) => metadata.labels?.[VM_LABEL] ?? ''
    }
    const hadAny = Boolean(this.readings.get(id)?.byName.size)
    const byName = new Map(items.map((item) => [nameOf(item), usageIn(item)]))
    this.readings.set(id, {byName, dueAt: performance.now() + waitMs, triedSite: site !== undefined})
    this.running.delete(id)
    if (hadAny || byName.size > 0) this.onReading(id)
  }
}
