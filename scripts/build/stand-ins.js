// Code that takes a library's place in the bundles. Each must save at least 5 ms of some run, or avoid a crash.

/** Its Unicode patterns are slow to build and to use, 20 ms to wrap a 2 KB message, and most text is ASCII or our own marks. */
const asciiFirst = (real) => `module.exports = (text, options) => {
  if (typeof text === 'string' && /^[ -~\\u00b7\\u2026\\u2500-\\u257f\\u2713\\u2717]*$/.test(text)) return text.length
  const library = ${real}
  return (library.default ?? library)(text, options)
}`

/** Loading it takes 20 ms, and most runs cut no line. */
const onFirstUse = (real) => `module.exports = (...args) => ${real}.default(...args)`

/** With it, oclif starts PowerShell on Windows to learn the shell's name. */
const withoutWsl = () => 'exports.isWsl = false'

/** oclif asks passwd for a home and a shell that we never use, and a container's user has no entry there. */
const withoutPasswd = (real) => `module.exports = {...${real}, homedir: () => '/', userInfo: () => ({})}`

/** A stand-in is given an expression that loads the library itself. */
function standInFor({path, importer}) {
  if (path === 'string-width' && importer) return asciiFirst
  if (path === 'cli-truncate' && importer) return onFirstUse
  if (/^(node:)?os$/.test(path) && /@oclif[\\/]core|clean-stack/.test(importer)) return withoutPasswd
  return path === 'wsl-utils' && /@oclif[\\/]core/.test(importer) ? withoutWsl : undefined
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
