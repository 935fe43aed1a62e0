import {isDeepStrictEqual} from 'node:util'
import {isApiError} from '../kube/errors.js'
import {isRecord} from '../model/object.js'

/** Paths are spelt as a server's causes spell them. A list keeps its nulls, as it does with kubectl. */
function withoutNullsAt(paths: ReadonlySet<string | undefined>, value: unknown, path = ''): unknown {
  if (Array.isArray(value)) return value.map((item, at) => withoutNullsAt(paths, item, `${path}[${at}]`))
  if (!isRecord(value)) return value
  const fields = Object.entries(value).flatMap(([name, field]) => {
    const inner = path ? `${path}.${name}` : name
    return field === null && paths.has(inner) ? [] : [[name, withoutNullsAt(paths, field, inner)]]
  })
  return Object.fromEntries(fields)
}

/**
 * `kubectl apply` leaves out a field without a value, such as `matchLabels:`, which a server-side apply of a
 * custom resource refuses. Only the refused ones go, since a null can mean something where a schema allows it.
 */
export async function sendWithoutRefusedNulls<T extends object, R>(
  object: T,
  send: (object: T) => Promise<R>,
): Promise<R> {
  try {
    return await send(object)
  } catch (error) {
    if (!isApiError(error, 'invalid')) throw error
    const causes = error.status.details?.causes ?? []
    const rest = withoutNullsAt(new Set(causes.map(({field}) => field)), object) as T
    if (isDeepStrictEqual(rest, object)) throw error
    return sendWithoutRefusedNulls(rest, send)
  }
}
