// Each command is one CommonJS file, which is the form that V8's bytecode can be kept for on Node 20.
import {readdirSync} from 'node:fs'
import {dirname, join, posix} from 'node:path'
import {build} from 'esbuild'
import {bundleInk, inkApart} from './ink.js'
import {standIns} from './stand-ins.js'

/** Libraries that many commands share or few runs need. Each gets a file of its own in dist/vendor. */
const VENDORED = {
  '@oclif/core': 'oclif',
  '@peculiar/x509': 'x509',
  'js-yaml': 'js-yaml',
  'prom-client': 'prom-client',
  socks: 'socks',
  ssh2: 'ssh2',
  tar: 'tar',
  ws: 'ws',
  yauzl: 'yauzl',
}

export const COMMON_OPTIONS = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  // Names and lines stay, for the stack traces of -v.
  minifySyntax: true,
  define: {'process.env.NODE_ENV': '"production"'},
  // Optional accelerators and development aids that the libraries look for and do without.
  external: ['*.node', 'bufferutil', 'cpu-features', 'typescript', 'utf-8-validate'],
  logLevel: 'warning',
}

function keptApart(outfile) {
  const fromOutfile = (file) => ({path: `./${posix.relative(dirname(outfile), file)}`, external: true})
  return {
    name: 'kept-apart',
    setup(build) {
      build.onResolve({filter: /^[^.]/}, ({path}) =>
        Object.hasOwn(VENDORED, path) ? fromOutfile(`vendor/${VENDORED[path]}.cjs`) : undefined,
      )
      inkApart(fromOutfile('ink/index.js').path).setup(build)
    },
  }
}

function programs(root) {
  const commands = readdirSync(join(root, 'src/cli/commands'), {recursive: true})
    .filter((file) => file.endsWith('.ts'))
    .map((file) => `commands/${file.slice(0, -'.ts'.length).replaceAll('\\', '/')}`)
  return [
    ['launch.cjs', 'src/cli/launch/index.ts'],
    ...['main', 'complete', ...commands].map((name) => [`${name}.cjs`, `src/cli/${name}.ts`]),
  ]
}

/** Writes the programs into `dist`, and returns the files that went into them. */
export async function bundle(root, dist) {
  const write = (outfile, options) =>
    build({
      ...COMMON_OPTIONS,
      absWorkingDir: root,
      outfile: join(dist, outfile),
      format: 'cjs',
      // Code that comes from bytecode cannot call `import()`.
      supported: {'dynamic-import': false},
      legalComments: 'none',
      metafile: true,
      plugins: [standIns],
      ...options,
    })
  const results = await Promise.all([
    ...programs(root).map(([outfile, source]) =>
      write(outfile, {
        entryPoints: [source],
        define: {...COMMON_OPTIONS.define, 'import.meta.dirname': '__dirname'},
        plugins: [keptApart(outfile), standIns],
      }),
    ),
    ...Object.entries(VENDORED).map(([library, name]) =>
      write(`vendor/${name}.cjs`, {
        stdin: {contents: `module.exports = require('${library}')`, resolveDir: root},
        minifyWhitespace: true,
      }),
    ),
    bundleInk(root, dist, write, [standIns]),
  ])
  return results.flatMap(({metafile}) => Object.keys(metafile.inputs))
}
