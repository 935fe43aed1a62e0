// The library. Every name here is a promise for all later releases: docs/library.md describes each,
// and test/integration/library.test.ts pins the list.

export {type Trigger, trigger} from './engine/trigger.js'
export {
  kubevirtCluster,
  kubevirtMachine,
  machineNode,
  machinePool,
  machineTemplate,
  RECONCILERS,
} from './library/built-in.js'
export {defineReconciler, type Reconciler, type ReconcilerDefinition} from './library/reconciler.js'
export {defineResource} from './library/resource.js'
export {type ReconcileOptions, reconcile} from './library/run.js'
export {patchStatus} from './library/status.js'
export {type Action, create, disruptive, patch, remove} from './model/action.js'
export {
  type KubevirtCluster,
  KubevirtClusters,
  type KubevirtMachine,
  KubevirtMachines,
  type KubevirtMachineTemplate,
  KubevirtMachineTemplates,
  vmKey,
} from './model/capk.js'
export {
  type Cluster,
  Clusters,
  type Machine,
  type MachinePool,
  MachinePools,
  Machines,
} from './model/cluster-api.js'
export {type ClusterRef, infraRef, MANAGEMENT, workloadRef} from './model/cluster-ref.js'
export {type Node, Nodes} from './model/core.js'
export {Failure} from './model/failure.js'
export {
  type VirtualMachine,
  type VirtualMachineInstance,
  VirtualMachineInstances,
  VirtualMachines,
} from './model/kubevirt.js'
export type {KubeObject, ObjectKey} from './model/object.js'
export {cannotSee, failed, only, type Plan, settled, waiting} from './model/plan.js'
export type {Reader} from './model/reader.js'
export type {Resource} from './model/resource.js'
export type {Seen} from './model/seen.js'
export type {Item} from './services/reconcile/item.js'
