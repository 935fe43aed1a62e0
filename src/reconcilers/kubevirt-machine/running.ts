import {patch, refTo} from '../../model/action.js'
import {KubevirtMachines} from '../../model/capk.js'
import {MANAGEMENT, workloadRef} from '../../model/cluster-ref.js'
import {type ConditionUpdate, conditionOf, fails, holds, isTrue} from '../../model/conditions.js'
import {Nodes} from '../../model/core.js'
import {sentence} from '../../model/failure.js'
import {
  DataVolumes,
  primaryAddress,
  type VirtualMachine,
  type VirtualMachineInstance,
  VirtualMachineInstances,
  VirtualMachines,
} from '../../model/kubevirt.js'
import {isDeleting} from '../../model/object.js'
import {cannotSee, failed, type Next, only, settled, waiting} from '../../model/plan.js'
import {ifPresent} from '../../model/seen.js'
import {addressesOf} from './addresses.js'
import {planAfterEviction} from './after-eviction.js'
import {planEviction} from './eviction.js'
import {mustLeave} from './eviction-marks.js'
import {BOOTSTRAP_SUCCEEDED, following, type MachinePlan, VM_PROVISIONED} from './machine-plan.js'
import {nodeClues} from './node.js'
import {Costly, type MachineFacts} from './observe.js'
import {hasTwoRunStrategies, liveMigratability, whyNotReady, whyStranded, whyTerminal} from './vm-state.js'

const BOOTSTRAP_RECHECK_MS = 10_000

interface Running {
  readonly vm: VirtualMachine
  readonly instance: VirtualMachineInstance | undefined
  readonly clusterName: string
  /** Whether the user data lets the SSH check log in. */
  readonly hasSshUser: boolean
}

/** The life of a machine whose VM exists. */
export function planRunning(facts: MachineFacts, running: Running, now: Date): MachinePlan {
  const {vm, instance} = running
  const on = refTo(facts.infra, VirtualMachines, vm)
  if (hasTwoRunStrategies(vm))
    return only(
      failed('InvalidRunStrategy', 'The VM sets both running and runStrategy. Remove one.', {
        on,
        isFinal: true,
      }),
    )

  const workload = workloadRef(facts.subject, running.clusterName)
  // A VMI that is going says nothing of the one that will take its place.
  const failure = instance && !isDeleting(instance) ? (whyTerminal(vm, instance) ?? null) : undefined
  const isUp = instance !== undefined && isTrue(instance, 'Ready') && !isDeleting(instance)
  // A sick guest must not hold up its host's drain, so eviction does not wait for readiness.
  if (instance && mustLeave(instance)) {
    const readiness = isUp ? {} : planNotReady({...facts, dataVolumes: []}, vm).findings
    // That it cannot migrate is the eviction's to report, with consent, and that report stands.
    const findings = {...readiness, failure: failure ?? (whyStranded(instance) ? undefined : null)}
    return following([], findings, planEviction(facts, vm, instance, workload, now))
  }
  const rest = isUp ? planGuest(facts, running, instance) : planNotReady(facts, vm)
  const plan = following([], {failure}, planAfterEviction(facts, workload, isUp ? instance : undefined, rest))
  return failure
    ? {...plan, next: failed('VMTerminal', `${failure} Replace the Machine.`, {on, isFinal: true})}
    : plan
}

function planNotReady({infra, dataVolumes}: MachineFacts, vm: VirtualMachine): MachinePlan {
  const {reason, message, gist, dataVolume} = whyNotReady(
    vm,
    dataVolumes?.flatMap((seen) => ifPresent(seen) ?? []) ?? [],
  )
  const on = dataVolume ? refTo(infra, DataVolumes, dataVolume) : refTo(infra, VirtualMachines, vm)
  const unknown = dataVolumes?.find((seen) => seen.is === 'unknown')
  return {
    actions: [],
    next: waiting(reason, sentence(message), {on, unknown}),
    needs: !dataVolumes && vm.spec.dataVolumeTemplates?.length ? Costly.dataVolumes : undefined,
    findings: {ready: false, conditions: [{...fails(VM_PROVISIONED, reason, message), gist}]},
  }
}

function planGuest(facts: MachineFacts, running: Running, instance: VirtualMachineInstance): MachinePlan {
  const {subject} = facts
  const on = refTo(facts.infra, VirtualMachineInstances, instance)
  const provisioned = {conditions: [holds(VM_PROVISIONED)]}
  const address = primaryAddress(instance)
  if (!address) {
    // Addresses that a guest agent reports vanish for a moment when the guest reboots.
    const hadAddress = subject.status?.addresses?.some(({type}) => type === 'InternalIP')
    return following(
      [],
      {...provisioned, ready: hadAddress ? undefined : false},
      only(waiting('WaitingForAddress', 'The VM is running but has no address.', {on})),
    )
  }

  const bootstrap = judgeBootstrap(facts, running)
  if ('next' in bootstrap) return following([], provisioned, {...bootstrap, next: {...bootstrap.next, on}})

  const providerID = subject.spec?.providerID || `kubevirt://${subject.metadata.name}`
  const naming = patch(
    MANAGEMENT,
    KubevirtMachines,
    subject,
    {spec: {providerID}},
    'the VM is up, so the machine gets its provider ID',
  )
  const findings = {
    conditions: [...provisioned.conditions, ...bootstrap.conditions, ...liveMigratability(instance)],
    addresses: addressesOf(subject, instance),
    ready: naming.length === 0 || undefined,
  }
  const plan = following(naming, findings, planNode(facts, running.clusterName, providerID, address))
  return bootstrap.note
    ? {...plan, next: {...plan.next, message: `${plan.next.message} ${bootstrap.note}`}}
    : plan
}

/** Gives a plan where the machine has to stop here, and otherwise what to record on the way. */
function judgeBootstrap(
  {subject, shape, bootstrap, keySecret}: MachineFacts,
  {hasSshUser}: Running,
): MachinePlan | {conditions: ConditionUpdate[]; note?: string} {
  const recorded = conditionOf(subject, BOOTSTRAP_SUCCEEDED)
  const isWanted = subject.spec?.virtualMachineBootstrapCheck?.checkStrategy !== 'none'
  if (!hasSshUser) {
    const why =
      keySecret.is === 'present' ? 'its user data is not cloud-config' : 'its cluster has no SSH keys'
    const conditions =
      ifPresent(shape) === 'new' && !recorded
        ? [holds(BOOTSTRAP_SUCCEEDED, 'BootstrapCheckingNotSupported')]
        : []
    return {conditions, note: isWanted ? `The SSH check is skipped: ${why}.` : undefined}
  }
  if (recorded?.status === 'True') return {conditions: []}
  if (!isWanted || bootstrap?.is === 'finished') return {conditions: [holds(BOOTSTRAP_SUCCEEDED)]}

  const wait = (reason: string, message: string): Next =>
    waiting(reason, message, {recheckMs: BOOTSTRAP_RECHECK_MS})
  if (!bootstrap)
    return {
      ...only(wait('WaitingForBootstrapCheck', 'Its bootstrap has not been confirmed over SSH.')),
      needs: Costly.bootstrap,
    }
  if (bootstrap.is === 'unverifiable')
    return only(
      wait('BootstrapUnverified', `Cannot verify from here that it has bootstrapped. ${bootstrap.message}`),
    )
  const condition = {
    ...fails(BOOTSTRAP_SUCCEEDED, 'BootstrapFailed', 'The VM has not finished its bootstrap.', 'Warning'),
    gist: '',
  }
  return {
    actions: [],
    next: wait('BootstrapUnfinished', bootstrap.message),
    findings: {conditions: [condition], ready: false},
  }
}

function planNode(
  {subject, machine, node}: MachineFacts,
  clusterName: string,
  providerID: string,
  address: string,
): MachinePlan {
  const {name} = ifPresent(node)?.metadata ?? nodeClues(subject, ifPresent(machine))
  const on = {cluster: workloadRef(subject, clusterName), resource: Nodes, key: {name}}
  const unjoined = only(
    waiting('WaitingForNode', `The VM is ready at ${address}, but Node ${name} has not joined.`, {on}),
  )
  if (!node) return {...unjoined, needs: Costly.node}
  if (node.is === 'absent') return unjoined
  if (node.is === 'unknown') {
    const wasDone = subject.status?.nodeupdated
    return only(
      wasDone
        ? settled('Ready', `Running at ${address}. Its Node could not be checked again: ${node.message}`)
        : cannotSee('workload', node),
    )
  }
  const actual = node.value.spec?.providerID
  if (actual && actual !== providerID) {
    const message = `Node ${name} has the provider ID ${actual}, not ${providerID}, and that cannot be changed. Delete the Node, so that it registers anew.`
    return only(failed('ProviderIDMismatch', message, {on, isFinal: true}))
  }
  return {
    actions: patch(on.cluster, Nodes, node.value, {spec: {providerID}}, 'the Node has no provider ID'),
    next: settled('Ready', `Running at ${address}.`),
    findings: {conditions: [], isNodeUpdated: actual ? true : undefined},
  }
}
