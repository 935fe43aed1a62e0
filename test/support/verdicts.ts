import {expect} from 'vitest'
import {describe} from '../../src/services/describe.js'
import {watchBlockers} from '../../src/services/watch/run.js'
import type {Capture} from './capture-files.js'

/** `why` in this process, which is quick enough to poll. */
export async function whyInProcess(connection, words: string[], rest = {}) {
  const request = {
    connection: {env: {}, requestTimeoutMs: 60_000, ...connection},
    words,
    timeoutMs: 60_000,
    ...rest,
  }
  const {description, exit} = await describe(request, new AbortController().signal)
  return {...description, exit}
}

/** What `why --watch` says before its `watching`. */
export async function firstWatched(connection, words: string[]) {
  const stopping = new AbortController()
  const blockers: any[] = []
  await watchBlockers(
    {connection: {env: {}, requestTimeoutMs: 60_000, ...connection}, words, timeoutMs: 60_000},
    {event: (event) => blockers.push(event), notice: () => {}, synced: () => stopping.abort()},
    stopping.signal,
  )
  return {blockers}
}

export const subjectOf = (capture: Capture): string[] => (capture.case ? [capture.case.subject] : [])

export function filesOf(capture: Capture): {from: string[]; at: string} {
  const {recordedAt, lastedMinutes = 0} = {...capture.about, ...capture.case}
  return {
    from: Object.entries(capture.files).flatMap(([role, files]) => files.map((file) => `${role}=${file}`)),
    at: new Date(Date.parse(recordedAt!) + lastedMinutes * 60_000).toISOString(),
  }
}

export function whyFromFiles(capture: Capture) {
  return whyInProcess({namespace: capture.case?.namespace}, subjectOf(capture), filesOf(capture))
}

export function expectVerdict({case: right}: Capture, {blockers, exit}): void {
  const said = blockers.map(({reason, message}) => `${reason}: ${message}`).join(' | ')
  expect(right!.exits, said).toContain(exit)
  for (const pattern of right!.says ?? []) expect(said).toMatch(new RegExp(pattern, 'i'))
  for (const pattern of right!.neverSays ?? []) expect(said).not.toMatch(new RegExp(pattern, 'i'))
}
