import {CRD, groupKindOf} from '../model/group-kind.js'
import type {ResolvedManifest} from './targets.js'

/** A large CRD costs the server a second of CPU. More at once would only run into the request timeout. */
const DEFINITIONS_AT_ONCE = 4
/** Twice the usual limit: etcd then commits more writes together. A 429 still slows us down. */
export const REQUESTS_AT_ONCE = 32

/** Works on the items concurrently, and gives the results in their order. */
export async function concurrently<Item, Result>(
  items: readonly Item[],
  targetOf: (item: Item) => ResolvedManifest,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = []
  let hasThrown = false
  const lane = (isDefinition: boolean, width: number): Promise<void>[] => {
    const queue = [...items.entries()]
      .filter(([, item]) => (groupKindOf(targetOf(item).object) === CRD) === isDefinition)
      .values()
    return Array.from({length: width}, async () => {
      for (const [at, item] of queue) if (!hasThrown) results[at] = await work(item)
    })
  }
  try {
    await Promise.all([...lane(true, DEFINITIONS_AT_ONCE), ...lane(false, REQUESTS_AT_ONCE)])
    return results
  } catch (error) {
    hasThrown = true
    throw error
  }
}
