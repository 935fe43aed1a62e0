// From the names on a command line to hosts. A name need not be unique across infra clusters.
import {clusterText, type InfraRef} from '../../model/cluster-ref.js'
import {BadInput} from '../../model/failure.js'
import {keyText} from '../../model/object.js'
import {someOf} from '../../model/text.js'
import type {Host, Infra, Survey} from './survey.js'

export interface Choice {
  readonly hosts: readonly Host[]
  /** Why these may not be all that the names stand for. */
  readonly doubts: readonly string[]
}

const MOST_NAMED = 8

/** What `--infra-secret` takes for the management cluster, which has no Secret. */
export const NO_SECRET = 'none'

export const secretText = ({secret}: InfraRef): string => (secret ? keyText(secret) : NO_SECRET)

/** Why the hosts of some machines are not known, once for each cause. */
export function blindSpots({tenants, gap}: Survey): string[] {
  const causes = new Map<string, Set<string>>()
  for (const [cluster, machines] of tenants)
    for (const {provider, instance} of machines) {
      const unread = provider?.is === 'unknown' ? provider : instance
      if (unread?.is === 'unknown')
        causes.set(unread.message, (causes.get(unread.message) ?? new Set()).add(cluster))
    }
  return [
    ...(gap ? [`Not all Machines are known. ${gap.message}`] : []),
    ...Array.from(
      causes,
      ([cause, clusters]) => `It is not known where the VMs of ${someOf([...clusters])} run. ${cause}`,
    ),
  ]
}

export function chooseHosts(survey: Survey, names: readonly string[], via?: InfraRef): Choice | BadInput {
  const isAsked = ({refs}: Infra): boolean =>
    !via || refs.some((ref) => clusterText(ref) === clusterText(via))
  const known = survey.hosts.filter(({infra}) => isAsked(infra))
  const infras = survey.infras.filter(isAsked)
  // Once all VMIs of the one cluster are seen, no other that is out of sight can have a VM on its hosts.
  const blind = via && !survey.gap && infras.every(({instances}) => !instances.gap) ? [] : blindSpots(survey)
  const hosts: Host[] = []
  const doubts: string[] = []
  for (const name of new Set(names)) {
    const [host, ...namesakes] = known.filter((one) => one.name === name)
    if (host && namesakes.length > 0) {
      const secrets = [host, ...namesakes].map(({infra}) => secretText(infra.refs[0])).sort()
      return new BadInput(
        `${secrets.length} infra clusters have a host named ${name}.`,
        `Choose one with --infra-secret: ${someOf(secrets, MOST_NAMED)}.`,
      )
    }
    const gap = infras.find(({nodes}) => nodes.gap)?.nodes.gap
    if (host) hosts.push(host)
    else if (gap || blind.length > 0)
      doubts.push(
        `No VM was found on host ${name}, and it is not known whether that host exists. ${gap?.message ?? ''}`.trim(),
      )
    else
      return new BadInput(
        `There is no host ${name} on ${via ? clusterText(via) : 'any infra cluster'}.`,
        known.length > 0
          ? `The hosts are ${someOf([...new Set(known.map((one) => one.name))].sort(), MOST_NAMED)}.`
          : 'An infra cluster that no Cluster refers to is named with --infra-secret.',
      )
  }
  const more = blind.length - MOST_NAMED
  const rest = more > 0 ? [`For ${more} more such causes, the hosts of other VMs are not known.`] : []
  return {hosts, doubts: [...doubts, ...blind.slice(0, MOST_NAMED), ...rest]}
}
