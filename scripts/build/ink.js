// Ink awaits at its top level, which only an ES module can. So it is bundled apart, with React, and the one
// `import()` of top's screen waits for it. The components stay in the command's bundle, and share its classes.
import {readFileSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'

const LIBRARIES = ['ink', 'react', 'react/jsx-runtime']

/** What Ink 6.8, the last for Node 20, needs in order to hold a whole screen for days. */
const CORRECTIONS = [
  // It would clear the terminal, and its scrollback, before each frame that fills it.
  ['ink.js', 'this.lastOutputHeight >= this.options.stdout.rows', 'false'],
  // It would draw nothing where CI is set, even on a terminal.
  ['ink.js', "import isInCi from 'is-in-ci'", 'const isInCi = false'],
  // It would keep every text that it has ever measured or cut.
  ['measure-text.js', 'cache.set(', 'if (cache.size >= 4096) cache.clear(); cache.set('],
  ['wrap-text.js', 'const cache = {}', 'let cache = {}, size = 0'],
  ['wrap-text.js', 'cache[cacheKey] = ', 'if (++size % 4096 === 0) cache = {}; cache[cacheKey] = '],
  // It would measure and parse every text anew in each frame, which is half of a frame's time.
  [
    'render-node-to-output.js',
    "import widestLine from 'widest-line'",
    "import measure from './measure-text.js'; const widestLine = (text) => measure(text).width",
  ],
  [
    'output.js',
    'caches = new OutputCaches()',
    'caches = Output.kept = Output.kept?.styledChars.size < 256 ? Output.kept : new OutputCaches()',
  ],
  // It would work out the change of style between every two characters, even plain ones.
  [
    'diff.js',
    'function diffAnsiCodes(from, to) {',
    '$& if (from.length === to.length && from.every((code, at) => code === to[at])) return [];',
  ],
  // It would crash on Ctrl with a key that it has no name for, such as F1.
  ['hooks/use-input.js', /(if \(keypress\.ctrl\) \{[^}]*?input = keypress\.name)/, "$1 ?? ''"],
  // It would drop an Escape that `/` or `:` follows at once.
  ['parse-keypress.js', '([a-zA-Z0-9])$/', '([!-~])$/'],
]

const corrected = {
  name: 'corrected',
  setup(build) {
    build.onLoad({filter: /[\\/](?:ink|ansi-tokenize)[\\/]build[\\/].*\.js$/}, ({path}) => {
      let contents = readFileSync(path, 'utf8')
      for (const [file, from, to] of CORRECTIONS) {
        if (!path.endsWith(join('build', file))) continue
        const before = contents
        contents = contents.replace(from, to)
        if (contents === before)
          throw new Error(`Ink's ${file} has no ${from}: is that still to be corrected?`)
      }
      return {contents}
    })
  },
}

/** For a program whose way to dist/ink/index.js is `loader`. */
export const inkApart = (loader) => ({
  name: 'ink-apart',
  setup(build) {
    const apart = (path, contents) => ({path, namespace: 'ink', pluginData: contents})
    const ink = `require(${JSON.stringify(loader)})`
    build.onResolve({filter: /ink\/index\.js$/, namespace: 'ink'}, ({path}) => ({path, external: true}))
    build.onResolve({filter: new RegExp(`^(${LIBRARIES.join('|')})$`)}, ({path}) =>
      apart(path, `module.exports = ${ink}.libraries[${JSON.stringify(path)}]`),
    )
    // Whoever awaits an object with a `then` gets what that gives.
    build.onResolve({filter: /\/tui\/run\.js$/, namespace: 'file'}, () =>
      apart(
        'screen',
        `exports.then = (...rest) => ${ink}.load().then(() => require('./src/tui/run.tsx')).then(...rest)`,
      ),
    )
    build.onLoad({filter: /./, namespace: 'ink'}, ({pluginData: contents}) => ({
      contents,
      resolveDir: build.initialOptions.absWorkingDir,
    }))
  },
})

/** `write` bundles into `dist`. */
export async function bundleInk(root, dist, write, plugins) {
  const contents = LIBRARIES.map(
    (name, at) => `import * as _${at} from '${name}'; export {_${at} as '${name}'}`,
  )
  const result = await write('ink/ink.mjs', {
    stdin: {contents: contents.join('\n'), resolveDir: root},
    format: 'esm',
    supported: {},
    // Ink's link to React's debugger, which it goes without unless DEV is set.
    external: ['./devtools.js'],
    minifyWhitespace: true,
    // For the CommonJS libraries within it.
    banner: {
      js: "import {createRequire} from 'node:module'; const require = createRequire(import.meta.url);",
    },
    plugins: [corrected, ...plugins],
  })
  // Node itself loads this file, so it may call `import()`.
  writeFileSync(join(dist, 'ink/package.json'), '{"type": "commonjs"}\n')
  writeFileSync(
    join(dist, 'ink/index.js'),
    "exports.load = async () => { exports.libraries = await import('./ink.mjs') }\n",
  )
  return result
}
