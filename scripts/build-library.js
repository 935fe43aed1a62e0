// Bundles src/index.ts, with the declarations that it needs, into dist/library or the folder given.
import {execFileSync} from 'node:child_process'
import {cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {dirname, join, resolve} from 'node:path'
import {build} from 'esbuild'
import {COMMON_OPTIONS} from './build/bundle.js'

const root = join(import.meta.dirname, '..')
const outdir = resolve(process.argv[2] ?? join(root, 'dist/library'))

async function bundle() {
  await build({
    ...COMMON_OPTIONS,
    absWorkingDir: root,
    entryPoints: ['src/index.ts'],
    outdir,
    chunkNames: 'chunks/[name]-[hash]',
    splitting: true,
    format: 'esm',
    banner: {
      js: "import {createRequire as __createRequire} from 'node:module'; const require = __createRequire(import.meta.url), __dirname = import.meta.dirname;",
    },
  })
}

/** Takes only what `file` leads to. A declaration that names a package would make users install it. */
function copyDeclarations(from, file) {
  if (existsSync(join(outdir, file))) return
  cpSync(join(from, file), join(outdir, file))
  for (const [, module] of readFileSync(join(from, file), 'utf8').matchAll(
    /(?:from |import\()['"](.+?)['"]/g,
  )) {
    if (module.startsWith('.')) copyDeclarations(from, join(dirname(file), module.replace(/\.js$/, '.d.ts')))
    else if (!module.startsWith('node:'))
      throw new Error(`The library's types need ${module}, through ${file}.`)
  }
}

function declare() {
  const scratch = mkdtempSync(join(tmpdir(), 'capk-types-'))
  const compilerOptions = {
    ...{noEmit: false, declaration: true, emitDeclarationOnly: true, stripInternal: true},
    ...{rootDir: join(root, 'src'), outDir: scratch, typeRoots: [join(root, 'node_modules/@types')]},
  }
  const project = {
    extends: join(root, 'tsconfig.json'),
    compilerOptions,
    include: [join(root, 'src/index.ts')],
  }
  try {
    writeFileSync(join(scratch, 'tsconfig.json'), JSON.stringify(project))
    execFileSync(process.execPath, [join(root, 'node_modules/typescript/bin/tsc'), '-p', scratch], {
      stdio: 'inherit',
    })
    copyDeclarations(scratch, 'index.d.ts')
  } finally {
    rmSync(scratch, {recursive: true})
  }
}

if (!process.argv[2]) rmSync(outdir, {recursive: true, force: true})
await bundle()
declare()
