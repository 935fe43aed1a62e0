// Loads the bundles in dist/ as `require` would, but from bytecode. bin/ starts here.
import {readdirSync, readFileSync} from 'node:fs'
import {dirname, isAbsolute, join, relative, resolve} from 'node:path'
import {type Bundle, compile, readBytecode, writeBytecode} from './bytecode.js'
import {throughUserCache} from './user-cache.js'

const DIST = import.meta.dirname

const modules = new Map<string, {exports: unknown}>()

const bundleAt = (path: string): Bundle => ({path, source: readFileSync(path)})
const bytecodeBeside = (path: string): string => path.replace(/\.cjs$/, '.bytecode')

/** Runs a bundle once, and gives its exports. A relative path starts at dist/. */
export function load(file: string): unknown {
  const path = resolve(DIST, file)
  const known = modules.get(path)
  if (known) return known.exports
  const bundle = bundleAt(path)
  const script =
    readBytecode(bundle, bytecodeBeside(path)) ??
    throughUserCache(bundle, relative(DIST, path).replace(/\W/g, '-')) ??
    compile(bundle)
  const folder = dirname(path)
  const requireFromHere = (id: string): unknown => {
    const target = id.startsWith('.') ? join(folder, id) : id
    return isAbsolute(target) && target.endsWith('.cjs') ? load(target) : require(target)
  }
  const module = {exports: {}}
  modules.set(path, module)
  script.runInThisContext()(module.exports, requireFromHere, module, path, folder)
  return module.exports
}

/** Writes each bundle's bytecode beside it, where it is as safe from others as the bundle is. */
export function precompile(): void {
  const files = readdirSync(DIST, {recursive: true, encoding: 'utf8'})
  for (const path of files.filter((file) => file.endsWith('.cjs')).map((file) => join(DIST, file))) {
    writeBytecode(bundleAt(path), bytecodeBeside(path))
  }
}
