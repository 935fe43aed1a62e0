import {generateKeyPairSync} from 'node:crypto'
import type {Socket} from 'node:net'
import {load} from 'js-yaml'
import ssh2, {type AuthContext, type ParsedKey} from 'ssh2'
import {isRecord} from '../../model/object.js'
import type {Listener} from './guest.js'
import {type GuestShell, runLine, runShell, USER} from './guest-shell.js'

export function newHostKey(): string {
  return generateKeyPairSync('ec', {namedCurve: 'P-256'})
    .privateKey.export({type: 'sec1', format: 'pem'})
    .toString()
}

/** As cloud-init does, this ignores whatever is not a cloud-config. */
function authorizedKeys(userData: string): ParsedKey[] {
  if (!/^(## template: jinja\n)?#cloud-config/.test(userData)) return []
  try {
    const config = load(userData)
    const users: unknown[] = isRecord(config) && Array.isArray(config.users) ? config.users : []
    return users
      .flatMap((user) => (isRecord(user) && user.name === USER ? user.ssh_authorized_keys : []))
      .flatMap((line) => {
        const key = ssh2.utils.parseKey(String(line))
        return key instanceof Error ? [] : [key]
      })
  } catch {
    return []
  }
}

function isAuthorized(attempt: AuthContext, keys: readonly ParsedKey[]): boolean {
  if (attempt.method !== 'publickey' || attempt.username !== USER) return false
  const key = keys.find((known) => known.getPublicSSH().equals(attempt.key.data))
  // Without a signature, the client only asks whether the key would do.
  if (!key || !attempt.signature || !attempt.blob) return key !== undefined
  return key.verify(attempt.blob, attempt.signature, attempt.hashAlgo) === true
}

/** A guest's SSH server, for one connection. */
export function sshServer(hostKey: string, userData: string, shell: GuestShell): Listener {
  const keys = authorizedKeys(userData)
  const server = new ssh2.Server({hostKeys: [hostKey]}, (client) => {
    client.on('error', () => {})
    client.on('authentication', (attempt) =>
      isAuthorized(attempt, keys) ? attempt.accept() : attempt.reject(['publickey']),
    )
    client.on('session', (acceptSession) => {
      let hasTerminal = false
      acceptSession()
        .on('pty', (accept) => {
          hasTerminal = true
          accept?.()
        })
        .on('exec', (accept, _, {command}) => runLine(accept(), command, shell, hasTerminal))
        .on('shell', (accept) => runShell(accept(), shell, hasTerminal))
    })
  })
  // It needs no more of a socket than its stream.
  return (connection) => server.injectSocket(connection as Socket)
}
