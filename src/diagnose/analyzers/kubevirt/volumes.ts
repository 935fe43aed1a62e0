import {type Found, type Graph, ifFound} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {RELATIONS} from '../../../fleet/relations.js'
import {conditionOf, isTrue} from '../../../model/conditions.js'
import {amiss} from '../../../model/polarity.js'
import {analyzer, finding, unreadySince} from '../../analyzer.js'
import {latestWarning} from '../../events.js'
import {quotaIn} from './vm.js'

/** In these phases a volume waits for its VM's pod, and so is no cause. */
const AWAITS_POD = /^(Succeeded|WaitForFirstConsumer|PendingPopulation)$/

export const dataVolume = analyzer(kinds.DataVolumes, (volume, graph) => {
  const {phase = '', progress} = volume.value.status ?? {}
  if (AWAITS_POD.test(phase)) return undefined
  const running = conditionOf(volume.value, 'Running')
  const unbound = amiss(volume.value, 'Bound')
  const since = unreadySince(volume.value)
  const stopped = running?.status === 'False' ? running : undefined
  const words = stopped?.message || unbound?.message
  const quota = quotaIn(words, volume, `the claim of DataVolume ${volume.key.name}`, since)
  if (quota) return quota
  if (/ImagePull/.test(stopped?.reason ?? '')) return finding('DVImagePullFailed', volume, {words, since})
  // CDI retries a failing import for ever, without leaving its phase.
  if (phase === 'Failed' || /^(Error|CrashLoopBackOff)$/.test(stopped?.reason ?? ''))
    return finding('DVFailed', volume, {words, since: stopped?.lastTransitionTime ?? since})
  if (running?.status === 'True' || /InProgress$/.test(phase))
    return finding('DVNotReady', volume, {words: progress?.endsWith('%') ? `${progress} done` : words, since})
  return finding('DVPending', volume, {
    words: latestWarning(volume, graph)?.message ?? (words || phase),
    since,
  })
})

/** CDI fills a claim of its own, and binds this one only when that is done. */
function isBeingFilled({cluster, key, value}: Found<kinds.Claim>, graph: Graph): boolean {
  const isCdis = value.metadata.ownerReferences?.some(({kind}) => kind === kinds.DataVolumes.kind)
  const volume = isCdis ? ifFound(graph.get(cluster, kinds.DataVolumes, key))?.value : undefined
  return isTrue(volume, 'Running') || /InProgress$/.test(volume?.status?.phase ?? '')
}

export const claim = analyzer(kinds.Claims, (claim, graph) => {
  if (claim.value.status?.phase === 'Bound' || isBeingFilled(claim, graph)) return undefined
  const storageClass = graph.one(RELATIONS.storageClass, claim)
  const warning = latestWarning(claim, graph)
  const since = warning?.firstTimestamp ?? claim.value.metadata.creationTimestamp
  const isSaidMissing =
    storageClass?.is === 'unknown' && /^storageclass\S* "[^"]*" not found/.test(warning?.message ?? '')
  if (storageClass && (storageClass.is === 'absent' || isSaidMissing))
    return finding('StorageClassNotFound', {...storageClass, is: 'absent'}, {claim: claim.key.name, since})
  // With no complaint, it waits for its first consumer or for an import.
  const isLost = claim.value.status?.phase === 'Lost'
  return (
    (warning || isLost) &&
    finding('ClaimPending', claim, {words: warning?.message ?? 'its volume is lost', since})
  )
})

/** The scheduler's complaint about a claim is a symptom of that claim. */
export const unboundClaim = analyzer(kinds.VirtualMachines, (vm, graph) => {
  const unscheduled = amiss(vm.value, 'PodScheduled')
  if (!unscheduled?.message?.includes('unbound immediate PersistentVolumeClaims')) return undefined
  const pending = graph.found(RELATIONS.claims, vm).find(({value}) => value.status?.phase !== 'Bound')
  return (
    pending &&
    finding(isBeingFilled(pending, graph) ? 'DVNotReady' : 'ClaimPending', pending, {
      since: unscheduled.lastTransitionTime,
    })
  )
})
