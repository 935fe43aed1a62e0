import {type Cause, nameOf, type ProbeResult, type Status, WORST_FIRST} from './result.js'

export interface FailureGroup {
  /** What its clusters have in common beyond their cause: an infra cluster's Secret, or a host. */
  readonly shared: {readonly infra: string} | {readonly host: string} | null
  /** For a shared infra cluster that fails itself, that cluster's own cause. */
  readonly cause: Cause
  readonly isInfraFailing: boolean
  readonly clusters: readonly string[]
}

export interface Summary extends Readonly<Record<Status | 'total', number>> {
  readonly groups: readonly FailureGroup[]
}

type Failing = ProbeResult & {readonly cause: Cause}
type Trait = Omit<FailureGroup, 'clusters'>

/** The causes that something outside the cluster can bring about. */
const CONTAGIOUS: readonly Cause[] = ['dns', 'refused', 'timeout', 'no-route', 'not-ready', 'nodes-not-ready']

function hostOf({server}: ProbeResult): string | undefined {
  return URL.parse(server ?? '')?.hostname
}

/** Counts by status, and files each failure under the most telling thing that it shares with others. */
export function summarize(results: readonly ProbeResult[]): Summary {
  const failing = results.filter((result): result is Failing => result.cause !== null)
  const infraCauses = new Map(
    failing.filter(({source}) => source === 'infra').map((infra) => [nameOf(infra), infra.cause]),
  )
  const groups: FailureGroup[] = []
  let rest = failing
  const gather = (least: number, traitOf: (result: Failing) => Trait | undefined): void => {
    const byTrait = new Map<string, {trait: Trait; members: Failing[]}>()
    for (const result of rest) {
      const trait = traitOf(result)
      if (!trait) continue
      const id = JSON.stringify(trait)
      const entry = byTrait.get(id) ?? {trait, members: []}
      entry.members.push(result)
      byTrait.set(id, entry)
    }
    const found = [...byTrait.values()].filter(({members}) => members.length >= least)
    const taken = new Set(found.flatMap(({members}) => members))
    rest = rest.filter((result) => !taken.has(result))
    for (const {trait, members} of found) {
      const named = members.filter(({source}) => !trait.isInfraFailing || source !== 'infra')
      groups.push({...trait, clusters: named.map(nameOf)})
    }
  }
  const sharing = (cause: Cause, shared: Trait['shared']): Trait | undefined =>
    shared && CONTAGIOUS.includes(cause) ? {shared, cause, isInfraFailing: false} : undefined

  gather(2, (result) => {
    const infra =
      result.source === 'infra' ? nameOf(result) : CONTAGIOUS.includes(result.cause) && result.infra
    const cause = infra && infraCauses.get(infra)
    return infra && cause ? {shared: {infra}, cause, isInfraFailing: true} : undefined
  })
  gather(2, ({cause, infra}) => sharing(cause, infra ? {infra} : null))
  gather(2, (result) => {
    const host = hostOf(result)
    return sharing(result.cause, host ? {host} : null)
  })
  gather(1, ({cause}) => ({shared: null, cause, isInfraFailing: false}))

  const counts = WORST_FIRST.map((status) => [
    status,
    results.filter((result) => result.status === status).length,
  ])
  return {total: results.length, ...(Object.fromEntries(counts) as Record<Status, number>), groups}
}
