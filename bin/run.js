#!/usr/bin/env node
// This folder is CommonJS, since Node's loader of ES modules is slow to start.
if (process.getBuiltinModule === undefined) {
  console.error(`error: Node ${process.version} is too old for kubectl capk.\nInstall Node 20.20 or newer.`)
  process.exitCode = 1
} else {
  require('../dist/launch.cjs').load('main.cjs').main(process.argv.slice(2))
}
