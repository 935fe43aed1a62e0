import {fstatSync, writeFileSync} from 'node:fs'
import {getSystemErrorMap} from 'node:util'
import {Exit, Failure} from '../../model/failure.js'

/** Node's stream for a file takes a short write for a whole one, and a disk that fills up answers with one. */
function writeWhole(stream: NodeJS.WriteStream & {fd: number}): void {
  stream._write = (chunk: Buffer, _, done) => {
    try {
      writeFileSync(stream.fd, chunk)
    } catch (error) {
      return done(error as Error)
    }
    done()
  }
}

interface Listener {
  /** Whoever read our output has gone, as `head` does. */
  onClosed?(): void
  /** What we print is being lost, as on a full disk. The process exits 1, whatever the command says. */
  onFailure(failure: Failure): void
}

/** Takes over from whoever listened before: oclif's own listener throws. */
export function listenForBrokenOutput({onClosed, onFailure}: Listener): void {
  let hasFailed = false
  for (const name of ['stdout', 'stderr'] as const) {
    const stream = process[name]
    if (fstatSync(stream.fd).isFile()) writeWhole(stream)
    stream.removeAllListeners('error').on('error', ({code, errno = 0}: NodeJS.ErrnoException) => {
      if (code === 'EPIPE' || stream.isTTY) return onClosed?.()
      if (hasFailed) return
      hasFailed = true
      process.once('exit', () => {
        process.exitCode = Exit.failed
      })
      const cause = getSystemErrorMap().get(errno)?.[1] ?? code
      onFailure(new Failure(`Cannot write to ${name}: ${cause}.`, 'Send it elsewhere, and run this again.'))
    })
  }
}
