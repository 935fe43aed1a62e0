// What `npm run chaos` runs. docs/reliability.md describes it.
import {parseArgs} from 'node:util'
import {Campaign} from './campaign.js'
import {Report} from './report.js'
import {type Rig, startRig} from './rig.js'
import {runSchedules} from './schedules.js'
import {CLUSTERS_A_ROUND, soak} from './soak.js'

const USAGE = `Usage: npm run chaos -- [SEED | FIRST-LAST]... [--at-once N] [--verbose]
       npm run chaos -- --schedules [SEED | FIRST-LAST]...
       npm run chaos -- --soak ROUNDS`
const MOST_SEEDS = 1_000_000

function seedsIn(word: string): number[] {
  const [, first, last = first] = /^([1-9]\d*)(?:-(\d+))?$/.exec(word) ?? []
  const length = Number(last) - Number(first) + 1
  if (!(length >= 1 && length <= MOST_SEEDS))
    throw new Error(`"${word}" is no seed or range, such as 7 or 1-100.`)
  return Array.from({length}, (_, at) => Number(first) + at)
}

function countIn(flag: string, text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text)
  throw new Error(`--${flag} takes a number above 0.`)
}

function readArguments() {
  try {
    const {values, positionals} = parseArgs({
      allowPositionals: true,
      options: {
        'at-once': {type: 'string', default: '10'},
        verbose: {type: 'boolean'},
        schedules: {type: 'boolean'},
        soak: {type: 'string'},
      },
    })
    if (values.soak !== undefined && (values.schedules || positionals.length > 0))
      throw new Error('--soak goes with neither seeds nor --schedules.')
    const words = positionals.length > 0 ? positionals : [values.schedules ? '1-10000' : '1-1000']
    return {
      ...values,
      seeds: [...new Set(words.flatMap(seedsIn))].sort((a, b) => a - b),
      atOnce: countIn('at-once', values['at-once']),
      rounds: values.soak === undefined ? undefined : countIn('soak', values.soak),
    }
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`)
    process.exit(2)
  }
}

const {seeds, atOnce, verbose, schedules, rounds} = readArguments()

async function campaign(rig: Rig): Promise<boolean> {
  const report = new Report(console.log, verbose)
  await new Campaign(rig).run(seeds, atOnce, (result) => {
    report.take(result)
    if (report.results.length % 50 === 0)
      console.error(`${report.results.length} of ${seeds.length} seeds have run.`)
  })
  report.conclude(performance.now())
  return report.failed.length === 0
}

async function longSoak(rig: Rig): Promise<boolean> {
  const row = (...cells: unknown[]) =>
    console.log(
      cells
        .map((cell) => `${cell}`.padEnd(13))
        .join('')
        .trimEnd(),
    )
  let round = 0
  row('ROUND', 'HEAP KIB', 'BUFFERS KIB', 'SOCKETS', 'TIMERS')
  const {faults, violations} = await soak(rig, rounds!, ({heap, buffers, sockets, timers}) =>
    row(round++, heap >> 10, buffers >> 10, sockets, timers),
  )
  console.log(`\n${round * CLUSTERS_A_ROUND} clusters came and went, and ${faults} faults fired.`)
  console.log(violations.join('\n') || 'Memory, sockets and timers stayed flat.')
  return violations.length === 0
}

async function inMemory(): Promise<boolean> {
  const {tally, failure} = await runSchedules(seeds)
  for (const [what, count] of Object.entries(tally)) console.log(`${what.padEnd(12)}${count}`)
  if (!failure) console.log(`\nAll ${seeds.length} schedules passed.`)
  else {
    const replay = `Replay: npm run chaos -- --schedules ${failure.seed}`
    console.log([`\nSchedule ${failure.seed} FAILED.`, ...failure.violations, replay].join('\n  '))
  }
  return !failure
}

async function onServers(work: (rig: Rig) => Promise<boolean>): Promise<boolean> {
  const rig = await startRig()
  return work(rig).finally(rig.stop)
}

const hasPassed = await (schedules ? inMemory() : onServers(rounds ? longSoak : campaign))
process.exitCode = hasPassed ? 0 : 1
