import {homedir} from 'node:os'

/** A container's arbitrary user may have neither `HOME` nor a passwd entry. */
export function homeFolder(env: NodeJS.ProcessEnv): string | undefined {
  try {
    return env.HOME || homedir() || undefined
  } catch {
    return undefined
  }
}
