// npm runs this after an install in the checkout, before it packs, and in its own clone of a git URL.
import {execFileSync, execSync} from 'node:child_process'
import {existsSync, lstatSync, mkdirSync, readFileSync, realpathSync, unlinkSync} from 'node:fs'
import {basename, join} from 'node:path'

const root = realpathSync(join(import.meta.dirname, '..'))
const {env} = process
const isNpmsClone = basename(root).startsWith('git-clone')
// `npm pack --json` has a use for stdout.
const options = {cwd: root, stdio: ['ignore', 2, 2]}

/**
 * To fetch the clone's devDependencies, npm starts a second `npm install` in it. Under `--global` that one is
 * global too: it fetches nothing, and links the clone where the package is about to be unpacked. The package
 * would go through the link into the clone, which is then deleted.
 */
function undoGlobalLink() {
  const {name} = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
  const modules = process.platform === 'win32' ? 'node_modules' : 'lib/node_modules'
  const target = join(env.npm_config_global_prefix ?? '', modules, name)
  if (!existsSync(target) || !lstatSync(target).isSymbolicLink() || realpathSync(target) !== root) return
  unlinkSync(target)
  mkdirSync(target)
}

function installBuildTools() {
  const local = '--global=false --location=project --dry-run=false --prefix=.'
  execSync(`npm ci ${local} --include=dev --include=optional --ignore-scripts --no-audit --no-fund`, options)
}

// The second npm still needs its link. The first one runs this script again, before it packs the clone.
const isSecondNpm = isNpmsClone && env.INIT_CWD !== undefined && realpathSync(env.INIT_CWD) === root

if (!isSecondNpm) {
  if (isNpmsClone) undoGlobalLink()
  if (!existsSync(join(root, 'node_modules/esbuild'))) installBuildTools()
  for (const script of ['scripts/build.js', 'scripts/build-library.js']) {
    execFileSync(process.execPath, [script], options)
  }
}
