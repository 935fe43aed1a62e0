import {Machines} from '../../fleet/kinds.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {type OpenSource, type SourceRequest, withSource} from '../fleet-source.js'

/** A host is shared by all tenants. So without `-n` all namespaces are read, or the user's own where that is refused. */
export async function withAllTenants<T>(
  request: SourceRequest,
  signal: AbortSignal,
  use: (open: OpenSource) => Promise<T>,
): Promise<T> {
  const {connection} = request
  if (connection.namespace !== undefined || connection.allNamespaces) return withSource(request, signal, use)
  const wide = {...request, connection: {...connection, allNamespaces: true}}
  const answer = await withSource(wide, signal, async (open) => {
    const using = use(open)
    const listing = open.settle(() => open.source.list(MANAGEMENT, Machines, {}))
    const [, listed] = await Promise.allSettled([using, listing])
    const isRefused =
      listed.status === 'fulfilled' && listed.value.is === 'unknown' && listed.value.why === 'forbidden'
    return isRefused && !request.from?.length ? undefined : {result: await using}
  })
  return answer ? answer.result : withSource(request, signal, use)
}
