// A shell or one command in a guest, wired to this process's own streams.
import {once} from 'node:events'
import type {Duplex} from 'node:stream'
import {finished} from 'node:stream/promises'
import type {Client, ClientChannel, ClientErrorExtensions, PseudoTtyOptions} from 'ssh2'
import {unlessAborted} from '../kube/abort.js'
import {Failure} from '../model/failure.js'
import type {Sensitive} from '../model/sensitive.js'

/** Three unanswered ones end the session, so that a dead guest does not keep the terminal. */
const KEEP_ALIVE_MS = 10_000

export type Login = {readonly user: string} & ({readonly privateKey: Sensitive} | {readonly agent: string})

export interface Streams {
  readonly stdin: NodeJS.ReadStream
  readonly stdout: NodeJS.WriteStream
  readonly stderr: NodeJS.WriteStream
  readonly env: NodeJS.ProcessEnv
}

/** The remote program's exit code, or the name of the signal that ended it. */
export type Ending = {readonly code: number} | {readonly signal: string}

export class LoginRefused extends Failure {}

/** Why a private key cannot be used, if it cannot. */
export async function keyFault(key: Sensitive): Promise<'encrypted' | 'not-a-key' | undefined> {
  const {default: ssh2} = await import('ssh2')
  const parsed = ssh2.utils.parseKey(key.revealBytes())
  if (parsed instanceof Error) return /passphrase/i.test(parsed.message) ? 'encrypted' : 'not-a-key'
  return parsed?.isPrivateKey() ? undefined : 'not-a-key'
}

export class Session {
  /** Rejects when the connection ends. */
  private readonly lost: Promise<never>

  private constructor(
    private readonly client: Client,
    private readonly socket: Duplex,
  ) {
    this.lost = new Promise((_, reject) => {
      const fail = (why: string): void =>
        reject(new Failure(`SSH failed: ${why}.`, 'Ask `kubectl capk why` whether the VM is still running.'))
      client
        .on('error', ({level, message}: Error & ClientErrorExtensions) => {
          if (level === 'client-authentication') reject(new LoginRefused(message))
          // After a key that the agent will not sign with, the next one is tried.
          else if (level !== 'agent') fail(message)
        })
        // A tunnel whose far end has gone stays half open.
        .on('end', () => socket.destroy())
        .on('close', () => fail('the connection was closed'))
    })
    this.lost.catch(() => {})
  }

  /** Logs in over a stream that is already open, and closes the stream if that fails. */
  static async open(socket: Duplex, login: Login, signal: AbortSignal): Promise<Session> {
    const {default: ssh2} = await import('ssh2')
    const client = new ssh2.Client()
    const session = new Session(client, socket)
    try {
      const ready = new Promise<void>((resolve) => client.once('ready', resolve))
      client.connect({
        sock: socket,
        username: login.user,
        ...('agent' in login ? {agent: login.agent} : {privateKey: login.privateKey.revealBytes()}),
        authHandler: ['agent' in login ? 'agent' : 'publickey'],
        keepaliveInterval: KEEP_ALIVE_MS,
        readyTimeout: 0,
      })
      await session.whileOpen(ready, signal)
      return session
    } catch (error) {
      session.close()
      throw error
    }
  }

  /** Without a command, the user's login shell. */
  async run(
    command: string | undefined,
    hasTerminal: boolean,
    streams: Streams,
    signal: AbortSignal,
  ): Promise<Ending> {
    const {stdin, stdout, stderr, env} = streams
    const screen = stdout.isTTY ? stdout : stderr
    const size = (): {rows: number; cols: number} => ({rows: screen.rows || 24, cols: screen.columns || 80})
    const pty = hasTerminal ? {...size(), term: env.TERM || 'vt100'} : undefined
    const {channel, ending} = await this.whileOpen(this.start(command, pty), signal)
    const resize = (): void => void channel.setWindow(size().rows, size().cols, 0, 0)
    const isRaw = hasTerminal && stdin.isTTY
    try {
      if (isRaw) stdin.setRawMode(true)
      if (hasTerminal) screen.on('resize', resize)
      stdin.pipe(channel)
      channel.pipe(stdout, {end: false})
      channel.stderr.pipe(stderr, {end: false})
      // The connection may close while a slow reader still has output to take.
      const drained = Promise.all([once(channel, 'close'), finished(channel.stderr, {writable: false})])
      await this.whileOpen(drained, signal).catch((error: unknown) => {
        if (!ending()) throw error
        return unlessAborted(drained, signal)
      })
    } finally {
      screen.off('resize', resize)
      if (isRaw) stdin.setRawMode(false)
      stdin.unpipe(channel).destroy()
    }
    const ended = ending()
    if (ended) return ended
    throw new Failure('The SSH session ended without an exit code.', 'The guest may be shutting down.')
  }

  close(): void {
    this.client.end()
    this.socket.destroy()
  }

  private start(
    command: string | undefined,
    pty: PseudoTtyOptions | undefined,
  ): Promise<{channel: ClientChannel; ending(): Ending | undefined}> {
    return new Promise((resolve, reject) => {
      const onChannel = (error: Error | undefined, channel: ClientChannel): void => {
        if (error) {
          reject(
            new Failure(`The guest refused the session: ${error.message}.`, "Check its sshd's settings."),
          )
          return
        }
        // Listened for at once: a short command's exit comes in the same packet.
        let ending: Ending | undefined
        channel.on('exit', (code: number | null, signal: string) => {
          ending = code === null ? {signal} : {code}
        })
        resolve({channel, ending: () => ending})
      }
      if (command === undefined) this.client.shell(pty ?? false, onChannel)
      else this.client.exec(command, {pty}, onChannel)
    })
  }

  private whileOpen<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
    return unlessAborted(Promise.race([work, this.lost]), signal)
  }
}
