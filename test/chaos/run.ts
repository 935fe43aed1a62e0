// npm run chaos [-- SEED | FIRST-LAST ...] [--at-once N] [--verbose]
import {mkdtempSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {parseArgs} from 'node:util'
import {formatDuration} from '../../src/model/duration.js'
import {counted} from '../../src/model/text.js'
import {Campaign, type SeedResult} from './campaign.js'
import {FAULT_KINDS, planText, SCENARIOS} from './plan.js'
import {startRig} from './rig.js'

const USAGE = 'Usage: npm run chaos -- [SEED | FIRST-LAST]... [--at-once N] [--verbose]'
const MOST_SHOWN = 8
const MOST_SEEDS = 1_000_000

function seedsIn(word: string): number[] {
  const [, first, last = first] = /^([1-9]\d*)(?:-(\d+))?$/.exec(word) ?? []
  const length = Number(last) - Number(first) + 1
  if (!(length >= 1 && length <= MOST_SEEDS))
    throw new Error(`"${word}" is no seed or range, such as 7 or 1-100.`)
  return Array.from({length}, (_, at) => Number(first) + at)
}

function readArguments() {
  try {
    const {values, positionals} = parseArgs({
      allowPositionals: true,
      options: {'at-once': {type: 'string', default: '10'}, verbose: {type: 'boolean'}},
    })
    if (!/^[1-9]\d*$/.test(values['at-once'])) throw new Error('--at-once takes a number above 0.')
    const seeds = [...new Set((positionals.length > 0 ? positionals : ['1-1000']).flatMap(seedsIn))]
    return {seeds: seeds.sort((a, b) => a - b), atOnce: Number(values['at-once']), verbose: values.verbose}
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`)
    process.exit(2)
  }
}

const {seeds, atOnce, verbose} = readArguments()
const results: Omit<SeedResult, 'transcript'>[] = []
const replay = (seed: number) => `npm run chaos -- ${seed}`
let transcripts: string | undefined

function report({transcript, ...result}: SeedResult) {
  const {seed, plan, violations, launches, ms} = result
  const hasFailed = violations.length > 0
  results.push(result)
  if (hasFailed || verbose) {
    transcripts ??= mkdtempSync(join(tmpdir(), 'capk-chaos-'))
    const file = join(transcripts, `${seed}.log`)
    writeFileSync(file, [...violations, transcript()].join('\n'))
    const verdict = hasFailed ? 'FAILED' : 'passed'
    console.log(
      `Seed ${seed} ${verdict} in ${formatDuration(ms)}, launched ${counted(launches, 'time')}. ${planText(plan)}`,
    )
    for (const violation of violations.slice(0, MOST_SHOWN)) console.log(`  ${violation}`)
    if (violations.length > MOST_SHOWN) console.log(`  and ${violations.length - MOST_SHOWN} more`)
    console.log(`  Transcript: ${file}${hasFailed ? `\n  Replay: ${replay(seed)}` : ''}`)
  }
  if (results.length % 50 === 0) console.error(`${results.length} of ${seeds.length} seeds have run.`)
}

function tally(title: string, names: readonly string[], found: readonly string[]) {
  console.log(`\n${title}`)
  for (const name of names) console.log(`  ${name.padEnd(20)}${found.filter((each) => each === name).length}`)
}

const startedAt = performance.now()
const rig = await startRig()
try {
  await new Campaign(rig).run(seeds, atOnce, report)
} finally {
  await rig.stop()
}

tally(
  'Seeds',
  [...SCENARIOS, 'once', 'wait', 'watch', 'real process', 'met a restart'],
  results.flatMap(({plan, metRestart}) => [
    ...[plan.scenario, plan.mode],
    ...(plan.isProcess ? ['real process'] : []),
    ...(metRestart ? ['met a restart'] : []),
  ]),
)
tally(
  'Faults that fired',
  FAULT_KINDS,
  results.flatMap(({fired}) => fired),
)
const failed = results.filter(({violations}) => violations.length > 0).map(({seed}) => seed)
const took = formatDuration(performance.now() - startedAt)
console.log(`\n${results.length - failed.length} of ${counted(seeds.length, 'seed')} passed, in ${took}.`)
for (const seed of failed) console.log(`Replay: ${replay(seed)}`)
process.exitCode = failed.length > 0 ? 1 : 0
