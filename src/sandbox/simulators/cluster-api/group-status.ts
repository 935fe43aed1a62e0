// What control planes, deployments and sets say of their Machines.
import {isControlPlaneInitialized, isV1beta1, type Machine} from '../../../model/cluster-api.js'
import type {Condition} from '../../../model/conditions.js'
import type {KubeObject} from '../../../model/object.js'
import type {ControlPlane, MachineGroup, MachineSpec} from '../kinds.js'
import {
  activity,
  aggregate,
  holds,
  legacyNo,
  legacySummary,
  legacyYes,
  no,
  summary,
  yes,
} from './conditions.js'
import {missingTemplate, type Turn} from './core.js'
import {asCoreKind, legacyCondition, standardCondition, statusFor} from './status.js'

const having = (machines: readonly Machine[], type: string): number =>
  machines.filter((machine) => holds(standardCondition(machine, type))).length

export function countsOf(machines: readonly Machine[]) {
  return {
    readyReplicas: having(machines, 'Ready'),
    availableReplicas: having(machines, 'Available'),
    upToDateReplicas: having(machines, 'UpToDate'),
  }
}

/** `MachinesReady` and `MachinesUpToDate`, which a Cluster gives a prefix. */
export function machineConditions(machines: readonly Machine[], prefix = ''): Condition[] {
  return ['Ready', 'UpToDate'].map((word) => {
    const type = `${prefix}Machines${word}`
    return machines.length === 0
      ? yes(type, 'NoReplicas')
      : aggregate(type, word, machines, (machine) => standardCondition(machine, word))
  })
}

function commonConditions(machines: readonly Machine[], wanted: number, missing?: string): Condition[] {
  const change = `from ${machines.length} to ${wanted} replicas`
  const obstacle = missing ? ` is blocked because:\n* ${missing} does not exist` : ''
  return [
    no('Remediating'),
    activity('ScalingDown', machines.length > wanted && `Scaling down ${change}`),
    activity('ScalingUp', machines.length < wanted && `Scaling up ${change}${obstacle}`),
    ...machineConditions(machines),
    no('Deleting'),
  ]
}

function legacyConditions(noun: string, machines: readonly Machine[], wanted: number): Condition[] {
  const direction = machines.length < wanted ? 'Up' : 'Down'
  const message = `Scaling ${direction.toLowerCase()} ${noun} to ${wanted} replicas (actual ${machines.length})`
  const unready = machines.filter((machine) => !holds(legacyCondition(machine, 'Ready')))
  const [first] = unready
  const cause = first && legacyCondition(first, 'Ready')
  return [
    legacyYes('MachinesCreated'),
    machines.length === wanted
      ? legacyYes('Resized')
      : legacyNo('Resized', `Scaling${direction}`, message, 'Warning'),
    cause
      ? legacyNo(
          'MachinesReady',
          `${cause.reason} @ Machine/${first.metadata.name}`,
          `${machines.length - unready.length} of ${machines.length} completed`,
          cause.severity,
        )
      : legacyYes('MachinesReady'),
  ]
}

const withReady = (inputs: readonly Condition[]): Condition[] => [legacySummary('Ready', inputs), ...inputs]

export function reportSet(turn: Turn, set: MachineGroup): Promise<KubeObject> {
  const machines = turn.machines.ownedBy(set)
  const {replicas: wanted = 1, template} = set.spec
  const counts = countsOf(machines)
  const {readyReplicas, availableReplicas} = counts
  const status = statusFor(set, {
    standard: commonConditions(machines, wanted, missingTemplate(turn, set, template?.spec)),
    legacy: withReady(legacyConditions('MachineSet', machines, wanted)),
    standardFields: counts,
    legacyFields: {readyReplicas, availableReplicas, fullyLabeledReplicas: machines.length},
  })
  return turn.sets.setStatus(set, {...status, replicas: machines.length})
}

export function reportDeployment(turn: Turn, deployment: MachineGroup): Promise<KubeObject> {
  const sets = turn.sets.ownedBy(deployment)
  const machines = sets.flatMap((set) => turn.machines.ownedBy(set))
  const {replicas: wanted = 1, template} = deployment.spec
  const counts = countsOf(machines)
  const {readyReplicas, availableReplicas} = counts
  const isAvailable = availableReplicas >= wanted
  const shortage = `${availableReplicas} available replicas, at least ${wanted} required (spec.strategy.rollout.maxUnavailable is 0, spec.replicas is ${wanted})`
  const legacyShortage = `Minimum availability requires ${wanted} replicas, current ${availableReplicas} available`
  const status = statusFor(deployment, {
    standard: [
      isAvailable ? yes('Available') : no('Available', 'NotAvailable', shortage),
      no('RollingOut'),
      ...commonConditions(machines, wanted, missingTemplate(turn, deployment, template?.spec)),
    ],
    legacy: withReady([
      isAvailable
        ? legacyYes('Available')
        : legacyNo('Available', 'WaitingForAvailableMachines', legacyShortage, 'Warning'),
      legacySummary(
        'MachineSetReady',
        sets.flatMap((set) => legacyCondition(set, 'Ready') ?? []),
      ),
    ]),
    standardFields: counts,
    legacyFields: {
      readyReplicas,
      availableReplicas,
      updatedReplicas: machines.length,
      unavailableReplicas: Math.max(0, wanted - availableReplicas),
    },
  })
  // v1beta1 counts a Machine only when it is ready.
  const present = isV1beta1(deployment) ? readyReplicas : machines.length
  const phase = machines.length > wanted ? 'ScalingDown' : present < wanted ? 'ScalingUp' : 'Running'
  return turn.deployments.setStatus(deployment, {...status, replicas: machines.length, phase})
}

export function machineSpecOf({spec: {machineTemplate, version}}: ControlPlane): MachineSpec {
  return {version, infrastructureRef: (machineTemplate.spec ?? machineTemplate).infrastructureRef}
}

function controlPlaneAvailable(isInitialized: boolean, machines: readonly Machine[]): Condition {
  const members = machines.filter(({status}) => status?.nodeRef)
  const healthy = having(members, 'EtcdMemberHealthy')
  const quorum = Math.floor(members.length / 2) + 1
  const unavailable = (message: string): Condition => no('Available', 'NotAvailable', message)
  if (!isInitialized) return unavailable('Control plane not yet initialized')
  if (members.length === 0) return unavailable('Waiting for etcd to report the list of members')
  if (healthy >= quorum) return yes('Available')
  return unavailable(
    `* ${healthy} of ${members.length} etcd members are healthy, at least ${quorum} healthy member required for etcd quorum`,
  )
}

export function reportControlPlane(turn: Turn, controlPlane: ControlPlane): Promise<KubeObject> {
  const machines = turn.machines.ownedBy(controlPlane)
  const {replicas: wanted = 1, version} = controlPlane.spec
  const isInitialized = isControlPlaneInitialized(turn.cluster)
  const counts = countsOf(machines)
  const {readyReplicas} = counts
  const health = (type: string, source: string): Condition =>
    aggregate(type, 'Healthy', machines, (machine) => {
      const condition = standardCondition(machine, source)
      return condition && summary(source, [condition])
    })
  const healths = [
    health('EtcdClusterHealthy', 'EtcdMemberHealthy'),
    health('ControlPlaneComponentsHealthy', 'APIServerPodHealthy'),
  ]
  const status = statusFor(controlPlane, {
    standard: [
      controlPlaneAvailable(isInitialized, machines),
      yes('CertificatesAvailable', 'Available'),
      isInitialized ? yes('Initialized') : no('Initialized'),
      ...healths,
      no('RollingOut'),
      ...commonConditions(machines, wanted, missingTemplate(turn, controlPlane, machineSpecOf(controlPlane))),
    ],
    legacy: [
      ...withReady([
        ...legacyConditions('control plane', machines, wanted),
        isInitialized ? legacyYes('Available') : legacyNo('Available', 'WaitingForKubeadmInit'),
        legacyYes('CertificatesAvailable'),
      ]),
      ...healths.map((each) => (holds(each) ? legacyYes(each.type) : each)),
    ],
    standardFields: counts,
    legacyFields: {
      readyReplicas,
      updatedReplicas: machines.length,
      unavailableReplicas: machines.length - readyReplicas,
      ready: isV1beta1(asCoreKind(controlPlane)) ? readyReplicas > 0 : undefined,
    },
    latches: [['initialized', 'controlPlaneInitialized', isInitialized]],
  })
  return turn.controlPlanes.setStatus(controlPlane, {
    ...status,
    replicas: machines.length,
    version: isInitialized ? version : undefined,
  })
}
