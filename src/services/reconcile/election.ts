import {type Election, LeaderElection} from '../../engine/leader-election.js'
import {RIVAL_LEASES} from '../../engine/rival-watch.js'
import {ShardElection} from '../../engine/shard-election.js'
import {shardLease} from '../../engine/sharding.js'
import type {Leadership} from '../../engine/tenure.js'
import type {Client} from '../../kube/client.js'
import type {Lease} from '../../model/core.js'
import {BadInput} from '../../model/failure.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import {RECONCILERS} from '../../reconcilers/index.js'
import type {Connection} from '../connection.js'
import type {ReconcileRequest} from './request.js'
import type {Targets} from './targets.js'

export interface Candidacy {
  readonly request: ReconcileRequest
  readonly connection: Connection
  readonly signal: AbortSignal
  notice(text: string): void
  /** Standings may have changed. */
  onChange(): void
}

/** Whoever holds the provider's Lease makes its controller stand by, and so must take on all its work. */
export function checkCandidacy(request: ReconcileRequest, {reconcilers}: Targets): void {
  const {leaderElect, shard, allNamespaces, objects, selector} = request
  if (!leaderElect && !shard) return
  const flag = shard ? '--shard' : '--leader-elect'
  const refuse = (neglect: string, remedy: string): never => {
    throw new BadInput(
      `${flag} takes the provider's Lease, which makes its controller stand by everywhere, and nobody would ${neglect}.`,
      `${remedy}, or leave out ${flag}.`,
    )
  }
  const missing = RECONCILERS.find((each) => each.rival === 'provider' && !reconcilers.includes(each))
  if (objects.length > 0 || selector)
    refuse('look after the other objects', 'Use -A with no name or selector')
  if (missing) refuse(`do the work of ${missing.name}`, "Run all three of the provider's reconcilers")
  if (!allNamespaces) refuse('look after the other namespaces', 'Use -A')
}

/** Where to compete, given the provider's Leases that exist. */
export function providerLease(existing: readonly Lease[], {request, connection}: Candidacy): ObjectKey {
  const usual = RIVAL_LEASES.provider
  const found = existing.find(({spec}) => spec?.holderIdentity) ?? existing[0]
  const namespace =
    request.leaseNamespace ??
    found?.metadata.namespace ??
    (connection.isInCluster ? connection.namespace : usual.namespace)
  return {namespace, name: usual.name}
}

/** The election that a request asks for. It says each turn that it takes. */
export function electionFor(
  client: Client,
  lease: ObjectKey,
  {request, signal, notice, onChange}: Candidacy,
): Election {
  const {shard} = request
  const options = {
    lease,
    signal,
    onChange(leadership: Leadership): void {
      const held = keyText(shard ? shardLease(lease, shard) : lease)
      notice(
        leadership.is === 'leading'
          ? `Leading: holding Lease ${held} as ${election.identity}.`
          : `Standing by. ${leadership.why}`,
      )
      onChange()
    },
  }
  const election: Election = shard
    ? new ShardElection(client, {...options, shard})
    : new LeaderElection(client, options)
  return election
}
