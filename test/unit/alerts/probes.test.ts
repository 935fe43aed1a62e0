import {afterEach, expect, test, vi} from 'vitest'
import {Probes} from '../../../src/fleet/sources/live/probes.js'

const IDS = Array.from({length: 200}, (_, at) => `c${at}`)

afterEach(() => void vi.useRealTimers())

/** The clusters that are probed in some seconds after the first round. From then on every probe hangs. */
async function probedWithin(seconds: number, isInDoubt: (id: string) => boolean) {
  vi.useFakeTimers()
  const probes = new Probes(
    {timeoutMs: 5000, longestIntervalMs: 60_000},
    new AbortController().signal,
    () => {},
  )
  const once = vi.spyOn(probes, 'once').mockResolvedValue({cause: null, latencyMs: 1} as any)
  const tick = async () => {
    probes.advance(IDS, (name) => ({name}) as any, isInDoubt)
    await vi.advanceTimersByTimeAsync(1000)
  }
  await tick()
  once.mockClear().mockReturnValue(new Promise(() => {}))
  for (let second = 0; second < seconds; second++) await tick()
  probes.close()
  return once.mock.calls.map(([{name}]) => name)
}

test('each of 200 clusters has its turn within the longest interval', async () => {
  expect(await probedWithin(30, () => false)).toHaveLength(100)
  expect(await probedWithin(61, () => false)).toEqual(IDS)
})

test('clusters in doubt go out of turn, and those that hang do not hold the others back', async () => {
  const doubted = IDS.slice(-20)
  expect(await probedWithin(9, (id) => doubted.includes(id))).not.toContain(doubted[0])
  expect(await probedWithin(15, (id) => doubted.includes(id))).toEqual(expect.arrayContaining(doubted))
})

test('a cluster has just failed until the next probe, whatever that finds', async () => {
  const probes = new Probes({timeoutMs: 5000}, new AbortController().signal, () => {})
  const once = vi.spyOn(probes, 'once')
  const failed = []
  for (const cause of ['timeout', null, 'timeout', 'timeout', 'tls']) {
    once.mockResolvedValue({cause, latencyMs: 1} as any)
    await probes.probe({name: 'c0'} as any)
    failed.push(probes.historyOf('c0')?.hasJustFailed)
  }
  probes.close()
  expect(failed).toEqual([true, false, true, false, true])
})
