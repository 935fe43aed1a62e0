// `why --from` beside a program that only parses the same files, as `kubectl get -A` would have saved them.
import {rmSync, statSync, writeFileSync} from 'node:fs'
import {createRequire} from 'node:module'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import yaml from 'js-yaml'
import {scratchFolder} from '../src/sandbox/servers/scratch-folder.js'
import {lastMachineKey} from '../test/integration/top/large-fleet.js'
import {Running} from '../test/support/index.js'
import {kubeadmCluster} from './kubeadm-cluster.js'
import {growth, interleaved, peakMemoryOf, report} from './measure.js'

const MACHINES = Number(process.env.DUMP_MACHINES ?? 5000)
const MACHINES_EACH = 50
const ROLES = ['management', 'infra', 'workload'] as const
const JS_YAML = JSON.stringify(createRequire(import.meta.url).resolve('js-yaml'))
const FORMATS = {
  json: {rounds: 5, write: (list) => JSON.stringify(list, null, 4), parser: 'JSON.parse'},
  yaml: {
    rounds: 3,
    write: (list) => yaml.dump(list, {noArrayIndent: true, noRefs: true}),
    parser: `(text => require(${JS_YAML}).load(text, {schema: require(${JS_YAML}).CORE_SCHEMA}))`,
  },
}

function writeDump(folder: string, format: keyof typeof FORMATS, machines: number): string[] {
  const length = machines / MACHINES_EACH
  const design = {machines: MACHINES_EACH, stuck: lastMachineKey(length, MACHINES_EACH).name}
  const clusters = Array.from({length}, (_, number) => kubeadmCluster(number, design))
  return ROLES.map((role) => {
    // kubectl leaves managed fields out.
    const items = clusters
      .flatMap((cluster) => cluster[role])
      .map((object) => ({...object, metadata: {...object.metadata, managedFields: undefined}}))
    const path = join(folder, `${role}.${format}`)
    writeFileSync(path, FORMATS[format].write({apiVersion: 'v1', items, kind: 'List'}))
    return path
  })
}

async function measure(folder: string, format: keyof typeof FORMATS, machines: number) {
  const {rounds, parser} = FORMATS[format]
  const paths = writeDump(folder, format, machines)
  const peaks = {ours: 0, theirs: 0}
  const run = async (who: keyof typeof peaks, running: Running, expected: string) => {
    peaks[who] = await peakMemoryOf(running)
    if (!running.stdout.includes(expected)) throw new Error(running.stdout + running.stderr)
  }
  const from = paths.flatMap((path, at) => ['--from', `${ROLES[at]}=${path}`])
  const parse = `console.log(process.argv.slice(1).map(path => ${parser}(fs.readFileSync(path, 'utf8'))).length)`
  // Neither goes through kubectl.
  const ms = await interleaved(rounds, {
    ours: () => run('ours', new Running('kubectl-capk', ['why', ...from]), 'Insufficient memory'),
    theirs: () => run('theirs', new Running('node', ['-e', parse, ...paths]), `${paths.length}`),
  })
  const megabytes = paths.reduce((sum, path) => sum + statSync(path).size, 0) / 2 ** 20
  report(
    `${machines} machines in ${megabytes.toFixed(0)} MB of ${format.toUpperCase()}: why --from`,
    `${ms.ours.toFixed(0)} ms, ${(ms.ours / ms.theirs).toFixed(2)}×; ${peaks.ours.toFixed(0)} MB`,
  )
  report('  only parsing the files', `${ms.theirs.toFixed(0)} ms; ${peaks.theirs.toFixed(0)} MB`)
  return {ms: ms.ours, megabytes: peaks.ours}
}

export default async function () {
  const folder = scratchFolder(tmpdir()).path
  try {
    for (const format of ['json', 'yaml'] as const) {
      const small = await measure(folder, format, MACHINES / 10)
      report('  ten times the machines', growth(small, await measure(folder, format, MACHINES)))
    }
  } finally {
    rmSync(folder, {recursive: true})
  }
}
