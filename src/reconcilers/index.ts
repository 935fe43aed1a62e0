import type {Reconciler} from '../engine/reconciler.js'
import {KubevirtClusters, KubevirtMachines, KubevirtMachineTemplates} from '../model/capk.js'
import {MachinePools, Machines} from '../model/cluster-api.js'
import {observeCluster} from './kubevirt-cluster/observe.js'
import {planCluster} from './kubevirt-cluster/plan.js'
import {reportCluster} from './kubevirt-cluster/report.js'
import {clusterTriggers} from './kubevirt-cluster/watches.js'
import {isUnderEviction} from './kubevirt-machine/eviction-marks.js'
import {observeMachine} from './kubevirt-machine/observe.js'
import {planMachine} from './kubevirt-machine/plan.js'
import {reportMachine} from './kubevirt-machine/report.js'
import {machineTriggers} from './kubevirt-machine/watches.js'
import {observeMachineNode} from './machine-node/observe.js'
import {planMachineNode} from './machine-node/plan.js'
import {reportMachineNode} from './machine-node/report.js'
import {machineNodeTriggers} from './machine-node/watches.js'
import {observePool} from './machine-pool/observe.js'
import {planPool} from './machine-pool/plan.js'
import {reportPool} from './machine-pool/report.js'
import {poolTriggers} from './machine-pool/watches.js'
import {observeTemplate, planTemplate, reportTemplate, templateTriggers} from './machine-template/capacity.js'

export const kubevirtCluster = {
  name: 'kubevirt-cluster',
  resource: KubevirtClusters,
  rival: 'provider',
  triggers: clusterTriggers,
  observe: observeCluster,
  plan: planCluster,
  report: reportCluster,
} satisfies Reconciler

export const kubevirtMachine = {
  name: 'kubevirt-machine',
  resource: KubevirtMachines,
  rival: 'provider',
  triggers: machineTriggers,
  observe: observeMachine,
  plan: planMachine,
  report: reportMachine,
  isDisrupted: isUnderEviction,
} satisfies Reconciler

export const machineTemplate = {
  name: 'machine-template',
  resource: KubevirtMachineTemplates,
  rival: 'provider',
  triggers: templateTriggers,
  observe: observeTemplate,
  plan: planTemplate,
  report: reportTemplate,
} satisfies Reconciler

export const machinePool = {
  name: 'machine-pool',
  resource: MachinePools,
  rival: 'core',
  triggers: poolTriggers,
  observe: observePool,
  plan: planPool,
  report: reportPool,
} satisfies Reconciler

export const machineNode = {
  name: 'machine-node',
  resource: Machines,
  rival: 'core',
  triggers: machineNodeTriggers,
  observe: observeMachineNode,
  plan: planMachineNode,
  report: reportMachineNode,
} satisfies Reconciler

/** In the order in which their objects come to life. */
export const RECONCILERS: readonly Reconciler[] = [
  kubevirtCluster,
  machineTemplate,
  kubevirtMachine,
  machineNode,
  machinePool,
]
