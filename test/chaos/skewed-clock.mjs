// Preloaded into the product: its wall clock is off by the milliseconds in a file, which the harness can change.
import {readFileSync, watchFile} from 'node:fs'

const file = process.env.CLOCK_SKEW_FILE
const read = () => Number(readFileSync(file, 'utf8'))
let skewMs = read()
watchFile(file, {interval: 20, persistent: false}, () => {
  skewMs = read()
})

const {now} = Date
Date.now = () => now() + skewMs
globalThis.Date = new Proxy(Date, {
  construct: (real, args, target) => Reflect.construct(real, args.length > 0 ? args : [Date.now()], target),
})
