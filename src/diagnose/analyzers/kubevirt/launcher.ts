import * as kinds from '../../../fleet/kinds.js'
import {launcherOf} from '../../../fleet/logs.js'
import {isUp} from '../../../fleet/relations.js'
import {isTrue} from '../../../model/conditions.js'
import {isDeleting} from '../../../model/object.js'
import {amiss} from '../../../model/polarity.js'
import {earliest} from '../../../model/time.js'
import {analyzer, finding, unreadySince} from '../../analyzer.js'
import {failingContainer} from '../../containers.js'
import {latestWarning} from '../../events.js'

/** A VMI copies its pod's conditions only as they change status, so the pod and its Events are fresher. */
export const launcher = analyzer(kinds.Instances, (instance, graph) => {
  const pod = isUp(instance.value) ? undefined : launcherOf(instance, graph)
  if (!pod) return undefined
  const {metadata, spec, status} = pod.value
  const since = unreadySince(instance.value)
  if (isDeleting(pod.value)) {
    const host = spec?.nodeName ?? 'none'
    const isEnding = amiss(instance.value, 'Ready')?.reason === 'PodTerminating'
    return finding('LauncherStuck', pod, {
      host,
      since: earliest(metadata.deletionTimestamp, isEnding ? since : undefined),
    })
  }
  const unscheduled = amiss(pod.value, 'PodScheduled')
  if (unscheduled?.reason === 'Unschedulable') {
    const words = latestWarning(pod, graph, /^FailedScheduling$/)?.message ?? unscheduled.message
    return finding('Unschedulable', instance, {
      words,
      since: unscheduled.lastTransitionTime ?? since,
      inspect: pod,
    })
  }
  const failing = failingContainer(pod.value)
  if (failing && /Image/.test(failing.reason)) {
    const words = latestWarning(pod, graph, /^Failed$/)?.message
    const isTelling = words?.includes('pull') === true
    return finding('ImagePullFailed', instance, {
      words: isTelling ? words : failing.words,
      since,
      inspect: pod,
    })
  }
  if (failing) return status?.phase !== 'Failed' && finding('LauncherFailing', pod, {...failing, since})
  // Once its sandbox stands, the warnings from before are past.
  if (status?.phase !== 'Pending' || isTrue(pod.value, 'PodReadyToStartContainers')) return undefined
  const {reason, message: words = ''} =
    latestWarning(pod, graph, /Mount|Attach|MapVolume|SandBox|Network/) ?? {}
  if (!reason) return undefined
  if (/secret "[^"]*-userdata" not found/.test(words))
    return finding('UserDataNotFound', instance, {words, since})
  return finding(/SandBox|Network/.test(reason) ? 'PodNetworkFailed' : 'MountFailed', pod, {words, since})
})
