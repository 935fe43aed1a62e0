import {type Cluster, isControlPlaneMachine, type MachinePool} from '../../../model/cluster-api.js'
import type {Condition} from '../../../model/conditions.js'
import type {KubeObject} from '../../../model/object.js'
import {
  activity,
  aggregate,
  bullet,
  holds,
  legacyNo,
  legacySummary,
  legacyYes,
  mirror,
  no,
  summary,
  yes,
} from './conditions.js'
import {membersOf, referred, type Turn} from './core.js'
import {countsOf, machineConditions} from './group-status.js'
import {infrastructureReady, legacyCondition, standardCondition, statusFor} from './status.js'

/** The two steps that a Cluster never takes back. */
export interface Progress {
  readonly isProvisioned: boolean
  readonly isInitialized: boolean
}

const sum = (numbers: readonly number[]): number => numbers.reduce((total, each) => total + each, 0)

function scaling(type: string, groups: readonly KubeObject[]): Condition {
  const lines = groups.flatMap((group) => {
    const condition = standardCondition(group, type)
    return holds(condition) ? bullet(`${group.kind} ${group.metadata.name}`, condition?.message) : []
  })
  return activity(type, lines.join('\n'))
}

function workerCounts(
  turn: Turn,
  deployments: readonly {spec: {replicas?: number}}[],
  pools: readonly MachinePool[],
) {
  const machines = membersOf(turn.machines, turn.cluster).filter((machine) => !isControlPlaneMachine(machine))
  const pooled = sum(pools.map(({status}) => status?.replicas ?? 0))
  const matched = sum(pools.map(({status}) => status?.nodeRefs?.length ?? 0))
  const {readyReplicas, availableReplicas, upToDateReplicas} = countsOf(machines)
  return {
    desiredReplicas: sum([...deployments, ...pools].map(({spec}) => spec.replicas ?? 1)),
    replicas: machines.length + pooled,
    readyReplicas: readyReplicas + matched,
    availableReplicas: availableReplicas + matched,
    upToDateReplicas: upToDateReplicas + pooled,
  }
}

export function reportCluster(turn: Turn, {isProvisioned, isInitialized}: Progress): Promise<Cluster> {
  const {cluster} = turn
  const {infrastructureRef, controlPlaneRef} = cluster.spec ?? {}
  const provider = referred(turn.infraClusters, cluster, infrastructureRef)
  const controlPlane = referred(turn.controlPlanes, cluster, controlPlaneRef)
  const deployments = membersOf(turn.deployments, cluster)
  const machines = membersOf(turn.machines, cluster)
  const controlMachines = machines.filter(isControlPlaneMachine)
  const groups = [...(controlPlane ? [controlPlane] : []), ...deployments]

  const infrastructure = infrastructureReady(infrastructureRef?.kind, provider, isProvisioned)
  const controlPlaneAvailable = controlPlane && standardCondition(controlPlane, 'Available')
  const controlPlaneReady = controlPlane && legacyCondition(controlPlane, 'Ready')
  const availability = [
    isInitialized && turn.isReachable()
      ? yes('RemoteConnectionProbe', 'ProbeSucceeded')
      : no('RemoteConnectionProbe', 'ProbeFailed', 'Remote connection probe failed'),
    infrastructure.standard,
    ...(controlPlaneAvailable ? [mirror('ControlPlaneAvailable', controlPlaneAvailable)] : []),
    deployments.length === 0
      ? yes('WorkersAvailable', 'NoWorkers')
      : aggregate('WorkersAvailable', 'Available', deployments, (each) =>
          standardCondition(each, 'Available'),
        ),
  ]
  const legacy = [
    infrastructure.legacy,
    ...(controlPlaneReady ? [legacySummary('ControlPlaneReady', [controlPlaneReady])] : []),
  ]
  const type = 'ControlPlaneInitialized'
  const status = statusFor(cluster, {
    standard: [
      summary('Available', availability),
      ...availability,
      isInitialized
        ? yes(type, 'Initialized')
        : no(type, 'NotInitialized', 'Control plane not yet initialized'),
      no('RollingOut'),
      no('Remediating'),
      scaling('ScalingDown', groups),
      scaling('ScalingUp', groups),
      ...machineConditions(controlMachines, 'ControlPlane'),
      ...machineConditions(
        machines.filter((machine) => !isControlPlaneMachine(machine)),
        'Worker',
      ),
      no('Deleting'),
    ],
    legacy: [
      legacySummary('Ready', legacy),
      isInitialized ? legacyYes(type) : legacyNo(type, 'WaitingForControlPlaneProviderInitialized'),
      ...legacy,
    ],
    standardFields: {
      controlPlane: {
        desiredReplicas: controlPlane && (controlPlane.spec.replicas ?? 1),
        replicas: controlMachines.length,
        ...countsOf(controlMachines),
      },
      workers: workerCounts(turn, deployments, membersOf(turn.pools, cluster)),
    },
    latches: [
      ['infrastructureReady', 'infrastructureProvisioned', isProvisioned],
      ['controlPlaneReady', 'controlPlaneInitialized', isInitialized],
    ],
  })
  return turn.clusters.setStatus(cluster, {...status, phase: isProvisioned ? 'Provisioned' : 'Provisioning'})
}

/** `part` is what the deletion waits for: `Workers`, `ControlPlane` or `Infrastructure`. */
export function reportClusterDeletion(
  {clusters, cluster}: Turn,
  part: string,
  message: string,
): Promise<Cluster> {
  const deleting = yes('Deleting', `WaitingFor${part}Deletion`, message)
  const status = statusFor(cluster, {
    standard: [no('Available', 'NotAvailable', bullet('Deleting', message)), deleting],
  })
  return clusters.setStatus(cluster, {...status, phase: 'Deleting'})
}
