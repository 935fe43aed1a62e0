// Quorum and the cap, at each revision of the etcd that the clusters share. They take no word of the product's for it.
import {everOf, nameOf} from './checks.js'
import {type Chronicle, type Life, latest, revisionOf} from './history.js'

/** One eviction, in revisions. */
interface Outage {
  machine: string
  isControlPlane: boolean
  /** Its Node was cordoned, a pod was evicted or its VMI was deleted, whichever came first. */
  from: number
  /** Its VMI was deleted. */
  downFrom: number
  /** Its Node was Ready under another VMI. */
  until: number
}

const firstOf = (revisions: (number | undefined)[]) => Math.min(...revisions.map((each) => each ?? Infinity))

function deletionOf({versions, end}: Life): number | undefined {
  const going = versions.find(({metadata}) => metadata.deletionTimestamp)
  return going ? revisionOf(going) : end?.[1]
}

const isReady = ({status}: any) => status?.conditions?.some((c) => c.type === 'Ready' && c.status === 'True')

function outagesIn(chronicle: Chronicle): Outage[] {
  return everOf(chronicle, 'VirtualMachineInstance').flatMap((instance) => {
    if (!instance.versions.some(({status}) => status?.evacuationNodeName)) return []
    const machine = nameOf(instance)
    const {uid, labels} = latest(instance).metadata
    const nodes = everOf(chronicle, 'Node', (name) => name === machine).flatMap(({versions}) => versions)
    const pods = everOf(chronicle, 'Pod').filter((pod) => latest(pod).spec.nodeName === machine)
    const cordons = nodes.filter(
      (node) => node.spec?.unschedulable && !node.metadata.labels?.[CORDONED_BY_USER],
    )
    const downFrom = deletionOf(instance) ?? Infinity
    const returns = nodes.filter(
      (node) => revisionOf(node) > downFrom && isReady(node) && node.status.nodeInfo.bootID !== uid,
    )
    return {
      ...{machine, downFrom, isControlPlane: labels['cluster.x-k8s.io/role'] === 'control-plane'},
      from: firstOf([downFrom, ...cordons.map(revisionOf), ...pods.map(deletionOf)]),
      until: firstOf(returns.map(revisionOf)),
    }
  })
}

/** The label of a Node whose cordon is not the product's. */
export const CORDONED_BY_USER = 'cordoned-by-user'

/** The machines of the first moment at which more than `most` outages overlap. A count can only rise as one begins. */
function excess(outages: Outage[], start: 'from' | 'downFrom', most: number): string | undefined {
  return outages
    .map((one) => outages.filter((other) => other[start] <= one[start] && one[start] < other.until))
    .find((together) => together.length > most)
    ?.map(({machine}) => machine)
    .join(' and ')
}

export function keepsQuorum(chronicle: Chronicle): string[] {
  const members = everOf(chronicle, 'Machine', (name) => name.includes('-cp-')).length
  const outages = outagesIn(chronicle).filter(({isControlPlane}) => isControlPlane)
  const together = excess(outages, 'from', 1)
  // A lone member may go: there is no other way to move it.
  const down = members > 1 && excess(outages, 'downFrom', Math.floor((members - 1) / 2))
  return [
    ...(together ? [`Control-plane machines were evicted together: ${together}`] : []),
    ...(down ? [`etcd lost its quorum, with ${down} down`] : []),
  ]
}

export function keepsCap(chronicle: Chronicle, cap = Infinity): string[] {
  const together = excess(outagesIn(chronicle), 'from', cap)
  return together ? [`--max-disruptions is ${cap}, but ${together} were evicted together`] : []
}
