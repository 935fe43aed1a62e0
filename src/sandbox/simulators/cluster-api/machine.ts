import {isApiError} from '../../../kube/errors.js'
import type {KubevirtMachine} from '../../../model/capk.js'
import {
  hasPausedAnnotation,
  isInfrastructureReady,
  isV1beta1,
  type Machine,
} from '../../../model/cluster-api.js'
import {fails} from '../../../model/conditions.js'
import {type Node, Nodes, Pods} from '../../../model/core.js'
import {isDeleting, keyOf, keyText, ownerOf} from '../../../model/object.js'
import {controlledBy, type Site} from '../site.js'
import {bootstrap} from './bootstrap.js'
import {
  adopt,
  clusterLabel,
  infrastructureCondition,
  nodeNamed,
  referred,
  statusFor,
  type Turn,
  verdict,
} from './core.js'

const FINALIZER = 'machine.cluster.x-k8s.io'
const DRAIN_RETRY_MS = 1000

/** Gives the pods that a disruption budget keeps on the Node. */
async function drain(site: Site, node: Node): Promise<string[]> {
  await (await site.table(Nodes)).patch(node, {spec: {unschedulable: true}})
  const pods = (await site.table(Pods)).store
    .all()
    .filter(
      (pod) =>
        pod.spec?.nodeName === node.metadata.name &&
        !isDeleting(pod) &&
        !ownerOf(pod, {group: 'apps', kind: 'DaemonSet'}),
    )
  const kept: string[] = []
  for (const pod of pods) {
    try {
      await site.client.call(Pods, {
        verb: 'create',
        method: 'POST',
        key: keyOf(pod),
        subresource: 'eviction',
        headers: {'content-type': 'application/json'},
        body: JSON.stringify({apiVersion: 'policy/v1', kind: 'Eviction', metadata: keyOf(pod)}),
        retry: false,
      })
    } catch (error) {
      if (!isApiError(error, 'throttled')) throw error
      kept.push(keyText(pod.metadata))
    }
  }
  return kept
}

async function dismantle(turn: Turn, machine: Machine): Promise<void> {
  const {cluster, machines, infraMachines, configs, workload} = turn
  const node = await nodeNamed(turn, machine.status?.nodeRef?.name ?? machine.spec.infrastructureRef?.name)
  const kept = workload && node && !isDeleting(cluster) ? await drain(workload.site, node) : []
  const blocked = fails('DrainingSucceeded', 'Draining', `A disruption budget keeps ${kept.join(', ')}`)
  const conditions = [fails('Ready', 'Deleting'), ...(kept.length > 0 ? [blocked] : [])]
  const current = await machines.setStatus(machine, {...statusFor(machine, {conditions}), phase: 'Deleting'})
  if (kept.length > 0) return turn.wakeIn(DRAIN_RETRY_MS)

  const provider = referred(infraMachines, machine, machine.spec.infrastructureRef)
  if (provider) return infraMachines.delete(provider)
  const config = referred(configs, machine, machine.spec.bootstrap?.configRef)
  if (config) return configs.delete(config)
  if (node) await workload?.site.client.delete(Nodes, keyOf(node))
  await machines.release(current, FINALIZER)
}

function phaseOf(machine: Machine, provider: KubevirtMachine | undefined, isProvisioned: boolean): string {
  if (isV1beta1(machine) && (provider?.status?.failureReason || machine.status?.phase === 'Failed'))
    return 'Failed'
  if (isProvisioned) return machine.status?.nodeRef ? 'Running' : 'Provisioned'
  return machine.spec.bootstrap?.dataSecretName ? 'Provisioning' : 'Pending'
}

/** Leaves the Node, and `status.nodeRef`, to the product. */
export async function tendMachine(turn: Turn, found: Machine): Promise<void> {
  const {cluster, machines, infraMachines} = turn
  if (hasPausedAnnotation(found)) return
  if (isDeleting(found)) return dismantle(turn, found)
  const held = await machines.hold(found, FINALIZER)
  const unowned = referred(infraMachines, held, held.spec.infrastructureRef)
  const provider = unowned && (await adopt(infraMachines, unowned, cluster, controlledBy(held)))
  const providerID = provider?.status?.ready ? provider.spec?.providerID : undefined
  const dataSecretName = await bootstrap(turn, held)
  const machine = await machines.patch(held, {
    metadata: {labels: clusterLabel(cluster)},
    spec: {providerID, bootstrap: {dataSecretName}},
  })

  const isProvisioned = providerID !== undefined || isInfrastructureReady(machine)
  const hasData = dataSecretName !== undefined
  const bootstrapped = verdict(
    isV1beta1(machine) ? 'BootstrapReady' : 'BootstrapConfigReady',
    hasData,
    'WaitingForDataSecret',
  )
  const infrastructure = infrastructureCondition(provider, isProvisioned)
  const status = statusFor(machine, {
    conditions: [bootstrapped, infrastructure, {...(hasData ? infrastructure : bootstrapped), type: 'Ready'}],
    latches: [
      ['bootstrapReady', 'bootstrapDataSecretCreated', hasData],
      ['infrastructureReady', 'infrastructureProvisioned', isProvisioned],
    ],
    legacy: {
      failureReason: provider?.status?.failureReason,
      failureMessage: provider?.status?.failureMessage,
    },
  })
  await machines.setStatus(machine, {
    ...status,
    phase: phaseOf(machine, provider, isProvisioned),
    addresses: isProvisioned ? provider?.status?.addresses : undefined,
  })
}
