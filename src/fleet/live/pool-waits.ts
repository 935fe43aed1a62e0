import {PassView} from '../../engine/pass-view.js'
import type {MachinePool} from '../../model/cluster-api.js'
import {workloadRef} from '../../model/cluster-ref.js'
import {Nodes} from '../../model/core.js'
import {keyText} from '../../model/object.js'
import {ifPresent} from '../../model/seen.js'
import {observePool} from '../../reconcilers/machine-pool/observe.js'
import type {ClusterCache} from '../../watch/cluster-cache.js'
import {poolWait} from '../pool-wait.js'
import type {Wait} from '../tree.js'

/** What each MachinePool waits for. That takes its workload cluster's Nodes, so it arrives after the row. */
export class PoolWaits {
  private waits = new Map<string, Wait | undefined>()
  private readonly running = new Set<string>()

  constructor(
    private readonly cache: ClusterCache,
    private readonly signal: AbortSignal,
    private readonly onChange: () => void,
  ) {}

  get isBusy(): boolean {
    return this.running.size > 0
  }

  of(pool: MachinePool): Wait | undefined {
    return this.waits.get(keyText(pool.metadata))
  }

  advance(pools: readonly MachinePool[]): void {
    this.waits = new Map(pools.map((pool) => [keyText(pool.metadata), this.of(pool)]))
    for (const pool of pools) if (!this.running.has(keyText(pool.metadata))) void this.judge(pool)
  }

  private async judge(pool: MachinePool): Promise<void> {
    const {cache, signal} = this
    const id = keyText(pool.metadata)
    this.running.add(id)
    try {
      const facts = await observePool(new PassView(cache, {signal}), pool)
      const nodes = pool.spec.providerIDList?.length
        ? ifPresent(await cache.list(workloadRef(pool, pool.spec.clusterName), Nodes, {}))
        : []
      const wait = poolWait(facts, new Date(), nodes)
      const isNew = wait?.message !== this.of(pool)?.message
      this.waits.set(id, wait)
      if (isNew) this.onChange()
    } catch (error) {
      if (!signal.aborted) throw error
    } finally {
      this.running.delete(id)
    }
  }
}
