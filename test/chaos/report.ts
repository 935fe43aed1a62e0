import {mkdtempSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {formatDuration} from '../../src/model/duration.js'
import {counted} from '../../src/model/text.js'
import type {SeedResult} from './campaign.js'
import {CHANGE_KINDS, FAULT_KINDS, planText, SCENARIOS} from './plan.js'

const MOST_SHOWN = 8

const replay = (seed: number) => `Replay: npm run chaos -- ${seed}`

function tally(title: string, names: readonly string[], found: readonly string[]): string[] {
  return [
    '',
    title,
    ...names.map((name) => `  ${name.padEnd(20)}${found.filter((each) => each === name).length}`),
  ]
}

/** What a person reads of a campaign: each failure as it comes, and the counts at the end. */
export class Report {
  readonly results: Omit<SeedResult, 'transcript'>[] = []
  private folder?: string

  /** When verbose, seeds that pass are shown too. */
  constructor(
    private readonly print: (text: string) => void,
    private readonly isVerbose = false,
  ) {}

  get failed(): number[] {
    return this.results.filter(({violations}) => violations.length > 0).map(({seed}) => seed)
  }

  take({transcript, ...result}: SeedResult) {
    const {seed, plan, violations, launches, ms} = result
    const hasFailed = violations.length > 0
    this.results.push(result)
    if (!hasFailed && !this.isVerbose) return
    this.folder ??= mkdtempSync(join(tmpdir(), 'capk-chaos-'))
    const file = join(this.folder, `${seed}.log`)
    writeFileSync(file, [...violations, transcript()].join('\n'))
    const lines = [
      `Seed ${seed} ${hasFailed ? 'FAILED' : 'passed'} in ${formatDuration(ms)}, launched ${counted(launches, 'time')}. ${planText(plan)}`,
      ...violations.slice(0, MOST_SHOWN),
      ...(violations.length > MOST_SHOWN ? [`and ${violations.length - MOST_SHOWN} more`] : []),
      `Transcript: ${file}`,
      ...(hasFailed ? [replay(seed)] : []),
    ]
    this.print(lines.join('\n  '))
  }

  conclude(ms: number) {
    const {results, failed} = this
    const traits = results.flatMap(({plan, metRestart}) => [
      ...[plan.scenario, plan.mode],
      ...(plan.isProcess ? ['real process'] : []),
      ...(plan.polls ? [] : ['no poll']),
      ...(metRestart ? ['met a restart'] : []),
    ])
    const fired = results.flatMap((result) => result.fired)
    const lines = [
      ...tally(
        'Seeds',
        [...SCENARIOS, 'once', 'wait', 'watch', 'real process', 'no poll', 'met a restart'],
        traits,
      ),
      ...tally('Faults that fired', FAULT_KINDS, fired),
      ...tally('Changes that were made', CHANGE_KINDS, fired),
      `\n${results.length - failed.length} of ${counted(results.length, 'seed')} passed, in ${formatDuration(ms)}.`,
      ...failed.map(replay),
    ]
    this.print(lines.join('\n'))
  }
}
