// Compiling the bundles takes longer than most commands do, so V8's bytecode is kept on disk.
import {
  closeSync,
  fstatSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  type Stats,
  writeFileSync,
} from 'node:fs'
import {Script} from 'node:vm'
import {crc32} from 'node:zlib'

/** A CommonJS file. */
export interface Bundle {
  readonly path: string
  readonly source: Buffer
}

const FORMAT = 'kubectl-capk-bytecode/1'

/** V8 checks its flags, but it takes any source of the right length, and can crash on damage. */
function header({source}: Bundle, bytecode: Buffer): string {
  const {version, versions, arch} = process
  return `${[FORMAT, version, versions.v8, arch, crc32(source), crc32(bytecode)].join(' ')}\n`
}

export function compile({path, source}: Bundle, cachedData?: Buffer): Script {
  const code = `(function (exports, require, module, __filename, __dirname) {${source}\n})`
  return new Script(code, {filename: path, cachedData})
}

/** Nothing, unless the file is trusted, whole, and made from this bundle by this V8 with these flags. */
export function readBytecode(
  bundle: Bundle,
  file: string,
  isTrusted: (stats: Stats) => boolean = () => true,
): Script | undefined {
  let descriptor: number | undefined
  try {
    descriptor = openSync(file, 'r')
    if (!isTrusted(fstatSync(descriptor))) return undefined
    const stored = readFileSync(descriptor)
    const start = stored.indexOf('\n') + 1
    const bytecode = stored.subarray(start)
    if (stored.toString('latin1', 0, start) !== header(bundle, bytecode)) return undefined
    const script = compile(bundle, bytecode)
    return script.cachedDataRejected ? undefined : script
  } catch {
    return undefined
  } finally {
    if (descriptor !== undefined) closeSync(descriptor)
  }
}

/** Left alone, V8 compiles a function at its first call, and there would be next to nothing to keep. */
function compileWhole(bundle: Bundle): Script {
  const {setFlagsFromString} = process.getBuiltinModule('node:v8')
  setFlagsFromString('--no-lazy')
  try {
    return compile(bundle)
  } finally {
    setFlagsFromString('--lazy')
  }
}

/** Replaces the file in one step. A place that cannot be written fails before the work is done. */
export function writeBytecode(bundle: Bundle, file: string): Script {
  const draft = `${file}.${process.pid}-${process.hrtime.bigint()}`
  const descriptor = openSync(draft, 'wx', 0o644)
  try {
    const script = compileWhole(bundle)
    const bytecode = script.createCachedData()
    writeFileSync(descriptor, Buffer.concat([Buffer.from(header(bundle, bytecode)), bytecode]))
    renameSync(draft, file)
    return script
  } finally {
    closeSync(descriptor)
    rmSync(draft, {force: true})
  }
}
