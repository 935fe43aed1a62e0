import type {Duplex} from 'node:stream'
import type {ClientErrorExtensions} from 'ssh2'
import {onAbort} from '../kube/abort.js'
import {Failure} from '../model/failure.js'
import type {Sensitive} from '../model/sensitive.js'

const MAX_OUTPUT_LENGTH = 4096

interface SshCommand {
  readonly user: string
  readonly privateKey: Sensitive
  readonly command: string
}

type SshResult =
  | {readonly is: 'ran'; readonly exitCode: number | undefined; readonly output: string}
  | {readonly is: 'login-refused'}

/** Runs one command over a stream that is already open, and closes the stream whatever happens. */
export async function runCommand(
  socket: Duplex,
  {user, privateKey, command}: SshCommand,
  signal: AbortSignal,
): Promise<SshResult> {
  let stopListening = (): void => {}
  try {
    const {default: ssh2} = await import('ssh2')
    return await new Promise<SshResult>((resolve, reject) => {
      stopListening = onAbort(signal, () => reject(signal.reason))
      const fail = ({message}: {message: string}): void => reject(new Failure(`SSH failed: ${message}.`))
      const client = new ssh2.Client()
        .on('error', (error: Error & ClientErrorExtensions) =>
          error.level === 'client-authentication' ? resolve({is: 'login-refused'}) : fail(error),
        )
        .on('close', () => fail({message: 'the connection was closed'}))
        .on('ready', () =>
          client.exec(command, (error, channel) => {
            if (error) return fail(error)
            let output = ''
            channel.stderr.resume()
            channel
              .on('data', (chunk: Buffer) => {
                output = (output + chunk.toString()).slice(0, MAX_OUTPUT_LENGTH)
              })
              .on('close', (exitCode?: number | null) => {
                resolve({is: 'ran', exitCode: exitCode ?? undefined, output})
                client.end()
              })
          }),
        )
      try {
        client.connect({
          sock: socket,
          username: user,
          privateKey: privateKey.revealBytes(),
          authHandler: ['publickey'],
          readyTimeout: 0,
        })
      } catch {
        fail({message: "the cluster's private key cannot be read"})
      }
    })
  } finally {
    stopListening()
    socket.destroy()
  }
}
