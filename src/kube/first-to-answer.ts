import {Duplex} from 'node:stream'
import {childController, onAbort} from './abort.js'

export type Opener = (signal: AbortSignal) => Promise<Duplex>

/** How long a server may stay silent before the next is tried beside it. */
const HEAD_START_MS = 500

/**
 * One stream to whichever of several equal servers answers first. A server can be silent before its
 * connection opens or after, so each is sent what has been written until one of them has replied.
 * Only the greeting of TLS is harmless to repeat, so without TLS the first to open wins.
 */
class Race extends Duplex {
  private readonly dialling: AbortController
  private readonly waiting: Opener[]
  private readonly open = new Set<Duplex>()
  private readonly greeting: Buffer[] = []
  private readonly errors: unknown[] = []
  private running = 0
  private timer?: NodeJS.Timeout
  private winner?: Duplex

  constructor(
    openers: readonly Opener[],
    private readonly speaksTls: boolean,
    signal: AbortSignal,
    private readonly opening: {resolve(race: Race): void; reject(error: Error): void},
  ) {
    super({allowHalfOpen: false})
    this.waiting = [...openers]
    this.dialling = childController(signal)
    this.startNext()
    onAbort(this.dialling.signal, () => {
      clearTimeout(this.timer)
      for (const stream of this.open) if (stream !== this.winner) stream.destroy()
    })
  }

  override _read(): void {
    this.winner?.resume()
  }

  override _write(chunk: Buffer, _: BufferEncoding, done: (error?: Error | null) => void): void {
    if (this.winner) {
      this.winner.write(chunk, done)
      return
    }
    this.greeting.push(chunk)
    for (const stream of this.open) stream.write(chunk)
    done()
  }

  override _final(done: () => void): void {
    this.winner?.end()
    done()
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.dialling.abort()
    this.winner?.destroy()
    done(error)
  }

  private startNext(): void {
    clearTimeout(this.timer)
    const opener = this.dialling.signal.aborted ? undefined : this.waiting.shift()
    if (!opener) return
    this.running++
    this.timer = setTimeout(() => this.startNext(), HEAD_START_MS)
    opener(this.dialling.signal).then(
      (stream) => this.enter(stream),
      (error: unknown) => {
        this.errors.push(error)
        this.lose()
      },
    )
  }

  private enter(stream: Duplex): void {
    if (this.dialling.signal.aborted) stream.destroy()
    else for (const chunk of this.greeting) stream.write(chunk)
    this.open.add(stream)
    stream
      .on('data', (chunk: Buffer) => {
        this.choose(stream)
        if (stream === this.winner && !this.push(chunk)) stream.pause()
      })
      .on('end', () => (stream === this.winner ? this.push(null) : stream.destroy()))
      .on('close', () => {
        this.open.delete(stream)
        if (stream !== this.winner) this.lose()
        else if (!stream.readableEnded) this.destroy()
      })
    if (!this.speaksTls) this.choose(stream)
    this.opening.resolve(this)
  }

  private choose(stream: Duplex): void {
    if (this.dialling.signal.aborted) return
    this.winner = stream
    this.dialling.abort()
  }

  private lose(): void {
    this.running--
    this.startNext()
    if (this.running > 0 || this.winner) return
    this.opening.reject(new AggregateError(this.errors))
    this.destroy()
  }
}

/** Resolves when the first connection is open. Throws an `AggregateError` if none opens. */
export async function firstToAnswer(
  openers: readonly Opener[],
  speaksTls: boolean,
  signal: AbortSignal,
): Promise<Duplex> {
  signal.throwIfAborted()
  return new Promise((resolve, reject) =>
    new Race(openers, speaksTls, signal, {resolve, reject}).on('error', () => {}),
  )
}
