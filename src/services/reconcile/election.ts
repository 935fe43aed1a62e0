import {type Election, LeaderElection} from '../../engine/leader-election.js'
import {RIVAL_LEASES} from '../../engine/rival-watch.js'
import {ShardElection} from '../../engine/shard-election.js'
import {shardLease} from '../../engine/sharding.js'
import type {Leadership} from '../../engine/tenure.js'
import type {Client} from '../../kube/client.js'
import type {Lease} from '../../model/core.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import type {Connection} from '../connection.js'
import type {ReconcileRequest} from './request.js'

export interface Candidacy {
  readonly request: ReconcileRequest
  readonly connection: Connection
  readonly signal: AbortSignal
  notice(text: string): void
  /** Standings may have changed. */
  onChange(): void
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
  const {shard, allNamespaces, objects, selector, only} = request
  if (!allNamespaces || objects.length > 0 || selector || only) {
    notice(
      "While this run holds the Lease, the provider's controller stands by for every namespace and object. Use -A, with no other selection, to take on all its work.",
    )
  }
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
