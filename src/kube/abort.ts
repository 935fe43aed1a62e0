import {setMaxListeners} from 'node:events'

/** A signal keeps its own listeners in a list that each addition walks, and thousands of requests share one. */
const listenersOf = new WeakMap<AbortSignal, Set<() => void>>()

function startListening(signal: AbortSignal): Set<() => void> {
  const listeners = new Set<() => void>()
  listenersOf.set(signal, listeners)
  signal.addEventListener('abort', () => {
    for (const listener of listeners) listener()
    listeners.clear()
  })
  return listeners
}

/** Calls `listener` once the signal has aborted. Returns the way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener()
  if (!signal || signal.aborted) return () => {}
  const listeners = (listenersOf.get(signal) ?? startListening(signal)).add(listener)
  return () => void listeners.delete(listener)
}

/**
 * A controller that also aborts with any of its parents; aborting it detaches it from them.
 * `AbortSignal.any` would do, but on Node 20 it leaks through long-lived parents.
 */
export function childController(...parents: (AbortSignal | undefined)[]): AbortController {
  const child = new AbortController()
  setMaxListeners(0, child.signal)
  for (const parent of parents) {
    onAbort(
      child.signal,
      onAbort(parent, () => child.abort(parent?.reason)),
    )
  }
  return child
}

export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, resolve))
}

/** Stops waiting for shared work when the signal aborts, and leaves the work running for others. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal?.reason))
    work.then(resolve, reject).finally(stopListening)
  })
}
