// Bundles the plugin into dist/ and writes oclif.manifest.json. With --check, a stale manifest fails instead.
import {readdirSync, readFileSync, rmSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {Plugin, settings} from '@oclif/core'
import {build} from 'esbuild'

const root = join(import.meta.dirname, '..')
const manifestPath = join(root, 'oclif.manifest.json')

// The bundled CommonJS libraries expect these.
const commonJsGlobals = [
  "import {createRequire as __createRequire} from 'node:module';",
  'const require = __createRequire(import.meta.url), __dirname = import.meta.dirname, __filename = import.meta.filename;',
].join('')

async function bundle() {
  const commands = readdirSync(join(root, 'src/commands'), {recursive: true})
    .filter((file) => file.endsWith('.ts') && !file.startsWith('shared'))
    .map((file) => join('src/commands', file))
  rmSync(join(root, 'dist'), {recursive: true, force: true})
  await build({
    absWorkingDir: root,
    entryPoints: ['src/main.ts', ...commands],
    outdir: 'dist',
    outbase: 'src',
    chunkNames: 'chunks/[name]-[hash]',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20',
    minifySyntax: true,
    minifyWhitespace: true,
    define: {'process.env.NODE_ENV': '"production"'},
    banner: {js: commonJsGlobals},
    // Optional accelerators and development aids that the libraries look for and do without.
    external: ['*.node', 'bufferutil', 'cpu-features', 'react-devtools-core', 'typescript', 'utf-8-validate'],
    logLevel: 'warning',
  })
}

async function manifest() {
  settings.enableAutoTranspile = false
  const plugin = new Plugin({root, type: 'core', ignoreManifest: true, errorOnManifestCreate: true})
  await plugin.load()
  const commands = Object.entries(plugin.manifest.commands).sort(([a], [b]) => a.localeCompare(b, 'en'))
  return `${JSON.stringify({...plugin.manifest, commands: Object.fromEntries(commands)}, null, 2)}\n`
}

await bundle()
const current = await manifest()
if (!process.argv.includes('--check')) {
  writeFileSync(manifestPath, current)
} else if (readFileSync(manifestPath, 'utf8') !== current) {
  console.error('oclif.manifest.json is stale. Run `npm run build` and commit it.')
  process.exitCode = 1
}
