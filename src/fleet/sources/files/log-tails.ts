import type {ContainerLog} from '../../../kube/pod-logs.js'
import {decodeLog, type LogLine, TAIL} from '../../../model/log-lines.js'
import {logText} from '../../logs.js'
import {LIMITS} from './limits.js'
import type {Sink} from './unpack.js'

/** A copy of the whole lines within the last bytes. */
function endOf(bytes: Buffer, most: number): Buffer {
  if (bytes.length <= most) return bytes
  const start = bytes.indexOf('\n', bytes.length - most - 1) + 1
  return Buffer.from(bytes.subarray(start || bytes.length))
}

/** The ends of the logs in the dumps of one command. The more there are, the less is kept of each. */
export class LogTails {
  private readonly tails = new Map<string, Buffer>()
  private most: number = TAIL.bytes
  private total = 0

  sinkFor(log: ContainerLog): Sink {
    const chunks: Buffer[] = []
    let length = 0
    return {
      // One more shows whether the first line is whole.
      lastBytes: this.most + 1,
      write: (chunk) => {
        chunks.push(chunk)
        length += chunk.length
        while (length - (chunks[0]?.length ?? 0) > this.most) length -= chunks.shift()?.length ?? 0
        return true
      },
      end: () => this.keep(logText(log), Buffer.concat(chunks.splice(0))),
    }
  }

  /** By the pod's name alone, whose random end tells it from any other cluster's. */
  get(log: ContainerLog): LogLine[] | undefined {
    const tail = this.tails.get(logText(log))
    return tail && decodeLog(tail)
  }

  private keep(id: string, bytes: Buffer): void {
    this.set(id, bytes)
    while (this.total > LIMITS.logBytes) {
      this.most = Math.floor(this.most / 2)
      for (const [other, tail] of this.tails) this.set(other, tail)
    }
  }

  private set(id: string, bytes: Buffer): void {
    const tail = endOf(bytes, this.most)
    this.total += tail.length - (this.tails.get(id)?.length ?? 0)
    this.tails.set(id, tail)
  }
}
