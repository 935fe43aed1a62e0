// Draws assessments. Nothing is ticked that its own conditions call unwell, or that could not be read.
import {type Branch, type Found, type Graph, isA, type Vertex} from '../fleet/graph.js'
import {HostedClusters, NodePools} from '../fleet/hypershift.js'
import * as kinds from '../fleet/kinds.js'
import {RELATIONS} from '../fleet/relations.js'
import {conditionOf, isTrue} from '../model/conditions.js'
import {primaryAddress} from '../model/kubevirt.js'
import {isDeleting} from '../model/object.js'
import type {WhyUnknown} from '../model/seen.js'
import {counted, someOf} from '../model/text.js'
import {addressOf} from '../reconcilers/kubevirt-cluster/load-balancer.js'
import {objectText} from './analyzer.js'
import {makesMachines} from './analyzers/cluster-api/groups.js'
import {nodesOfPool} from './analyzers/nodes/pool-nodes.js'
import {type Assessment, flatten} from './assessment.js'
import {type Mark, placeOf, type TreeNode, WORST_FIRST} from './description.js'
import {conditionsIn, conditionText, saysNotReady} from './own-state.js'
import type {Verdict} from './ranking.js'

const WHY_UNSEEN: Readonly<Record<WhyUnknown, string>> = {
  forbidden: 'unknown: forbidden',
  unreachable: 'unknown: unreachable',
  'not-served': 'unknown: its kind is not installed',
  'no-credentials': 'unknown: no kubeconfig',
  'bad-credentials': 'unknown: bad credentials',
  pending: 'unknown: not read yet',
  'not-dumped': 'unknown: not in the files',
}

const words = (...parts: readonly (string | false | undefined)[]): string => parts.filter(Boolean).join(', ')

function summaryOf(object: Found<kinds.Reporter>): string {
  const {phase, ready} = object.value.status ?? {}
  const readiness = ready === undefined ? undefined : ready ? 'ready' : 'not ready'
  const any: Vertex = object
  if (isA(any, kinds.Machines)) return words(phase, any.value.spec.version)
  if (isA(any, kinds.KubevirtMachines)) return words(readiness ?? 'not ready', any.value.spec?.providerID)
  if (isA(any, kinds.KubevirtClusters)) {
    const {host = '', port} = any.value.spec?.controlPlaneEndpoint ?? {}
    return words(readiness ?? 'not ready', host && `${host.includes(':') ? `[${host}]` : host}:${port}`)
  }
  return summaryOfHosted(object) ?? words(phase ?? readiness)
}

function summaryOfHosted(object: Vertex): string | undefined {
  if (isA(object, kinds.Services))
    return words(object.value.spec?.type, addressOf(object.value) ?? 'no address')
  if (isA(object, kinds.VirtualMachines)) return object.value.status?.printableStatus ?? 'no status yet'
  if (isA(object, kinds.Instances)) {
    const {phase, nodeName} = object.value.status ?? {}
    return words(phase, primaryAddress(object.value), nodeName && `on ${nodeName}`)
  }
  if (isA(object, kinds.DataVolumes)) {
    const {phase, progress} = object.value.status ?? {}
    return words(phase, phase !== 'Succeeded' && progress?.endsWith('%') && progress)
  }
  if (isA(object, HostedClusters) || isA(object, NodePools)) {
    const summary = conditionOf(object.value, 'Available') ?? conditionOf(object.value, 'Ready')
    const others = [...conditionsIn('failing', object.value), ...conditionsIn('busy', object.value)]
    const told = new Set([summary, ...others].flatMap((condition) => condition ?? []))
    return someOf([...told].map(conditionText)) || 'no status yet'
  }
  if (!isA(object, kinds.Nodes)) return undefined
  const {spec, status} = object.value
  return words(
    isTrue(object.value, 'Ready') ? 'Ready' : 'NotReady',
    spec?.unschedulable && 'cordoned',
    status?.nodeInfo?.kubeletVersion,
  )
}

/** For these kinds, silence is not health. */
const IS_UP = new Map<unknown, (object: kinds.Reporter) => boolean>([
  [kinds.KubevirtMachines, ({status}) => status?.ready === true],
  [kinds.KubevirtClusters, ({status}) => status?.ready === true],
  [kinds.VirtualMachines, (vm) => isTrue(vm, 'Ready')],
  [kinds.Instances, (instance) => isTrue(instance, 'Ready')],
  [kinds.Nodes, (node) => isTrue(node, 'Ready')],
  [kinds.DataVolumes, ({status}) => status?.phase === 'Succeeded'],
  [kinds.Claims, ({status}) => status?.phase === 'Bound'],
  [kinds.Pods, ({status}) => status?.phase === 'Running'],
])

/** In what way an object is not well, by its own account. */
function complaintOf({resource, value}: Found<kinds.Reporter>): string | undefined {
  const [condition] = conditionsIn('failing', value)
  // A Node's own types are bad when true, and a pod's are its gates.
  const [doubt] = resource.group ? conditionsIn('doubtful', value) : []
  const told = condition ?? doubt
  if (told) return words(conditionText(told), told.message || told.reason)
  if (isDeleting(value)) return 'that it is being deleted'
  return (IS_UP.get(resource)?.(value) ?? !saysNotReady(value)) ? undefined : 'that it is not ready'
}

const isAt = ({at}: Verdict, {resource, key, cluster}: Vertex): boolean =>
  at.resource.kind === resource.kind && at.key.name === key.name && at.cluster.role === cluster.role

export class TreeDrawing {
  /** What is not ticked, and that no blocker accounts for. */
  readonly notices: string[] = []

  constructor(private readonly graph: Graph) {}

  subject(assessment: Assessment): TreeNode {
    const {branch, verdict, members, isContext} = assessment
    const {vertex} = branch
    const all = flatten([assessment])
    const worst = WORST_FIRST.find((severity) => all.some((one) => one.verdict?.severity === severity))
    const own = this.part(branch, verdict, isContext || worst !== undefined)
    const drawn = members.map((member) => this.subject(member))
    const nodes =
      members.length === 0 && !isContext && isA(vertex, kinds.MachinePools)
        ? nodesOfPool(vertex, this.graph)
        : []
    const children = [
      ...drawn,
      ...(nodes ?? []).map((node) => this.part({vertex: node, parts: []}, verdict, true)),
      ...own.children,
    ]
    const isSeen = vertex.is === 'present'
    return {
      ...own,
      health: isSeen ? (worst ?? own.health) : own.health,
      summary: (isSeen && !isContext && this.countOf(assessment, vertex, drawn)) || own.summary,
      reason: verdict?.reason,
      children,
    }
  }

  private countOf(
    {branch, members}: Assessment,
    group: Found<kinds.MachineGroup>,
    drawn: readonly TreeNode[],
  ): string | undefined {
    const {spec, status} = group.value
    if (group.resource === kinds.Clusters) {
      const machines = flatten(members).filter(({branch}) => branch.vertex.resource === kinds.Machines)
      return words(status?.phase, counted(machines.length, 'machine'))
    }
    if (branch.relation !== RELATIONS.controlPlane && spec?.replicas === undefined) return undefined
    const count = (mark: Mark): number => drawn.filter(({health}) => health === mark).length
    const ready = drawn.length > 0 || makesMachines(group) ? count('ready') : status?.readyReplicas
    if (spec?.replicas === undefined || (ready === undefined && status?.replicas === undefined))
      return undefined
    return words(
      `${ready ?? 0} of ${spec.replicas} ready`,
      count('unknown') > 0 && `${count('unknown')} unknown`,
    )
  }

  private part({vertex, parts}: Branch, verdict: Verdict | undefined, isAccountedFor: boolean): TreeNode {
    const children: TreeNode[] = []
    for (const part of parts) {
      // A migration leaves its finished pod behind.
      if (isA(part.vertex, kinds.Pods) && part.vertex.value.status?.phase === 'Succeeded') continue
      const isEvidence = part.relation?.role === 'evidence'
      const node = this.part(part, verdict, isAccountedFor)
      const isTelling = (node.health !== 'ready' && node.health !== 'unknown') || node.children.length > 0
      if (!isEvidence || isTelling) children.push(node)
    }
    const place = placeOf(vertex)
    if (vertex.is === 'unknown') {
      if (vertex.why === 'not-served' && !isAccountedFor)
        this.notices.push(`${objectText(vertex)} could not be judged. ${vertex.message}`)
      return {...place, health: 'unknown', summary: WHY_UNSEEN[vertex.why], children}
    }
    if (vertex.is === 'absent') return {...place, health: 'absent', summary: 'does not exist', children}
    const complaint = complaintOf(vertex)
    if (complaint && !isAccountedFor)
      this.notices.push(`${objectText(vertex)} reports ${complaint}`.replace(/\.?$/, '.'))
    const [failing] = complaint ? conditionsIn('failing', vertex.value) : []
    const summary = summaryOf(vertex) || words(failing && conditionText(failing))
    return Object.assign(place, {
      health: verdict && isAt(verdict, vertex) ? verdict.severity : complaint ? 'waiting' : 'ready',
      summary:
        isDeleting(vertex.value) && !/Deleting|Terminating/.test(summary)
          ? words('being deleted', summary)
          : summary,
      children,
    } as const)
  }
}
