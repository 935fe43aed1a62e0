import {homedir} from 'node:os'
import {join, resolve} from 'node:path'

const CACHE_VARIABLE = 'KUBECTL_CAPK_CACHE'

/** Holds the fetched programs and the running sandbox's state. */
export function cacheFolder(env: NodeJS.ProcessEnv): string {
  const usual = join(env.HOME || homedir(), process.platform === 'darwin' ? 'Library/Caches' : '.cache')
  return resolve(env[CACHE_VARIABLE] || join(env.XDG_CACHE_HOME || usual, 'kubectl-capk'))
}
