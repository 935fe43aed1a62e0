import {
  isControlPlaneInitialized,
  isControlPlaneMachine,
  isInfrastructureReady,
  isV1beta1,
  type Machine,
} from '../../../model/cluster-api.js'
import type {Condition} from '../../../model/conditions.js'
import type {MergePatch} from '../../../model/merge-patch.js'
import {isDeleting, timestamp} from '../../../model/object.js'
import type {Computer} from '../kinds.js'
import {
  bullet,
  find,
  holds,
  legacyNo,
  legacySummary,
  legacyYes,
  no,
  summary,
  unknown,
  yes,
} from './conditions.js'
import {referred, type Turn} from './core.js'
import {type Both, infrastructureReady, standardCondition, statusFor} from './status.js'

const POD_CONDITIONS = ['APIServer', 'ControllerManager', 'Scheduler', 'Etcd'].map(
  (pod) => `${pod}PodHealthy`,
)
const PRESSURES = ['MemoryPressure', 'DiskPressure', 'PIDPressure']

/** How far a deletion has come. */
export interface Deletion {
  readonly stage: string
  readonly message: string
  readonly legacy: readonly Condition[]
  readonly startTimes?: MergePatch
}

function bootstrapReady({configs}: Turn, machine: Machine): Both {
  const type = 'BootstrapConfigReady'
  const {configRef, dataSecretName} = machine.spec.bootstrap ?? {}
  if (dataSecretName !== undefined) {
    return {
      standard: yes(type, configRef ? 'Ready' : 'DataSecretProvided'),
      legacy: legacyYes('BootstrapReady'),
    }
  }
  const config = referred(configs, machine, configRef)
  return {
    standard: config
      ? no(type, 'NotReady', standardCondition(config, 'Ready')?.message)
      : no(type, 'DoesNotExist', `${configRef?.kind} does not exist`),
    legacy: legacyNo('BootstrapReady', 'WaitingForDataSecret'),
  }
}

function nodeHealthy({cluster}: Turn, {spec, status}: Machine, node: Computer | undefined): Condition {
  const type = 'NodeHealthy'
  const waiting = (what: string): Condition => unknown(type, 'InspectionFailed', `Waiting for ${what}`)
  if (!isInfrastructureReady(cluster)) return waiting('Cluster status.infrastructureReady to be true')
  if (!isControlPlaneInitialized(cluster)) return waiting('Cluster control plane to be initialized')
  if (!node && status?.nodeRef)
    return no(
      type,
      'NodeDeleted',
      `Node ${status.nodeRef.name} has been deleted while the Machine still exists`,
    )
  if (!node) {
    return spec.providerID
      ? waiting(`a Node with spec.providerID ${spec.providerID} to exist`)
      : waiting(`${spec.infrastructureRef?.kind} to report spec.providerID`)
  }
  const troubles = (node.status?.conditions ?? []).filter(({type, status}) =>
    type === 'Ready' ? status !== 'True' : PRESSURES.includes(type) && status !== 'False',
  )
  const said = ({status, message}: Condition): string => message || `Condition is ${status}`
  const isUnanimous = troubles.length > PRESSURES.length && new Set(troubles.map(said)).size === 1
  const message = (isUnanimous ? troubles.slice(0, 1) : troubles)
    .map((trouble) => bullet(`Node.${isUnanimous ? 'AllConditions' : trouble.type}`, said(trouble)))
    .join('\n')
  if (troubles.length === 0) return yes(type)
  return troubles.every(({status}) => status === 'Unknown')
    ? unknown(type, 'NodeHealthyUnknown', message)
    : no(type, 'NodeNotHealthy', message)
}

/** What the control plane's controller writes. No pod runs here, so each is as well as its Node. */
function componentConditions(node: Computer | undefined, health: Condition): Both[] {
  const isUp = holds(find(node?.status?.conditions, 'Ready'))
  const message = node ? 'Node is unreachable' : (health.message ?? '')
  return [...POD_CONDITIONS, 'EtcdMemberHealthy'].map((type) => {
    const isPod = POD_CONDITIONS.includes(type)
    return isUp
      ? {standard: yes(type, isPod ? 'Running' : 'Healthy'), legacy: legacyYes(type)}
      : {
          standard: unknown(type, 'InspectionFailed', message),
          legacy: unknown(type, isPod ? 'PodInspectionFailed' : 'MemberInspectionFailed', message),
        }
  })
}

function phaseOf(machine: Machine, hasFailed: boolean, isProvisioned: boolean): string {
  if (isDeleting(machine)) return 'Deleting'
  if (isV1beta1(machine) && (hasFailed || machine.status?.phase === 'Failed')) return 'Failed'
  if (isProvisioned) return machine.status?.nodeRef ? 'Running' : 'Provisioned'
  return machine.spec.bootstrap?.dataSecretName ? 'Provisioning' : 'Pending'
}

/** Leaves to the plugin `status.nodeRef`, the standard `NodeReady` and the legacy `NodeHealthy`. */
export function reportMachine(turn: Turn, machine: Machine, deletion?: Deletion): Promise<Machine> {
  const {infrastructureRef, providerID, bootstrap} = machine.spec
  const provider = referred(turn.infraMachines, machine, infrastructureRef)
  const isProvisioned =
    (provider?.status?.ready && providerID !== undefined) || isInfrastructureReady(machine)
  const node = turn.nodes.get({name: machine.status?.nodeRef?.name ?? ''})

  const bootstrapped = bootstrapReady(turn, machine)
  const infrastructure = infrastructureReady(infrastructureRef?.kind, provider, isProvisioned)
  const health = nodeHealthy(turn, machine, node)
  const components = isControlPlaneMachine(machine) ? componentConditions(node, health) : []
  const ready = summary('Ready', [
    ...(deletion ? [no('Deleting', '', `Machine deletion in progress, stage: ${deletion.stage}`)] : []),
    bootstrapped.standard,
    infrastructure.standard,
    health,
    ...components.slice(0, 1).map(({standard}) => ({...standard, type: 'Control plane components'})),
  ])
  const legacy = [...(deletion?.legacy ?? []), bootstrapped.legacy, infrastructure.legacy]
  const {failureReason, failureMessage, addresses} = provider?.status ?? {}
  const phase = phaseOf(machine, Boolean(failureReason), isProvisioned)
  const status = statusFor(machine, {
    standard: [
      holds(ready) ? yes('Available') : no('Available', 'NotReady'),
      ready,
      yes('UpToDate'),
      bootstrapped.standard,
      infrastructure.standard,
      health,
      ...components.map(({standard}) => standard),
      ...(isV1beta1(machine) ? [] : [no('Updating')]),
      deletion ? yes('Deleting', deletion.stage, deletion.message) : no('Deleting'),
    ],
    legacy: [legacySummary('Ready', legacy), ...legacy, ...components.map((both) => both.legacy)],
    legacyFields: {failureReason, failureMessage},
    latches: [
      ['bootstrapReady', 'bootstrapDataSecretCreated', bootstrap?.dataSecretName !== undefined],
      ['infrastructureReady', 'infrastructureProvisioned', isProvisioned],
    ],
  })
  return turn.machines.setStatus(machine, {
    ...status,
    phase,
    lastUpdated: phase === machine.status?.phase ? undefined : timestamp(new Date()),
    addresses: isProvisioned ? addresses : undefined,
    deletion: deletion?.startTimes,
  })
}
