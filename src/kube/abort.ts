import {setMaxListeners} from 'node:events'

/** Calls `listener` once the signal has aborted. Returns the way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener()
  else signal?.addEventListener('abort', listener, {once: true})
  return () => signal?.removeEventListener('abort', listener)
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
