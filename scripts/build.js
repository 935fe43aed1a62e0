// Bundles the plugin into dist/, compiles it, and writes oclif.manifest.json. With --check, a stale manifest fails instead.
import {readFileSync, rmSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {Plugin, settings} from '@oclif/core'
import {bundle} from './build/bundle.js'
import {notices} from './build/notices.js'

const root = join(import.meta.dirname, '..')
const dist = join(root, 'dist')
const manifestPath = join(root, 'oclif.manifest.json')

async function manifest() {
  settings.enableAutoTranspile = false
  const plugin = new Plugin({root, type: 'core', ignoreManifest: true, errorOnManifestCreate: true})
  await plugin.load()
  const commands = Object.entries(plugin.manifest.commands).sort(([a], [b]) => a.localeCompare(b, 'en'))
  return `${JSON.stringify({...plugin.manifest, commands: Object.fromEntries(commands)}, null, 2)}\n`
}

rmSync(dist, {recursive: true, force: true})
const inputs = await bundle(root, dist)
writeFileSync(join(dist, 'THIRD-PARTY-NOTICES.txt'), notices(root, inputs))
const {precompile} = await import('../dist/launch.cjs')
precompile()
const current = await manifest()
if (!process.argv.includes('--check')) {
  writeFileSync(manifestPath, current)
} else if (readFileSync(manifestPath, 'utf8') !== current) {
  console.error('oclif.manifest.json is stale. Run `npm run build` and commit it.')
  process.exitCode = 1
}
