import {setTimeout as sleep} from 'node:timers/promises'
import {unlessAborted} from '../kube/abort.js'
import {Failure} from '../model/failure.js'

const POLL_MS = 50
const PATIENCE_MS = 180_000

/** Polls for something that no watch reports. `what` completes "Gave up waiting for …". */
export async function until<T>(
  what: string,
  check: () => Promise<T | false | undefined> | T | false | undefined,
  signal?: AbortSignal,
): Promise<T> {
  const deadline = performance.now() + PATIENCE_MS
  while (performance.now() < deadline) {
    signal?.throwIfAborted()
    const result = await unlessAborted(Promise.resolve(check()), signal)
    if (result !== undefined && result !== false) return result
    await sleep(POLL_MS)
  }
  throw new Failure(`Gave up waiting for ${what}.`, 'Try again when the machine is less busy.')
}

/** `Promise.all` that leaves nothing running when it fails, so that cleaning up can follow at once. */
export async function allFinished<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work)
  return Promise.all(work)
}
