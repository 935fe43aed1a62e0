import {join, resolve} from 'node:path'
import {BadInput} from '../model/failure.js'
import {homeFolder} from './home-folder.js'

const CACHE_VARIABLE = 'KUBECTL_CAPK_CACHE'

function usualCaches(env: NodeJS.ProcessEnv): string {
  const home = homeFolder(env)
  if (!home) throw new BadInput('There is no home folder for the cache.', `Set HOME or ${CACHE_VARIABLE}.`)
  return join(home, process.platform === 'darwin' ? 'Library/Caches' : '.cache')
}

/** Holds the fetched programs and the running sandbox's state. */
export function cacheFolder(env: NodeJS.ProcessEnv): string {
  return resolve(env[CACHE_VARIABLE] || join(env.XDG_CACHE_HOME || usualCaches(env), 'kubectl-capk'))
}
