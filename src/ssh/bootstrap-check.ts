import type {Duplex} from 'node:stream'
import {childController} from '../kube/abort.js'
import {NetworkError} from '../kube/errors.js'
import {PortClosed} from '../kube/tunnel.js'
import {formatDuration} from '../model/duration.js'
import {explain, Failure} from '../model/failure.js'
import type {Sensitive} from '../model/sensitive.js'
import {capitalized} from '../model/text.js'
import {runCommand} from './run-command.js'

export const SSH_USER = 'capk'
export const SSH_PORT = 22
const SENTINEL = '/run/cluster-api/bootstrap-success.complete'

/** `unfinished` is evidence from the VM. `unverifiable` says only that we could not ask it. */
export type BootstrapVerdict =
  {readonly is: 'finished'} | {readonly is: 'unfinished' | 'unverifiable'; readonly message: string}

interface BootstrapCheck {
  dial(signal: AbortSignal): Promise<Duplex>
  readonly privateKey: Sensitive
  /** For all of it, from dialling to the command's end. */
  readonly timeoutMs: number
  readonly signal: AbortSignal
}

export async function checkBootstrap({
  dial,
  privateKey,
  timeoutMs,
  signal,
}: BootstrapCheck): Promise<BootstrapVerdict> {
  const attempt = childController(signal)
  const overdue = new Failure(`SSH gave no answer within ${formatDuration(timeoutMs)}.`)
  const deadline = setTimeout(() => attempt.abort(overdue), timeoutMs)
  try {
    const socket = await dial(attempt.signal)
    const result = await runCommand(
      socket,
      {user: SSH_USER, privateKey, command: `cat ${SENTINEL}`},
      attempt.signal,
    )
    if (result.is === 'login-refused')
      return {is: 'unfinished', message: `The guest does not yet accept the user ${SSH_USER}.`}
    if (result.exitCode === undefined)
      return {is: 'unverifiable', message: 'The SSH session ended without a result.'}
    const hasSucceeded = result.exitCode === 0 && /^\n*success\n*$/.test(result.output)
    return hasSucceeded
      ? {is: 'finished'}
      : {is: 'unfinished', message: `The guest has not written success to ${SENTINEL}.`}
  } catch (error) {
    signal.throwIfAborted()
    if (error instanceof PortClosed) return {is: 'unfinished', message: "The guest's SSH port is not open."}
    const message =
      error instanceof Failure ? explain(error) : `SSH cannot connect: ${NetworkError.from(error).detail}.`
    return {is: 'unverifiable', message: capitalized(message)}
  } finally {
    clearTimeout(deadline)
    attempt.abort()
  }
}
