import type {Reconciler} from '../../../engine/reconciler.js'
import {formatDuration} from '../../../model/duration.js'
import {explain} from '../../../model/failure.js'
import type {KubeObject} from '../../../model/object.js'
import {qualifiedName} from '../../../model/resource.js'
import type {ClusterCache} from '../../../watch/cluster-cache.js'
import type {Source} from '../../../watch/source.js'
import {isEssential} from '../targets.js'

/** Longer than the pause before a broken watch is first opened again. */
const STALE_AFTER_MS = 5000

/**
 * What the probes say. Only the management cluster's watches count, since one tenant's dead cluster is
 * no reason to restart everyone's controller. Leases do not count: a standby is healthy and ready.
 */
export class HealthProbes {
  private readonly broken = new Map<Source<KubeObject>, {readonly since: number; readonly why?: string}>()
  private readonly unlisted = new Map<Source<KubeObject>, string>()
  private isStarted = false

  follow(cache: ClusterCache, reconcilers: readonly Reconciler[]): void {
    const needed = reconcilers.filter(isEssential).map(({resource}) => resource)
    cache.listen({
      onTransition: (transition, source) => {
        if (source.client !== cache.registry.management) return
        const {type} = transition
        const before = this.broken.get(source)
        const why = 'error' in transition && transition.error ? explain(transition.error) : before?.why
        if (type === 'ended' || type === 'backoff' || type === 'relisting')
          this.broken.set(source, {since: before?.since ?? performance.now(), why})
        else this.broken.delete(source)

        if (type === 'synced') this.unlisted.delete(source)
        if ((type === 'forbidden' || type === 'not-served') && needed.includes(source.resource))
          this.unlisted.set(source, why ?? type)
      },
    })
  }

  /** The first lists are in, and the Leases have been read. */
  start(): void {
    this.isStarted = true
  }

  /** Why `/healthz` is false, if it is. */
  staleness(): string[] {
    return [...this.broken].flatMap(([{resource}, {since, why = ''}]) => {
      const ageMs = performance.now() - since
      if (ageMs < STALE_AFTER_MS) return []
      return `The watch of ${qualifiedName(resource)} has been stale for ${formatDuration(ageMs)}. ${why}`.trim()
    })
  }

  /** Why `/readyz` is false, if it is. A restart brings no CRD and no right, so those count only here. */
  unreadiness(): string[] {
    return [...(this.isStarted ? [] : ['It is starting.']), ...this.unlisted.values(), ...this.staleness()]
  }
}
