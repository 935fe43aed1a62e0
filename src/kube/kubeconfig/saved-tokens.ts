import {chownSync, realpathSync, renameSync, rmSync, statSync, writeFileSync} from 'node:fs'
import yaml from 'js-yaml'
import {isRecord} from '../../model/object.js'
import {QUOTING_SCHEMA} from '../../model/yaml/schema.js'
import {systemClock} from '../clock.js'
import type {OidcLogin} from '../endpoint.js'
import {KubeconfigError} from '../errors.js'
import {parseYaml} from './document.js'
import {readTextFile, Unusable} from './files.js'

const LOCK_TRIES = 20
const LOCK_PAUSE_MS = 50

/** The kubeconfig as it is now, and within it this login's settings. */
function reread({file, user, settings}: OidcLogin): {whole: unknown; config?: Record<string, unknown>} {
  const whole = parseYaml(readTextFile(file))
  const users = isRecord(whole) && Array.isArray(whole.users) ? whole.users : []
  const config = users.find((entry) => entry?.name === user)?.user?.['auth-provider']?.config
  const isSameLogin =
    isRecord(config) &&
    ['idp-issuer-url', 'client-id'].every((name) => config[name] === settings[name]?.revealText())
  return {whole, config: isSameLogin ? config : undefined}
}

/** A pipe can be read only once, and holds nothing. */
function isKept({file}: OidcLogin): boolean {
  return statSync(file, {throwIfNoEntry: false})?.isFile() ?? false
}

/** The tokens in the file now, which kubectl or another run may have renewed. */
export function savedTokens(login: OidcLogin): Record<string, string> {
  try {
    const {config = {}} = isKept(login) ? reread(login) : {}
    const tokens = ['id-token', 'refresh-token'].map((name) => [name, config[name]])
    return Object.fromEntries(tokens.filter(([, token]) => typeof token === 'string'))
  } catch (error) {
    if (error instanceof Unusable) return {}
    throw error
  }
}

/** Holds the lock that kubectl takes to write a kubeconfig. */
async function locked(file: string, work: () => void): Promise<void> {
  const lock = `${file}.lock`
  for (let tries = 1; ; tries++) {
    try {
      writeFileSync(lock, '', {flag: 'wx'})
      break
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST' || tries === LOCK_TRIES) throw error
      await systemClock.sleep(LOCK_PAUSE_MS)
    }
  }
  try {
    work()
  } finally {
    rmSync(lock, {force: true})
  }
}

/** All at once, so that no crash leaves half a kubeconfig. A link to it stays a link. */
function replace(file: string, text: string): void {
  const target = realpathSync(file)
  const draft = `${target}.${process.pid}.new`
  const {mode, uid, gid} = statSync(target)
  try {
    writeFileSync(draft, text, {mode, flush: true})
    // Under sudo, the file must stay its owner's.
    if (process.getuid?.() === 0) chownSync(draft, uid, gid)
    renameSync(draft, target)
  } catch (error) {
    // A file that is mounted into a container cannot be replaced.
    if ((error as NodeJS.ErrnoException).code !== 'EBUSY') throw error
    writeFileSync(target, text)
  } finally {
    rmSync(draft, {force: true})
  }
}

/** Writes tokens into the file that defines the user, as kubectl does. Given none, it only checks that it could. */
export async function saveTokens(login: OidcLogin, tokens?: Record<string, string>): Promise<void> {
  const {file} = login
  if (!isKept(login)) return
  try {
    await locked(file, () => {
      const {whole, config} = reread(login)
      if (!config || !tokens) return
      Object.assign(config, tokens)
      replace(file, yaml.dump(whole, {schema: QUOTING_SCHEMA, lineWidth: -1, noArrayIndent: true}))
    })
  } catch (error) {
    const {code, message} = error as NodeJS.ErrnoException
    const isLocked = code === 'EEXIST'
    throw new KubeconfigError(
      'bad-kubeconfig',
      `Renewed OIDC tokens cannot be saved in ${file} (${isLocked ? 'it is locked' : (code ?? `it ${message}`)}).`,
      isLocked ? `Remove ${file}.lock if no kubectl is running.` : 'Make it and its folder writable.',
    )
  }
}
