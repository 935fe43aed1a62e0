// Puts one shared cause before its many victims.
import {verticesOf} from '../fleet/graph.js'
import {Clusters, Machines} from '../fleet/kinds.js'
import {RELATIONS} from '../fleet/relations.js'
import {refId} from '../model/action.js'
import {type Assessment, flatten} from './assessment.js'
import {CATALOGUE, rankOf} from './catalogue.js'
import {WORST_FIRST} from './description.js'
import type {Verdict} from './ranking.js'

export interface HeldUp extends Assessment {
  readonly verdict: Verdict
  /** The root of its tree. */
  readonly root: Assessment
}

export function causeFirst({verdict: a}: HeldUp, {verdict: b}: HeldUp): number {
  return (
    WORST_FIRST.indexOf(a.severity) - WORST_FIRST.indexOf(b.severity) || rankOf(a.reason) - rankOf(b.reason)
  )
}

export function heldUpIn(assessments: readonly Assessment[], root: Assessment): HeldUp[] {
  return flatten(assessments).flatMap(({verdict, ...rest}) => (verdict ? {...rest, verdict, root} : []))
}

/** Machines share a cause if they wait on one object, or if their own objects say the same in other names. */
function signatureOf({verdict: {reason, at, message}, branch, root}: HeldUp): string {
  if (reason === 'ControllerAbsent') return reason
  // Clusters reach one host through Secrets of their own.
  const uid = 'is' in at && at.is === 'present' && at.value.metadata.uid
  if (uid && /^(Host|VirtHandler)/.test(reason)) return `${reason} ${uid}`
  const names = verticesOf(branch).map(({vertex}) => vertex.key.name)
  const own = [
    branch.vertex.key.name,
    branch.parts.find(({relation}) => relation === RELATIONS.infrastructure)?.vertex.key.name,
  ]
  const name = own.find((one) => one && at.key.name.includes(one))
  if (
    branch.vertex.resource !== Machines ||
    !name ||
    at.resource === Clusters ||
    /^(Host|VirtHandler|Quota)/.test(reason)
  )
    return `${reason} ${refId(at)}`
  const words = message.split(' ').filter((word) => !word.includes(name) && !names.includes(word))
  return `${reason} ${refId(root.branch.vertex)} ${words.join(' ').replace(/\d+/g, '')}`
}

/** What in a cluster's infrastructure or control plane would explain the waits that follow from it. */
function upstreamOf(root: Assessment): Record<string, HeldUp | undefined> {
  const deepest = (assessments: readonly Assessment[], ...more: readonly HeldUp[]): HeldUp | undefined =>
    [...heldUpIn(assessments, root), ...more]
      .filter(({verdict}) => !CATALOGUE[verdict.reason].follows)
      .sort(causeFirst)[0]
  const under = (relation: unknown): Assessment[] =>
    root.members.filter(({branch}) => branch.relation === relation)
  const infrastructure = deepest(under(RELATIONS.clusterInfrastructure))
  // Whatever is wrong with the Service would also cut off the API server behind it.
  const outage =
    root.verdict?.reason === 'APIServerDown'
      ? [{...root, verdict: root.verdict, root}, ...(infrastructure ? [infrastructure] : [])]
      : []
  return {
    infrastructure,
    'control plane': deepest(under(RELATIONS.controlPlane), ...outage) ?? infrastructure,
  }
}

/** Each group opens with its cause. The worst groups come first. */
export function byCause(roots: readonly Assessment[]): HeldUp[][] {
  const groups = new Map<string, HeldUp[]>()
  for (const root of roots) {
    const held = heldUpIn([root], root)
    const upstream = held.length > 0 ? upstreamOf(root) : {}
    for (const one of held) {
      const {reason} = one.verdict
      const leader =
        upstream[reason === 'APIServerDown' ? 'control plane' : (CATALOGUE[reason].follows ?? '')] ?? one
      const id = signatureOf(leader)
      const group = groups.get(id) ?? []
      group.push(one)
      groups.set(id, group)
    }
  }
  const follows = ({verdict}: HeldUp): number => Number(CATALOGUE[verdict.reason].follows !== undefined)
  const worst = (group: readonly HeldUp[]): number =>
    group.reduce((least, {verdict}) => Math.min(least, WORST_FIRST.indexOf(verdict.severity)), Infinity)
  const rank = ([first]: readonly HeldUp[]): number => (first ? rankOf(first.verdict.reason) : 0)
  return [...groups.values()]
    .map((group) => group.sort((a, b) => follows(a) - follows(b) || causeFirst(a, b)))
    .sort((a, b) => worst(a) - worst(b) || rank(a) - rank(b))
}
