import * as own from '../reconcilers/index.js'
import {Reconciler} from './reconciler.js'

export const kubevirtCluster: Reconciler = new Reconciler(own.kubevirtCluster)
export const machineTemplate: Reconciler = new Reconciler(own.machineTemplate)
export const kubevirtMachine: Reconciler = new Reconciler(own.kubevirtMachine)
export const machineNode: Reconciler = new Reconciler(own.machineNode)
export const machinePool: Reconciler = new Reconciler(own.machinePool)

/** All that `kubectl capk reconcile` runs. */
export const RECONCILERS: readonly Reconciler[] = Object.freeze([
  kubevirtCluster,
  machineTemplate,
  kubevirtMachine,
  machineNode,
  machinePool,
])
