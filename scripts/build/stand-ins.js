// What libraries load or compute at once, although few runs or none have a use for it.

/** The code that takes each one's place. `real` is an expression that loads the library itself. */
const STAND_INS = {
  // oclif's searches for plugins and configuration files, and its check of Node's version.
  lilconfig: () => '',
  minimatch: () => '',
  semver: () => 'exports.satisfies = () => true',
  tinyglobby: () => '',
  // With it, oclif reads /proc on Linux and starts PowerShell on Windows, to learn the shell's name.
  'wsl-utils': () => 'exports.isWsl = false',
  'cli-spinners': () => 'exports.dots2 = exports.line = {frames: []}',
  'node:child_process': onFirstUse,
  'node:fs/promises': onFirstUse,
  'node:perf_hooks': onFirstUse,
  'node:readline': onFirstUse,
  // Every line of help goes through it, and would be compiled to a function.
  ejs: (real) => `exports.render = (text, data) => text.includes('<%') ? ${real}.render(text, data) : text`,
}

function onFirstUse(real) {
  return `module.exports = new Proxy({}, {get: (_, key) => ${real}[key]})`
}

/** Its Unicode tables and emoji patterns take milliseconds to build, and most text is ASCII. */
const asciiFirst = (real) => `module.exports = (text, options) => {
  if (typeof text === 'string' && /^[ -~\\u2026]*$/.test(text)) return text.length
  const library = ${real}
  return (library.default ?? library)(text, options)
}`

function standInFor({path, importer}) {
  if (path === 'string-width' && importer) return asciiFirst
  return /@oclif[\\/]core/.test(importer) && Object.hasOwn(STAND_INS, path) ? STAND_INS[path] : undefined
}

export const standIns = {
  name: 'stand-ins',
  setup(build) {
    build.onResolve({filter: /^[^.]/, namespace: 'file'}, async (request) => {
      const standIn = standInFor(request)
      if (!standIn) return undefined
      // Without an importer, this request does not come back here.
      const {path} = await build.resolve(request.path, {resolveDir: request.resolveDir, kind: request.kind})
      const root = build.initialOptions.absWorkingDir
      const portable = path.startsWith(root) ? `.${path.slice(root.length)}` : path
      return {path: portable, namespace: 'stand-in', pluginData: standIn}
    })
    build.onLoad({filter: /./, namespace: 'stand-in'}, ({path, pluginData: standIn}) => ({
      contents: standIn(`require(${JSON.stringify(path)})`),
      resolveDir: build.initialOptions.absWorkingDir,
    }))
  },
}
