import {childController} from '../../kube/abort.js'
import {NetworkError} from '../../kube/errors.js'
import {type KubevirtMachine, MACHINE_NAMESPACE_LABEL} from '../../model/capk.js'
import {clusterText, type InfraRef} from '../../model/cluster-ref.js'
import {formatDuration} from '../../model/duration.js'
import {Failure} from '../../model/failure.js'
import {primaryAddress, VirtualMachineInstances} from '../../model/kubevirt.js'
import {keyText, type ObjectKey} from '../../model/object.js'
import type {Reader} from '../../model/reader.js'
import {SSH_PORT} from '../../ssh/bootstrap-check.js'
import {LoginRefused, Session, type Streams} from '../../ssh/session.js'
import type {ConnectionRequest} from '../connection.js'
import {placeOfMachine} from './infra.js'
import {clusterLogin, OWN_LOGIN_HINT, ownLogin} from './login.js'
import {known, kubevirtMachineOf, MACHINE_KINDS, withNamed} from './named.js'
import {exitCodeOfSignal} from './program.js'

/** A booting guest is slow to answer, and an agent may wait for a touch. */
const LOGIN_TIMEOUT_MS = 30_000

export interface SshRequest {
  readonly connection: ConnectionRequest
  readonly words: readonly string[]
  readonly command: readonly string[]
  readonly login?: string
  readonly identity?: string
  /** Gives a command a terminal too. */
  readonly tty: boolean
  readonly streams: Streams
  onLoggedIn(): void
}

/** SSH carries one line for the guest's shell. A single word is that line; several stay the words they are. */
function commandLine(words: readonly string[]): string | undefined {
  if (words.length <= 1) return words[0]
  return words
    .map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`))
    .join(' ')
}

async function addressOf(
  machine: KubevirtMachine,
  infra: InfraRef,
  vm: ObjectKey,
  reader: Reader,
): Promise<string> {
  const instance = known(await reader.get(infra, VirtualMachineInstances, vm))
  const refuse = (state: string): never => {
    throw new Failure(
      `VM ${keyText(vm)} on ${clusterText(infra)} ${state}.`,
      'Ask `kubectl capk why` about its machine.',
    )
  }
  if (!instance) return refuse('is not running')
  // Tenants that share an infra namespace can give their machines the same name.
  const home = instance.metadata.labels?.[MACHINE_NAMESPACE_LABEL] ?? machine.metadata.namespace
  if (home !== machine.metadata.namespace) refuse(`belongs to a machine in namespace ${home}`)
  const phase = instance.status?.phase ?? 'Pending'
  if (phase !== 'Running') refuse(`is not running: its phase is ${phase}`)
  return primaryAddress(instance) ?? refuse('has no address yet')
}

/** Runs a shell or a command in a machine's guest, and gives its exit code. */
export async function ssh(request: SshRequest, signal: AbortSignal): Promise<number> {
  const {connection, streams, command} = request
  const own = await ownLogin(request, connection.env)
  return withNamed(request, MACHINE_KINDS, signal, async (named, cache) => {
    const machine = await kubevirtMachineOf(named, cache)
    const {infra, namespace} = await placeOfMachine(machine, named, cache)
    const vm = {namespace, name: machine.metadata.name}
    const address = await addressOf(machine, infra, vm, cache)
    const login = own ?? (await clusterLogin(named, cache))

    const attempt = childController(signal)
    const ms = connection.requestTimeoutMs ?? LOGIN_TIMEOUT_MS
    const overdue = (): void =>
      attempt.abort(new NetworkError('timeout', `no answer within ${formatDuration(ms)}`))
    const deadline = ms > 0 ? setTimeout(overdue, ms) : undefined
    const session = await cache.registry
      .dialVm(infra, {...vm, address}, SSH_PORT, attempt.signal)
      .then((socket) => Session.open(socket, login, attempt.signal))
      .catch((error: unknown) => {
        if (error instanceof LoginRefused)
          throw new Failure(
            `VM ${keyText(vm)} does not accept the user ${login.user} with ${login.source}.`,
            own
              ? "Check the user's authorized keys in the machine's bootstrap data."
              : `Only cloud-init makes that user. ${OWN_LOGIN_HINT}`,
          )
        if (error instanceof Failure && !(error instanceof NetworkError)) throw error
        throw NetworkError.from(error).at(`the SSH server of VM ${keyText(vm)}`)
      })
      .finally(() => clearTimeout(deadline))
    try {
      request.onLoggedIn()
      const hasTerminal = request.tty || (command.length === 0 && Boolean(streams.stdin.isTTY))
      const ending = await session.run(commandLine(command), hasTerminal, streams, signal)
      return 'code' in ending ? ending.code : exitCodeOfSignal(ending.signal)
    } finally {
      session.close()
    }
  })
}
