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
  const results: Result[] = []
  // Workers share one iterator, which closes when one of them throws.
  // p-limit queues a promise for each item, which misses the benchmark's goal for memory.
  function* queueOf(isDefinition: boolean): Generator<[number, Item]> {
    for (const entry of items.entries())
      if ((groupKindOf(objectOf(entry[1])) === CRD) === isDefinition) yield entry
  }
  const [definitions, others] = [queueOf(true), queueOf(false)]
  const workOff = async (queue: Iterable<[number, Item]>): Promise<void> => {
    for (const [at, item] of queue) results[at] = await work(item)
  }
  try {
    await Promise.all([
      ...Array.from({length: DEFINITIONS_AT_ONCE}, () => workOff(definitions)),
      ...Array.from({length: REQUESTS_AT_ONCE}, () => workOff(others)),
    ])
    return results
  } finally {
    definitions.return(undefined)
    others.return(undefined)
  }
}
