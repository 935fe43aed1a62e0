// Runs the benchmarks named on the command line, or all of them. Each is a `*.bench.ts` with a default export.
import {readdirSync} from 'node:fs'
import {cpus, totalmem} from 'node:os'

const SUFFIX = '.bench.ts'
const known = readdirSync(import.meta.dirname)
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length))
const asked = process.argv.slice(2)
const mistyped = asked.filter((name) => !known.includes(name))

if (mistyped.length > 0) {
  console.error(`There is no benchmark ${mistyped.join(', ')}. Choose from: ${known.join(', ')}.`)
  process.exitCode = 2
} else {
  console.log(
    `${cpus().length} × ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Node ${process.version}`,
  )
  for (const name of asked.length > 0 ? asked : known) {
    console.log(`\n## ${name}`)
    await (await import(`./${name}${SUFFIX}`)).default()
  }
}
