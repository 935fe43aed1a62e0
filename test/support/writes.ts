import type {TestCluster} from './cluster.js'

/** Gives a way to ask for every write by the product since this call, on all these clusters, in order. */
export function markWritesOn(...clusters: TestCluster[]) {
  const marks = [...new Set(clusters)].map((cluster) => ({cluster, mark: cluster.mark()}))
  return async () => {
    const writes = await Promise.all(
      marks.map(async ({cluster, mark}) =>
        (await cluster.audit.writes(mark)).map((write) => ({...write, cluster: cluster.server.setup.name})),
      ),
    )
    return writes.flat().sort((a, b) => a.receivedAt - b.receivedAt)
  }
}
