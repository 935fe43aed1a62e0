import {execFileSync} from 'node:child_process'
import {mkdtempSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {afterEach, describe, expect, it, onTestFinished, vi} from 'vitest'
import {childController} from '../../../src/kube/abort.js'
import {Admission} from '../../../src/probe/admission.js'
import {Deadline} from '../../../src/probe/deadline.js'
import {SystemResolver} from '../../../src/probe/resolver.js'

afterEach(() => void vi.useRealTimers())

describe('admission', () => {
  const fakeTimers = () => vi.useFakeTimers({toFake: ['setTimeout', 'clearTimeout', 'setImmediate']})
  /** Asks for turns that are never given back, as by silent clusters. */
  function stalling(count: number, turn: () => Promise<unknown>) {
    const turns = {given: 0}
    for (let index = 0; index < count; index++) void turn().then(() => turns.given++)
    return turns
  }

  it('starts a small fleet at once, and does not wait long for a kubeconfig that never comes', async () => {
    fakeTimers()
    const admission = new Admission(3000)
    const small = stalling(50, () => admission.start(Promise.resolve()))
    await vi.advanceTimersByTimeAsync(0)
    expect(small.given).toBe(50)
    void admission.start(new Promise(() => {}))
    const later = stalling(1, () => admission.start(Promise.resolve()))
    await vi.advanceTimersByTimeAsync(300)
    expect(later.given).toBe(1)
  })

  it.each([
    ['dialling', 64, (admission) => admission.start(Promise.resolve())],
    ['tunnels', 16, (admission) => admission.tunnel('east')],
    ['questions', 48, (admission) => admission.ask()],
  ])('bounds %s, but is not held for long by clusters that stall', async (_, limit, turn) => {
    fakeTimers()
    const admission = new Admission(3000)
    const turns = stalling(limit * 2, () => turn(admission))
    await vi.advanceTimersByTimeAsync(100)
    expect(turns.given).toBe(limit)
    await vi.advanceTimersByTimeAsync(700)
    expect(turns.given).toBe(limit * 2)
  })

  it("keeps one infra cluster's tunnels from waiting for another's", async () => {
    fakeTimers()
    const admission = new Admission(3000)
    stalling(100, () => admission.tunnel('east'))
    expect(await admission.tunnel('west')).toBeTypeOf('function')
  })

  it('spreads handshakes that become possible together over turns of the event loop', async () => {
    const admission = new Admission(3000)
    const turns = stalling(500, () => admission.handshake())
    await new Promise(setImmediate)
    expect(turns.given).toBe(8)
    await admission.handshake()
    expect(turns.given).toBe(500)
  })
})

it('does not count a wait of our own against the timeout', async () => {
  vi.useFakeTimers()
  const deadline = new Deadline(3000, childController().signal)
  vi.advanceTimersByTime(1000)
  void deadline.excusing(new Promise((resolve) => setTimeout(resolve, 60_000)))
  await vi.advanceTimersByTimeAsync(61_999)
  expect(deadline.signal.aborted).toBe(false)
  vi.advanceTimersByTime(1)
  expect([deadline.signal.aborted, deadline.expired]).toEqual([true, '3s'])
})

describe.skipIf(process.platform === 'win32')('name look-ups', () => {
  /** No query leaves the machine. A slow name blocks a pool thread, as getaddrinfo does, by opening a FIFO. */
  function resolverWithFakeNames() {
    const folder = mkdtempSync(join(tmpdir(), 'capk-names-'))
    const [fifo, preload] = [join(folder, 'fifo'), join(folder, 'names.cjs')]
    execFileSync('mkfifo', [fifo])
    writeFileSync(
      preload,
      `const fs = require('node:fs')
      require('node:dns').lookup = (host, _, done) => {
        if (host.startsWith('slow')) fs.open(${JSON.stringify(fifo)}, () => {})
        else if (host === 'crash.test') process.kill(process.pid, 'SIGKILL')
        else fs.stat('/', () => (host === 'gone.test' ? done({code: 'ENOTFOUND'}) : done(null, [{address: '127.0.0.2'}])))
      }`,
    )
    const resolver = new SystemResolver({NODE_OPTIONS: `--require ${JSON.stringify(preload)}`})
    onTestFinished(() => {
      resolver.close()
      rmSync(folder, {recursive: true})
    })
    return resolver
  }

  it('answer a healthy name behind a hundred that hang, which can be given up', async () => {
    const {resolve} = resolverWithFakeNames()
    const patience = childController()
    const slow = Array.from({length: 100}, (_, index) =>
      resolve(`slow-${index}.test`, patience.signal).catch((reason) => reason),
    )
    expect(await resolve('fast.test', patience.signal)).toEqual(['127.0.0.2'])
    await expect(resolve('gone.test', patience.signal)).rejects.toMatchObject({fault: 'dns'})
    patience.abort('given up')
    expect(new Set(await Promise.all(slow))).toEqual(new Set(['given up']))
  })

  it('do not blame a name when the look-up process dies, and start another', async () => {
    const {resolve} = resolverWithFakeNames()
    const {signal} = childController()
    await expect(resolve('crash.test', signal)).rejects.toMatchObject({fault: 'no-route'})
    expect(await resolve('fast.test', signal)).toEqual(['127.0.0.2'])
  })
})
