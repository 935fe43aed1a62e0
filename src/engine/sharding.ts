// What replicas of different releases must agree on. To change any of it, give SHARDS_ANNOTATION a new version.
import {createHash} from 'node:crypto'
import {SHARDS_ANNOTATION} from '../model/annotations.js'
import type {Lease} from '../model/core.js'
import {keyText, type ObjectKey} from '../model/object.js'
import {MOST_SHARDS, type Shard} from '../model/shard.js'

export function shardOf(cluster: ObjectKey, count: number): number {
  return createHash('sha256').update(keyText(cluster)).digest().readUInt32BE() % count
}

/** Beside the provider's. With the count in its name, replicas that disagree about it block no shard of the others. */
export function shardLease(provider: ObjectKey, {index, count}: Shard): ObjectKey {
  return {namespace: provider.namespace, name: `${provider.name}-shard-${index}-of-${count}`}
}

export function shardsRecord(count: number, holder: string): string {
  return JSON.stringify({count, holder})
}

/** How many shards the Lease is held for. client-go keeps annotations when it takes over, so the holder must match. */
export function recordedShards({metadata, spec}: Lease): number | undefined {
  try {
    const {count, holder} = JSON.parse(metadata.annotations?.[SHARDS_ANNOTATION] ?? '{}')
    const isCount = Number.isInteger(count) && count >= 1 && count <= MOST_SHARDS
    return isCount && holder && holder === spec?.holderIdentity ? count : undefined
  } catch {
    return undefined
  }
}
