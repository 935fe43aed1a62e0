// Builds the npm tarball, the archive for krew, its manifest and their checksums. It publishes nothing.
import {execSync} from 'node:child_process'
import {createHash} from 'node:crypto'
import {mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync} from 'node:fs'
import {join, resolve} from 'node:path'
import {pathToFileURL} from 'node:url'
import {parseArgs} from 'node:util'
import yaml from 'js-yaml'
import {create, extract} from 'tar'

const USAGE = 'Usage: npm run release -- [--out FOLDER] [--url WHERE_THE_FILES_WILL_BE] [--homepage URL]'
const root = join(import.meta.dirname, '..')
const {name, version, description} = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))

const CAVEATS = `This plugin needs Node 20.20 or newer on your PATH.

For tab completion, link a second program:
  ln -sf "\${KREW_ROOT:-$HOME/.krew}"/store/capk/v${version}/bin/complete.js "\${KREW_ROOT:-$HOME/.krew}"/bin/kubectl_complete-capk
`

function readOptions() {
  try {
    const text = {type: 'string'}
    const {values} = parseArgs({options: {out: text, url: text, homepage: text}})
    const out = resolve(values.out ?? join(root, 'release'))
    const url = values.url ?? pathToFileURL(out).href
    if (!URL.canParse(url)) throw new Error(`"${url}" is not a URL.`)
    return {out, url: url.replace(/\/+$/, ''), homepage: values.homepage}
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`)
    process.exit(2)
  }
}

/** The same files as npm's, without its folder around them. The same sources give the same bytes. */
function repack(tarball, archive, unpacked) {
  mkdirSync(unpacked)
  extract({file: tarball, cwd: unpacked, strip: 1, sync: true, filter: (path) => !path.includes('/library/')})
  const fixed = {portable: true, mtime: new Date('2000-01-01T00:00:00Z'), noDirRecurse: true}
  const files = readdirSync(unpacked, {recursive: true}).sort()
  create({file: archive, cwd: unpacked, gzip: true, sync: true, ...fixed}, files)
}

/** One archive serves every platform. On Windows, krew can only link an .exe. */
function krewManifest(uri, sha256, homepage) {
  const selector = {matchExpressions: [{key: 'os', operator: 'In', values: ['darwin', 'linux']}]}
  const spec = {
    version: `v${version}`,
    ...(homepage && {homepage}),
    shortDescription: 'Run and repair Cluster API clusters on KubeVirt',
    description: `${description}.\n`,
    caveats: CAVEATS,
    platforms: [{selector, uri, sha256, bin: 'bin/run.js'}],
  }
  const manifest = {apiVersion: 'krew.googlecontainertools.github.com/v1alpha2', kind: 'Plugin'}
  return yaml.dump({...manifest, metadata: {name: 'capk'}, spec}, {lineWidth: -1})
}

const {out, url, homepage} = readOptions()
mkdirSync(out, {recursive: true})
// Nothing takes its place in the folder until all of it is made.
const draft = mkdtempSync(join(out, '.draft-'))
try {
  const at = (file) => join(draft, file)
  const checksum = (file) =>
    createHash('sha256')
      .update(readFileSync(at(file)))
      .digest('hex')
  const [tarball, archive, manifest] = [`${name}-${version}.tgz`, `${name}_v${version}.tar.gz`, 'capk.yaml']
  const env = {...process.env, npm_config_pack_destination: draft}
  execSync('npm pack --ignore-scripts=false --loglevel=error', {
    cwd: root,
    env,
    stdio: ['ignore', 'ignore', 'inherit'],
  })
  repack(at(tarball), at(archive), at('unpacked'))
  writeFileSync(at(manifest), krewManifest(`${url}/${archive}`, checksum(archive), homepage))
  const files = [tarball, archive, manifest]
  writeFileSync(at('checksums.txt'), files.map((file) => `${checksum(file)}  ${file}\n`).join(''))
  for (const file of [...files, 'checksums.txt']) {
    renameSync(at(file), join(out, file))
    console.log(join(out, file))
  }
} finally {
  rmSync(draft, {recursive: true})
}
