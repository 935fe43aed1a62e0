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
  it('starts any number of probes that hear nothing', async () => {
    const admission = new Admission(3000)
    const numbers = Array.from({length: 2000}, (_, index) => index)
    expect(await Promise.all(numbers.map((index) => admission.admit(Promise.resolve(index))))).toEqual(
      numbers,
    )
  })

  it('does not wait for a kubeconfig that never comes', async () => {
    const admission = new Admission(3000)
    void admission.admit(new Promise(() => {}))
    expect(await admission.admit(Promise.resolve('started'))).toBe('started')
  })

  it('holds questions back while many are being answered, but not for servers that stall', async () => {
    vi.useFakeTimers({toFake: ['setTimeout', 'clearTimeout', 'setImmediate']})
    const admission = new Admission(3000)
    let asked = 0
    for (let index = 0; index < 80; index++) void admission.ask(() => new Promise(() => asked++))
    await vi.advanceTimersByTimeAsync(100)
    expect(asked).toBe(48)
    await vi.advanceTimersByTimeAsync(500)
    expect(asked).toBe(80)
  })
})

it('does not count a wait of our own against the timeout', () => {
  vi.useFakeTimers()
  const deadline = new Deadline(3000, childController().signal)
  vi.advanceTimersByTime(1000)
  const resume = deadline.pause()
  vi.advanceTimersByTime(60_000)
  resume()
  vi.advanceTimersByTime(1999)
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
