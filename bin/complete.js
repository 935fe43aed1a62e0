#!/usr/bin/env node
// kubectl runs this, as kubectl_complete-capk, for each Tab.
require('../dist/launch.cjs').load('complete.cjs').complete(process.argv.slice(2))
