import {childController} from '../kube/abort.js'
import {KubevirtMachines} from '../model/capk.js'
import {CLUSTER_LABEL, Machines} from '../model/cluster-api.js'
import {conditionOf} from '../model/conditions.js'
import {VirtualMachines} from '../model/kubevirt.js'
import {keyOf} from '../model/object.js'
import type {Fleet} from '../sandbox/fleet.js'
import type {ClusterDesign} from '../sandbox/manifests.js'
import {RESERVED_HOST} from '../sandbox/simulators/kubevirt/hosts.js'
import type {Pace} from '../sandbox/simulators/simulator.js'
import {until} from '../sandbox/until.js'
import {setHostDown, stageFaults} from '../sandbox/vm-controls.js'
import type {ReconcileRequest} from './reconcile/request.js'
import {reconcile} from './reconcile/run.js'

export const WATCHABLE_PACE: Pace = {stepMs: 250, bootstrapMs: 1000}
export const HEALTHY_CLUSTER: ClusterDesign = {name: 'blue', workers: 2, pooled: 2, persistent: true}

const namespace = 'staging'
const STUCK: ClusterDesign = {namespace, name: 'green', faults: {workers: ['unschedulable']}}
const DOWN: ClusterDesign = {namespace, name: 'red', workers: 0}
const HOSTED: ClusterDesign = {namespace, name: 'violet', hosted: true}
const STRANDED: ClusterDesign = {namespace, name: 'amber', workers: 3, workerHost: RESERVED_HOST}
/** The control planes of green and red, violet's worker, and all of amber. */
const JOINING = 7

/** With no environment, so that neither a proxy nor a pod's own account comes into it. */
export function requestFor(fleet: Fleet, mode: ReconcileRequest['mode']): ReconcileRequest {
  return {kubeconfig: fleet.kubeconfig, env: {}, objects: [], mode}
}

async function hasComeAsFarAsItCan({management: {client}}: Fleet): Promise<boolean> {
  const machines = (await client.list(Machines, {namespace})).items
  const providers = (await client.list(KubevirtMachines, {namespace})).items
  return (
    machines.filter(({status}) => status?.phase === 'Running').length === JOINING &&
    providers.filter(({status}) => status?.nodeupdated).length === JOINING &&
    providers.some((provider) => conditionOf(provider, 'VMProvisioned')?.reason === 'Unschedulable')
  )
}

/** Brings up more clusters in a namespace of their own, and then stops one's API server and another's host. */
export async function stageTrouble(fleet: Fleet, signal: AbortSignal): Promise<void> {
  for (const design of [STUCK, DOWN, HOSTED, STRANDED]) await fleet.addCluster(design)
  const running = childController(signal)
  const controller = reconcile(
    {...requestFor(fleet, 'watch'), namespace},
    {notice: () => {}},
    running.signal,
  ).catch((error) => running.abort(error))
  try {
    await until(`the clusters in ${namespace}`, () => hasComeAsFarAsItCan(fleet), running.signal)
  } finally {
    running.abort()
    await controller
  }
  const {client} = fleet.infra
  const {items} = await client.list(VirtualMachines, {labelSelector: `${CLUSTER_LABEL}=${DOWN.name}`})
  for (const vm of items) await stageFaults(client, keyOf(vm), ['api-down'])
  await setHostDown(client, RESERVED_HOST, true)
}
