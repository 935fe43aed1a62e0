import {ifFound} from '../../../fleet/graph.js'
import {Machines, Pods} from '../../../fleet/kinds.js'
import {isControlPlaneMachine} from '../../../model/cluster-api.js'
import {workloadRef} from '../../../model/cluster-ref.js'
import {amiss} from '../../../model/polarity.js'
import {analyzer, asTold, finding} from '../../analyzer.js'
import {failingContainer} from '../../containers.js'

/** In the order in which they depend on each other. */
const STATIC_PODS = {
  EtcdPodHealthy: 'etcd',
  APIServerPodHealthy: 'kube-apiserver',
  ControllerManagerPodHealthy: 'kube-controller-manager',
  SchedulerPodHealthy: 'kube-scheduler',
}

export const controlPlanePods = analyzer(Machines, (machine, graph) => {
  const {value} = machine
  const node = value.status?.nodeRef?.name
  if (!node || !isControlPlaneMachine(value)) return undefined
  const cluster = workloadRef(value, value.spec.clusterName)
  const keyOf = (component: string) => ({namespace: 'kube-system', name: `${component}-${node}`})
  for (const [type, component] of Object.entries(STATIC_PODS)) {
    const condition = amiss(value, type)
    // Unknown means only that the control plane could not look.
    if (condition?.status !== 'False') continue
    const pod = graph.get(cluster, Pods, keyOf(component))
    const words = failingContainer(ifFound(pod)?.value)?.words
    return finding('ControlPlanePodUnhealthy', pod, {...asTold(condition), ...(words && {words})})
  }
  const member = amiss(value, 'EtcdMemberHealthy')
  if (!member || member.reason === 'ConnectionDown') return undefined
  const inspect = {cluster, resource: Pods, key: keyOf(STATIC_PODS.EtcdPodHealthy)}
  return finding('EtcdUnhealthy', machine, {...asTold(member), inspect})
})
