// npm runs this after an install, so that even the first command starts from bytecode.
try {
  require('../dist/launch.cjs').precompile()
} catch {
  // A checkout has no dist/ yet. Otherwise the first run makes up for it, in the user's cache.
}
