// Where bytecode goes when what came with the program does not fit, as after an upgrade of Node.
import {existsSync, mkdirSync, type Stats, statSync} from 'node:fs'
import {dirname, join} from 'node:path'
import type {Script} from 'node:vm'
import {cacheFolder} from '../../kube/cache-folder.js'
import {type Bundle, readBytecode, writeBytecode} from './bytecode.js'

const isOurs = ({uid}: Stats): boolean => uid === (process.geteuid?.() ?? uid)

/** Bytecode is code, so nobody else may be able to write it. Windows has no such modes. */
const isPrivate = (stats: Stats): boolean =>
  isOurs(stats) && (process.platform === 'win32' || (stats.mode & 0o022) === 0)

const nearestExisting = (path: string): string =>
  existsSync(path) || path === dirname(path) ? path : nearestExisting(dirname(path))

/** Reads or makes the user's own copy. Nothing, if there is no safe place for one. */
export function throughUserCache(bundle: Bundle, name: string): Script | undefined {
  try {
    const folder = join(cacheFolder(process.env), 'bytecode')
    // The tag stands for V8's version and flags.
    const file = join(folder, `${name}-${process.getBuiltinModule('node:v8').cachedDataVersionTag()}`)
    const cached = readBytecode(bundle, file, isPrivate)
    if (cached) return cached
    // Under sudo, root must not leave folders of its own in somebody's home.
    if (!isOurs(statSync(nearestExisting(folder)))) return undefined
    mkdirSync(folder, {recursive: true, mode: 0o700})
    return isPrivate(statSync(folder)) ? writeBytecode(bundle, file) : undefined
  } catch {
    return undefined
  }
}
