import {execFileSync} from 'node:child_process'
import {existsSync, mkdirSync, readFileSync, writeFileSync} from 'node:fs'
import {userInfo} from 'node:os'
import {delimiter, dirname, join} from 'node:path'
import {Child} from '../../src/sandbox/servers/child.js'
import {freePort} from '../../src/sandbox/servers/ports.js'

const folders = [...(process.env.PATH?.split(delimiter) ?? []), '/usr/sbin']
const SSHD = folders.map((folder) => join(folder, 'sshd')).find(existsSync)
const libraries = [
  join(dirname(SSHD ?? ''), '../lib'),
  '/usr/lib/x86_64-linux-gnu',
  '/usr/lib/aarch64-linux-gnu',
  '/usr/lib64',
]
/** Lets sshd know the user `capk` without that being a user of this machine. */
const NSS_WRAPPER = libraries.map((folder) => join(folder, 'libnss_wrapper.so')).find(existsSync)

/** CI installs both, so there a missing one fails the test. */
export const opensshMissing = !(SSHD && NSS_WRAPPER) && !process.env.CI

export const opensshProgram = (name: string) =>
  join(dirname(SSHD!), existsSync(join(dirname(SSHD!), name)) ? '' : '../bin', name)

/** A real OpenSSH server on loopback for `capk` and `core`. Its guest file system is `folder`, unless it `hasShell`. */
export async function startOpenssh(folder: string, {hasShell = false} = {}) {
  mkdirSync(join(folder, 'run/cluster-api'), {recursive: true})
  const file = (name: string, content?: string) => {
    if (content !== undefined) writeFileSync(join(folder, name), content)
    return join(folder, name)
  }
  const {uid, gid} = userInfo()
  const port = await freePort()
  execFileSync(opensshProgram('ssh-keygen'), ['-q', '-t', 'ed25519', '-N', '', '-f', file('host-key')])
  const settings = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey ${file('host-key')}`,
    `AuthorizedKeysFile ${file('authorized', '')}`,
    ...(hasShell ? [] : [`ForceCommand cd ${folder} && $(echo "$SSH_ORIGINAL_COMMAND" | sed 's| /| ./|')`]),
    ...[
      'PidFile none',
      'StrictModes no',
      'PermitRootLogin yes',
      'PasswordAuthentication no',
      'UseDNS no',
      'PermitUserRC no',
    ],
  ]
  const env = {
    LD_PRELOAD: NSS_WRAPPER,
    NSS_WRAPPER_PASSWD: file(
      'passwd',
      `capk:x:${uid}:${gid}::${folder}:/bin/sh\ncore:x:${uid}:${gid}::${folder}:/bin/sh\nsshd:x:65534:65534::${folder}:/bin/false\n`,
    ),
    NSS_WRAPPER_GROUP: file('group', `capk:x:${gid}:\n`),
  }
  const server = new Child(
    'sshd',
    [SSHD!, '-D', '-e', '-f', file('config', `${settings.join('\n')}\n`)],
    file('log'),
    env,
  )
  await server.untilReady(async () => readFileSync(file('log'), 'utf8').includes('Server listening'))
  return {
    port,
    authorize: (publicKey: string) => file('authorized', publicKey),
    writeSentinel: (content: string) => file('run/cluster-api/bootstrap-success.complete', content),
    stop: () => server.kill(),
  }
}
