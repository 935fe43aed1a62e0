import {spawn} from 'node:child_process'
import {randomBytes} from 'node:crypto'
import {once} from 'node:events'
import {mkdirSync, rmSync} from 'node:fs'
import type {Socket} from 'node:net'
import {join} from 'node:path'

// The pause lets the servers die first, or they would write the folder back.
const REMOVE_IF_ORPHANED = 'read -r _ || { sleep 1; rm -rf -- "$1"; }'

export interface ScratchFolder {
  readonly path: string
  remove(): Promise<void>
}

/** A private folder that goes away with this process, even if that is killed. */
export function scratchFolder(parent: string): ScratchFolder {
  const path = join(parent, `capk-sandbox-${randomBytes(6).toString('hex')}`)
  mkdirSync(path, {mode: 0o700})
  const janitor = spawn('/bin/sh', ['-c', REMOVE_IF_ORPHANED, 'sh', path], {
    detached: true,
    env: {PATH: '/usr/bin:/bin'},
    stdio: ['pipe', 'ignore', 'ignore'],
  })
  const pipe = janitor.stdin as Socket
  pipe.on('error', () => {}).unref()
  janitor.unref()
  const dismissed = once(janitor, 'exit')
  return {
    path,
    async remove() {
      rmSync(path, {recursive: true, force: true, maxRetries: 3})
      janitor.ref()
      pipe.end('\n')
      await dismissed
    },
  }
}
