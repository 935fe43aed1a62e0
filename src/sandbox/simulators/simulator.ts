import {childController, onAbort} from '../../kube/abort.js'
import {isApiError} from '../../kube/errors.js'
import {explain} from '../../model/failure.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import type {SandboxServer} from '../servers/api-server.js'
import type {Site} from './site.js'
import type {WorkloadFront} from './workload-front.js'

const STALE_RETRY_MS = 20
const FAILURE_RETRY_MS = 500

/** How long things take. */
export interface Pace {
  /** Each stage of an import, a boot or a shutdown. */
  readonly stepMs: number
  /** From a running guest to a finished bootstrap. */
  readonly bootstrapMs: number
}

/** The one server that plays every workload cluster. */
export interface Workload {
  readonly server: SandboxServer
  readonly site: Site
  readonly front: WorkloadFront
}

/** Looks after one key. It may ask for another turn after some milliseconds. */
type Pass = (key: ObjectKey, wakeIn: (ms: number) => void) => Promise<unknown>

/** The life of one simulator: its loops, and what it must close. */
export class Simulator {
  passes = 0
  private readonly stopping = childController()
  private readonly running = new Set<Promise<void>>()

  constructor(
    readonly pace: Pace,
    private readonly log: (line: string) => void,
  ) {}

  get signal(): AbortSignal {
    return this.stopping.signal
  }

  get isBusy(): boolean {
    return this.running.size > 0
  }

  /** Gives the way to wake a key. Passes for one key never overlap, and a failed one is repeated. */
  loop(name: string, pass: Pass): (key: ObjectKey) => void {
    const dirty = new Map<string, boolean>()
    const timers = new Map<string, NodeJS.Timeout>()
    onAbort(this.signal, () => timers.forEach(clearTimeout))

    const drain = async (key: ObjectKey, id: string): Promise<void> => {
      let soonest = Number.POSITIVE_INFINITY
      const wakeIn = (ms: number): void => {
        soonest = Math.min(soonest, ms)
      }
      // Lets the changes that arrived together land first.
      await new Promise(setImmediate)
      while (dirty.get(id) && !this.signal.aborted) {
        dirty.set(id, false)
        this.passes++
        try {
          await pass(key, wakeIn)
        } catch (error) {
          if (isApiError(error, 'conflict', 'already-exists') || isGone(error)) {
            dirty.set(id, true)
            await new Promise((resolve) => setTimeout(resolve, STALE_RETRY_MS))
          } else if (!this.signal.aborted) {
            this.log(`${name} ${id}: ${explain(error)}`)
            wakeIn(FAILURE_RETRY_MS)
          }
        }
      }
      dirty.delete(id)
      if (Number.isFinite(soonest) && !this.signal.aborted) timers.set(id, setTimeout(wake, soonest, key))
    }

    const wake = (key: ObjectKey): void => {
      const id = keyText(key)
      const isDraining = dirty.has(id)
      dirty.set(id, true)
      if (isDraining) return
      clearTimeout(timers.get(id))
      timers.delete(id)
      const work = drain({namespace: key.namespace, name: key.name}, id).finally(() =>
        this.running.delete(work),
      )
      this.running.add(work)
    }
    return wake
  }

  /** Resolves once it can write nothing more. */
  async stop(): Promise<void> {
    this.stopping.abort()
    await Promise.all(this.running)
  }
}

function isGone(error: unknown): boolean {
  return isApiError(error, 'not-found') && error.status.details?.kind !== 'namespaces'
}
