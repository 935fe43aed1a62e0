import pLimit from 'p-limit'
import {CRD, groupKindOf} from '../model/group-kind.js'
import type {KubeObject} from '../model/object.js'

/** A large CRD costs the server a second of CPU. More at once would only run into the request timeout. */
const DEFINITIONS_AT_ONCE = 4
/** Twice the usual limit: etcd then commits more writes together. A 429 still slows us down. */
export const REQUESTS_AT_ONCE = 32

/** Works on the items concurrently, and gives the results in their order. */
export async function concurrently<Item, Result>(
  items: readonly Item[],
  objectOf: (item: Item) => KubeObject,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const [definitions, others] = [pLimit(DEFINITIONS_AT_ONCE), pLimit(REQUESTS_AT_ONCE)]
  try {
    return await Promise.all(
      items.map((item) => (groupKindOf(objectOf(item)) === CRD ? definitions : others)(work, item)),
    )
  } finally {
    definitions.clearQueue()
    others.clearQueue()
  }
}
