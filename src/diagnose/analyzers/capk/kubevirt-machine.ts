import {type Found, type Graph, ifFound, isA, type Vertex} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {isUp, RELATIONS} from '../../../fleet/relations.js'
import type {KubevirtMachine} from '../../../model/capk.js'
import {
  clusterNameOf,
  isControlPlaneInitialized,
  isControlPlaneMachine,
  isInfrastructureReady,
} from '../../../model/cluster-api.js'
import {isTrue} from '../../../model/conditions.js'
import {sentence} from '../../../model/failure.js'
import {primaryAddress} from '../../../model/kubevirt.js'
import {beside} from '../../../model/object.js'
import {amiss} from '../../../model/polarity.js'
import {latest} from '../../../model/time.js'
import {
  otherOwnerOf,
  rivalCloudInitVolume,
  userDataNameOf,
} from '../../../reconcilers/kubevirt-machine/virtual-machine.js'
import {analyzer, asTold, type Finding, finding, objectText, trueSince, unreadySince} from '../../analyzer.js'
import type {Reason} from '../../catalogue.js'
import {controllerOf} from '../../controllers.js'
import {conditionsIn} from '../../own-state.js'

type Provider = Found<KubevirtMachine>

const PROVISIONED = 'VMProvisioned'
const BOOTSTRAPPED = 'BootstrapExecSucceeded'
/** What the provider's reasons mean to us. */
const RECORDED: Readonly<Record<string, Reason>> = {
  Unschedulable: 'Unschedulable',
  DVFailed: 'DVFailed',
  DVImagePullFailed: 'DVImagePullFailed',
  DVPending: 'DVPending',
  DVNotReady: 'DVNotReady',
  VMNotReady: 'VMNotReady',
  BootstrapFailed: 'BootstrapUnfinished',
}

/** What stands between a machine and the making of its VM. */
function beforeVm(provider: Provider, vm: Vertex, graph: Graph): Finding | undefined {
  const owner = graph.one(RELATIONS.owningMachine, provider)
  const machine = ifFound(owner)
  const cluster = ifFound(graph.one(RELATIONS.cluster, machine))
  // Each wait begins when the one before it ends.
  const since = latest([
    unreadySince(provider.value, PROVISIONED),
    trueSince(cluster?.value, 'InfrastructureReady', 'ControlPlaneInitialized'),
    trueSince(machine?.value, 'BootstrapConfigReady', 'BootstrapReady'),
  ])
  if (!owner) return finding('WaitingForOwner', provider, {owner: 'a Machine', since})
  if (owner.is === 'absent') return finding('ReferenceNotFound', owner, {holder: objectText(provider), since})
  if (cluster && !isInfrastructureReady(cluster.value))
    return finding('WaitingForClusterInfrastructure', cluster, {since})
  if (machine && !machine.value.spec.bootstrap?.dataSecretName) {
    if (cluster && !isControlPlaneMachine(machine.value) && !isControlPlaneInitialized(cluster.value))
      return finding('WaitingForControlPlaneAvailable', cluster, {since})
    const config = ifFound(graph.one(RELATIONS.bootstrapConfig, machine))
    const [trouble] = config ? conditionsIn('failing', config.value) : []
    const turnOf = config && controllerOf(config.resource)
    return finding('WaitingForBootstrapData', config ?? machine, {
      words: trouble && asTold(trouble).words,
      since: latest([
        trouble?.lastTransitionTime ?? since,
        trueSince(cluster?.value, 'ControlPlaneInitialized'),
      ]),
      turnOf,
    })
  }
  const recorded = amiss(provider.value, PROVISIONED)
  if (recorded?.reason === 'VMCreateFailed') return finding('VMCreateFailed', provider, asTold(recorded))
  if (vm.is !== 'absent') return undefined
  const data = graph.one(RELATIONS.bootstrapData, machine)
  if (data?.is === 'absent')
    return finding('WaitingForBootstrapData', data, {words: 'it does not exist', since})
  const keysOwner = graph.infrastructureOf(provider)
  const keys = isA(keysOwner, kinds.KubevirtClusters) ? graph.one(RELATIONS.sshKeys, keysOwner) : undefined
  return keys?.is === 'absent'
    ? finding('SSHKeysMissing', keys, {since})
    : finding('WaitingForVM', vm, {since})
}

/** The provider's last word, for when the VM cannot be looked at. */
function asRecorded(provider: Provider): Finding | undefined {
  const condition = amiss(provider.value, PROVISIONED, BOOTSTRAPPED)
  const reason = RECORDED[condition?.reason ?? '']
  const message = sentence(condition?.message || `${objectText(provider)} reports ${condition?.reason}`)
  return reason && {reason, message, at: provider, since: condition?.lastTransitionTime}
}

export const provisioning = analyzer(kinds.KubevirtMachines, (provider, graph) => {
  const {spec, status} = provider.value
  const vm = graph.one(RELATIONS.vm, provider)
  const volume = rivalCloudInitVolume(provider.value)
  const since = unreadySince(provider.value, PROVISIONED)
  const hasJoined = ifFound(graph.one(RELATIONS.owningMachine, provider))?.value.status?.nodeRef
  const recorded = amiss(provider.value, PROVISIONED)
  const hasHadVm = Boolean(spec?.providerID) || recorded?.reason === 'VMNotFound'
  const owner = vm?.is === 'present' && otherOwnerOf(vm.value, provider.value, clusterNameOf(provider.value))
  return [
    volume !== undefined && !hasJoined && finding('CloudInitConflict', provider, {volume, since}),
    vm && !!owner && finding('VMNotOurs', vm, {owner, since}),
    !!status?.failureMessage && finding('VMTerminal', provider, {words: status.failureMessage, since}),
    vm?.is === 'absent' && hasHadVm && finding('VMNotFound', vm, {since: recorded?.lastTransitionTime}),
    vm && vm.is !== 'present' && !hasHadVm && beforeVm(provider, vm, graph),
    vm?.is === 'unknown' && asRecorded(provider),
  ]
})

/** From a VM that is up to a KubevirtMachine that says so. */
export const guest = analyzer(kinds.KubevirtMachines, (provider, graph) => {
  const {value} = provider
  if (value.status?.ready && value.spec?.providerID) return undefined
  const vm = ifFound(graph.one(RELATIONS.vm, provider))
  const instance = ifFound(graph.one(RELATIONS.instance, vm))
  if (!vm || !instance || !isUp(instance.value)) return undefined
  const since = instance.value.status?.conditions?.find(({type}) => type === 'Ready')?.lastTransitionTime
  const address = primaryAddress(instance.value)
  if (!address) {
    const words = isTrue(instance.value, 'AgentConnected') ? undefined : 'no guest agent is connected'
    return finding('WaitingForAddress', instance, {words, since})
  }
  const keysOwner = graph.infrastructureOf(provider)
  const keys = isA(keysOwner, kinds.KubevirtClusters) && keysOwner.value.spec?.sshKeys?.dataSecretName
  const userData = userDataNameOf(vm.value)
  const isChecked =
    value.spec?.virtualMachineBootstrapCheck?.checkStrategy !== 'none' && !isTrue(value, BOOTSTRAPPED)
  const verdict =
    isChecked && keys && userData && instance.cluster.role === 'infra'
      ? graph.source.bootstrap({
          infra: instance.cluster,
          vm: {...instance.key, address},
          keySecret: beside(value, keys),
          userData: beside(vm.value, userData),
        })
      : undefined
  if (verdict?.is === 'unfinished')
    return finding('BootstrapUnfinished', instance, {words: verdict.message, since})
  if (verdict?.is !== 'finished' && amiss(value, BOOTSTRAPPED)?.status === 'False')
    return finding('BootstrapUnfinished', instance, {since})
  if (verdict?.is === 'unverifiable')
    return finding('BootstrapUnverified', instance, {words: verdict.message})
  const what = `The VM is up, but ${objectText(provider)} does not say so yet`
  return finding('WaitingForProvider', provider, {what, since})
})
