import {type Found, ifFound} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {isUp, RELATIONS} from '../../../fleet/relations.js'
import {runStrategyOf} from '../../../model/kubevirt.js'
import {isDeleting} from '../../../model/object.js'
import {amiss} from '../../../model/polarity.js'
import {defineResource} from '../../../model/resource.js'
import {counted} from '../../../model/text.js'
import {latest, type Time} from '../../../model/time.js'
import {hasTwoRunStrategies} from '../../../reconcilers/kubevirt-machine/vm-state.js'
import {analyzer, asTold, type Finding, finding, trueSince, unreadySince} from '../../analyzer.js'
import {latestWarning, warningsByName} from '../../events.js'

const Networks = defineResource('k8s.cni.cncf.io', ['v1'], 'NetworkAttachmentDefinition', {
  plural: 'network-attachment-definitions',
})
const STARTING = /^(Provisioning|Starting|WaitingFor|Err|Image|CrashLoop|DataVolume)/

/** A server's refusal for lack of quota, whoever passes it on. */
export function quotaIn(
  message: string | undefined,
  refused: Found,
  what: string,
  since: Time,
): Finding | undefined {
  const [words, name] = /(?:exceeded|failed) quota: ([a-z0-9.-]+).*/.exec(message ?? '') ?? []
  const quota = {
    cluster: refused.cluster,
    resource: kinds.ResourceQuotas,
    key: {...refused.key, name: name ?? ''},
  }
  return name ? finding('QuotaExceeded', quota, {what, words, since}) : undefined
}

export const runStrategy = analyzer(kinds.VirtualMachines, (vm, graph) => {
  const {status} = vm.value
  if (hasTwoRunStrategies(vm.value)) return finding('InvalidRunStrategy', vm, {since: unreadySince(vm.value)})
  const strategy = runStrategyOf(vm.value)
  if (strategy === 'Always' || status?.stateChangeRequests?.length) return undefined
  const instance = graph.one(RELATIONS.instance, vm)
  const phase = ifFound(instance)?.value.status?.phase
  const hasEnded = phase === 'Succeeded' || (phase === 'Failed' && strategy !== 'RerunOnFailure')
  const isStopped =
    strategy === 'Halted' ? !phase || hasEnded : hasEnded || (!phase && status?.printableStatus === 'Stopped')
  // A Manual VM prepares its volumes before anyone could start it.
  const isPreparing = strategy !== 'Halted' && !hasEnded && STARTING.test(status?.printableStatus ?? '')
  return isStopped && !isPreparing && finding('VMStopped', vm, {strategy, since: unreadySince(vm.value)})
})

/** A VM repeats its VMI's conditions, so it can stand in for one that cannot be read. */
export const start = analyzer(kinds.VirtualMachines, (vm, graph) => {
  const sought = graph.one(RELATIONS.instance, vm)
  const instance = ifFound(sought)
  const at = instance ?? vm
  if (isUp(at.value)) return sought?.is === 'absent' && finding('VMNotReady', vm, {state: 'it has no VMI'})
  const {printableStatus: state = 'no status yet', startFailure} = vm.value.status ?? {}
  const since = unreadySince(at.value)
  const told = (type: string) => amiss(instance?.value, type) ?? amiss(vm.value, type)
  const [paused, scheduled] = [told('Paused'), told('PodScheduled')]
  const refusal = told('Synchronized') ?? told('Failure')
  const {reason = '', message} = refusal ?? {}
  const beside = (resource: typeof Networks) => ({...at, resource, is: 'absent'}) as const
  const isRunning = instance?.value.status?.phase === 'Running'
  const failures = startFailure?.consecutiveFailCount ?? 0
  const crash = () =>
    warningsByName(vm, graph).find(
      ({involvedObject}) => involvedObject.uid === startFailure?.lastFailedVMIUID,
    )
  const isVolumeMissing = /(Pvc|DataVolume)NotFound/.test(`${state} ${reason}`)
  return [
    // KubeVirt lifts the pause that it makes to finish a migration.
    (paused ? paused.reason !== 'PausedByMigrationMonitor' : state === 'Paused') &&
      finding('VMPaused', at, {
        ...asTold(paused),
        // It would only pause again until its volume has room.
        inspect: paused?.reason === 'PausedIOError' ? beside(kinds.Claims) : undefined,
        words: [paused?.message, latestWarning(instance, graph, /^IOerror$/)?.message]
          .filter(Boolean)
          .join('. '),
      }),
    quotaIn(message, at, "the VM's launcher pod", refusal?.lastTransitionTime),
    isVolumeMissing &&
      finding('VolumeNotFound', at, {
        words: message ?? scheduled?.message,
        since,
        inspect: beside(kinds.Claims),
      }),
    /network attachment definition/.test(message ?? '') &&
      finding('NetworkNotFound', at, {...asTold(refusal), inspect: beside(Networks)}),
    /ImagePull/.test(`${state} ${reason}`)
      ? finding('ImagePullFailed', at, {words: message, since})
      : refusal && !isRunning && finding('VMStartFailed', at, asTold(refusal)),
    (scheduled?.reason === 'Unschedulable' || state === 'ErrorUnschedulable') &&
      finding('Unschedulable', at, {
        words: scheduled?.message,
        since: scheduled?.lastTransitionTime ?? since,
      }),
    state === 'DataVolumeError' && finding('DVFailed', vm, {since}),
    !isRunning &&
      (state === 'CrashLoopBackOff' || failures > 0) &&
      finding('CrashLoop', vm, {
        failures: counted(Math.max(1, failures), 'failure'),
        words: crash()?.message,
        since,
      }),
    finding('VMNotReady', at, {
      state: isDeleting(at.value) ? 'Stopping' : isRunning ? (told('Ready')?.reason ?? state) : state,
      words: latestWarning(at, graph)?.message ?? told('Ready')?.message,
      // A VMI can be as old as the import that it waited for.
      since: latest([
        since,
        ...graph.found(RELATIONS.dataVolumes, vm).map(({value}) => trueSince(value, 'Ready')),
      ]),
    }),
  ]
})
