import {onAbort} from '../kube/abort.js'

const ROOM = 256

/** Merges many writers into one reader. Writers that await `room` go no faster than it reads. */
export class Channel<T> {
  private items: T[] = []
  private failure?: {readonly error: unknown}
  private wakeReader?: () => void
  private waitingWriters: (() => void)[] = []

  constructor(private readonly signal: AbortSignal) {
    onAbort(signal, () => {
      this.wakeReader?.()
      this.wakeWriters()
    })
  }

  push(item: T): void {
    if (this.signal.aborted) return
    this.items.push(item)
    this.wakeReader?.()
  }

  /** Gives how many milliseconds it had to wait. */
  async room(): Promise<number> {
    if (this.items.length < ROOM || this.signal.aborted) return 0
    const since = performance.now()
    await new Promise<void>((resolve) => this.waitingWriters.push(resolve))
    return performance.now() - since
  }

  /** Runs a writer, and hands the reader whatever it throws. */
  run(writer: Promise<void>): void {
    writer.catch((error: unknown) => {
      if (!this.signal.aborted) this.failure ??= {error}
      this.wakeReader?.()
    })
  }

  /** Ends once the signal has aborted and all that came before has been read. */
  async *read(): AsyncGenerator<T> {
    for (;;) {
      if (this.items.length > 0) {
        const batch = this.items
        this.items = []
        this.wakeWriters()
        yield* batch
      } else if (this.failure) throw this.failure.error
      else if (this.signal.aborted) return
      else {
        await new Promise<void>((resolve) => {
          this.wakeReader = resolve
        })
      }
    }
  }

  private wakeWriters(): void {
    for (const wake of this.waitingWriters.splice(0)) wake()
  }
}
