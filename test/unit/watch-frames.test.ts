import {Readable} from 'node:stream'
import fc from 'fast-check'
import {expect, test} from 'vitest'
import {MAX_WATCH_LINE_BYTES, NARROW_LIMITS} from '../../src/kube/limits.js'
import {watchFrames} from '../../src/kube/watch-frames.js'
import {Backoff} from '../../src/watch/backoff.js'

const read = (chunks: Buffer[]) => Readable.from(watchFrames(Readable.from(chunks), NARROW_LIMITS)).toArray()

test('frames come out whole wherever chunks split them, and an unfinished one is dropped', async () => {
  const frames = ['界', '🙂', 'a\nb'].map((name) => ({type: 'ADDED', object: {metadata: {name}}}))
  const bytes = Buffer.from(`${frames.map((frame) => JSON.stringify(frame)).join('\n\n')}\n{"type":"ADD`)
  const property = fc.asyncProperty(fc.array(fc.nat(bytes.length)), async (cuts) => {
    const ends = [...cuts.sort((a, b) => a - b), bytes.length]
    expect(await read(ends.map((end, at) => bytes.subarray(ends[at - 1] ?? 0, end)))).toMatchObject(frames)
  })
  await fc.assert(property, {seed: 16})
})

test('a line that is no event, or has no end, is refused without being quoted', async () => {
  for (const line of ['hunter2', '{"type":"ADDED","object":{"data":"hunter2"}}'])
    await expect(read([Buffer.from(`${line}\n`)])).rejects.toThrow(
      /^it sent a line that is not a watch event\.$/,
    )
  await expect(read([Buffer.alloc(MAX_WATCH_LINE_BYTES + 1, 'x')])).rejects.toThrow('larger than 16 MiB')
})

test('back-off doubles to a ceiling, and starts over after a calm spell', () => {
  const backoff = new Backoff()
  const waits = [...Array(8).fill(1e6), 2e6].map((time) => backoff.nextMs(new Date(time)))
  for (const [at, least] of [800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000, 800].entries()) {
    expect(waits[at]).toBeGreaterThanOrEqual(least)
    expect(waits[at]).toBeLessThanOrEqual(2 * least)
  }
})
