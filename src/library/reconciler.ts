import type {Reconciler as EngineReconciler} from '../engine/reconciler.js'
import {ownChanges, type Trigger} from '../engine/trigger.js'
import {type Action, disruptive} from '../model/action.js'
import {KubevirtClusters, KubevirtMachines} from '../model/capk.js'
import {Clusters, MachinePools, Machines} from '../model/cluster-api.js'
import {Nodes, Pods} from '../model/core.js'
import {BadInput} from '../model/failure.js'
import {VirtualMachineInstances, VirtualMachines} from '../model/kubevirt.js'
import type {KubeObject} from '../model/object.js'
import {type Next, only, type Plan, pauseOf} from '../model/plan.js'
import type {Reader} from '../model/reader.js'
import type {Resource} from '../model/resource.js'
import {getClusterOf} from '../reconcilers/shared/observe.js'
import {clusterChanges, membersOf} from '../reconcilers/shared/triggers.js'

export interface ReconcilerDefinition<Subject extends KubeObject, Facts> {
  /** Lower-case words joined by hyphens. It appears in each item. */
  readonly name: string
  /** The kind that it looks after: a namespaced one, in the management cluster. */
  readonly resource: Resource<Subject>
  /** The controller that does the same job, if any. Nothing is written while its Lease is live. */
  readonly rival?: 'provider' | 'core'
  /** What wakes it, beside changes to the object itself and to its Cluster's pause. */
  readonly triggers?: readonly Trigger[]
  /** Reads what `plan` needs. It is not called for a paused object. */
  observe(reader: Reader, subject: Subject): Promise<Facts>
  /** Pure. It is called again after its actions are done, until it gives none. */
  plan(facts: Facts, now: Date): Plan
}

/** Opaque, so that a reconciler can neither rely on the engine's insides nor leave out a guard. */
export class Reconciler {
  readonly name: string
  readonly #engine: EngineReconciler

  /** @internal */
  constructor(engine: EngineReconciler) {
    this.name = engine.name
    this.#engine = engine
  }

  /** @internal */
  static open(reconciler: Reconciler): EngineReconciler {
    if (reconciler instanceof Reconciler) return reconciler.#engine
    throw new BadInput('One of the reconcilers is no reconciler.', 'Make it with defineReconciler.')
  }
}

/** Deleting one of these takes capacity from a running cluster, whether or not the plan says so. */
const CAPACITY: readonly Resource[] = [
  ...[Clusters, Machines, MachinePools, KubevirtClusters, KubevirtMachines],
  ...[VirtualMachines, VirtualMachineInstances, Nodes, Pods],
]

function withConsent(action: Action): Action {
  const takesDown = action.verb !== 'create' && action.verb !== 'patch'
  return takesDown && CAPACITY.includes(action.resource) ? disruptive(action) : action
}

/** The built-in planners check the pause and mark their disruptions themselves. This does both for any other. */
export function defineReconciler<Subject extends KubeObject, Facts>(
  definition: ReconcilerDefinition<Subject, Facts>,
): Reconciler {
  const {name, resource, rival, triggers = []} = definition
  if (!/^[a-z\d]+(-[a-z\d]+)*$/.test(name ?? ''))
    throw new BadInput(`"${name}" cannot name a reconciler.`, 'Use lower-case words joined by hyphens.')
  if (!resource.namespaced)
    throw new BadInput(`${name} cannot look after ${resource.kind}: that kind is not namespaced.`)
  if (rival !== undefined && rival !== 'provider' && rival !== 'core')
    throw new BadInput(`"${rival}" is no rival.`, 'Use "provider" or "core", or leave it out.')

  const guarded: EngineReconciler<Subject, {pause: Next} | {facts: Facts}> = {
    name,
    resource,
    rival,
    triggers: [ownChanges(resource), clusterChanges(membersOf(resource)), ...triggers],
    async observe(observer, subject) {
      const pause = pauseOf(subject, await getClusterOf(observer, resource, subject))
      return pause ? {pause} : {facts: await definition.observe(observer, subject)}
    },
    plan(observed, now) {
      if ('pause' in observed) return only(observed.pause)
      const {actions, next} = definition.plan(observed.facts, now)
      return {actions: actions.map(withConsent), next}
    },
    report: () => undefined,
  }
  return new Reconciler(guarded)
}
