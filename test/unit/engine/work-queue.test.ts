import {setImmediate as turn} from 'node:timers/promises'
import {expect, it} from 'vitest'
import {WorkQueue} from '../../../src/engine/work-queue.js'
import {Throttle} from '../../../src/kube/throttle.js'

/** A queue whose items are `lane/name`, and run until the test finishes them. Its clock is the test's too. */
function setUp(workersPerLane = 1, isSharedPartBusy = () => false) {
  const started: string[] = []
  const running = new Map<string, () => void>()
  const sleeps: {ms: number; wake(): void; signal?: AbortSignal}[] = []
  const ways = new Map<string, () => Promise<void>>()
  const time = {ms: 0}
  const clock = {
    now: () => new Date(time.ms),
    sleep: (ms, signal) => new Promise<void>((wake) => sleeps.push({ms, wake, signal})),
  }
  const work = (item: string, giveWay) =>
    new Promise<void>((finish) => {
      ways.set(item, giveWay)
      started.push(item)
      running.set(item, finish)
    })
  const queue = new WorkQueue<string>({
    idOf: String,
    laneOf: (item) => item.split('/')[0],
    workersPerLane,
    work,
    isSharedPartBusy,
    clock,
  })
  const settle = async () => {
    for (let turns = 0; turns < 8; turns++) await turn()
  }
  const finish = (item: string) => {
    running.get(item)!()
    return settle()
  }
  const add = (...items: string[]) => {
    for (const item of items) queue.add(item)
    return settle()
  }
  const giveWay = (item: string) => {
    void ways.get(item)!().then(() => started.push(`${item} resumed`))
    return settle()
  }
  return {
    queue,
    started,
    giveWay,
    time,
    add,
    finish,
    settle,
    delays: () => sleeps.filter(({signal}) => !signal?.aborted),
  }
}

it('is first in, first out, and holds a waiting item once', async () => {
  const {queue, started, add, finish} = setUp()
  await add('a/1', 'a/2', 'a/3', 'a/2')
  for (const item of ['a/1', 'a/2', 'a/3']) await finish(item)
  expect([started, queue.isIdle]).toEqual([['a/1', 'a/2', 'a/3'], true])
})

it('never runs an item twice at once, and gives adds during its run exactly one more', async () => {
  const {queue, started, add, finish} = setUp(4)
  await add('a/1')
  await add('a/1', 'a/1')
  expect(started).toEqual(['a/1'])
  await finish('a/1')
  await finish('a/1')
  expect([started, queue.isIdle]).toEqual([['a/1', 'a/1'], true])
})

it('lets no stuck lane hold up another', async () => {
  const {started, add} = setUp(2)
  await add('dead/1', 'dead/2', 'dead/3', 'well/1')
  expect(started.toSorted()).toEqual(['dead/1', 'dead/2', 'well/1'])
})

it('keeps the earliest of several delays, and a plain add goes before it', async () => {
  const {queue, started, add, settle, delays} = setUp(2)
  for (const ms of [500, 100, 900]) queue.addAfter('a/1', ms)
  queue.addAfter('a/2', 50)
  await add('a/2')
  expect([delays().map(({ms}) => ms), started]).toEqual([[100], ['a/2']])
  delays()[0].wake()
  await settle()
  expect(started).toEqual(['a/2', 'a/1'])
})

it('backs off from 5 ms to 1,000 s, and starts over when told to forget', async () => {
  const {queue, add, finish, delays} = setUp()
  const nextDelay = async () => {
    queue.retry('a/1')
    const {ms} = delays().at(-1)!
    await add('a/1')
    await finish('a/1')
    return ms
  }
  const waits: number[] = []
  for (let failures = 0; failures < 20; failures++) waits.push(await nextDelay())
  queue.forget('a/1')
  expect([...waits.slice(0, 3), waits.at(-1), await nextDelay()]).toEqual([5, 10, 20, 1_000_000, 5])
})

it('once stopped, starts nothing and waits for what runs', async () => {
  const {queue, started, add, finish} = setUp()
  await add('a/1', 'a/2')
  const stopped = queue.stop()
  await finish('a/1')
  await stopped
  expect(started).toEqual(['a/1'])
})

it('a throttle bounds the requests at once, and a 429 halves them', async () => {
  const throttle = new Throttle({concurrency: 8})
  const mostAtOnce = async () => {
    let running = 0
    const counts = Array.from({length: 8}, () =>
      throttle.run(() => turn(++running).finally(() => running--), new AbortController().signal),
    )
    return Math.max(...(await Promise.all(counts)))
  }
  expect(await mostAtOnce()).toBe(8)
  throttle.slowDown(0)
  expect(await mostAtOnce()).toBeLessThanOrEqual(5)
})

const crowd = (lanes: number, each: number) =>
  Array.from({length: lanes * each}, (_, n) => `${n % lanes}/${Math.floor(n / lanes)}`)

it('takes routine items lane by lane, and no more than four lanes hold', async () => {
  const {queue, started, settle, finish} = setUp(2)
  for (const item of crowd(6, 3)) queue.add(item, 'routine')
  await settle()
  expect(started).toEqual(['0/0', '0/1', '1/0', '1/1', '2/0', '2/1', '3/0', '3/1'])
  await finish('1/0')
  await finish('1/1')
  expect(started.slice(8)).toEqual(['1/2', '4/0'])
})

it('answers a change at once, however many routine items run or wait', async () => {
  const {queue, started, add, settle, finish} = setUp(2)
  for (const item of crowd(6, 4)) queue.add(item, 'routine')
  await settle()
  await add('5/3', 'late/1', 'late/2', '0/3')
  expect(started.slice(8)).toEqual(['5/3', 'late/1'])
  await finish('0/0')
  expect(started.slice(10)).toEqual(['0/3'])
})

it('lets more start while what runs is stuck, but not while the shared part is at work', async () => {
  let isBusy = true
  const {queue, started, settle, delays} = setUp(1, () => isBusy)
  const tick = () => {
    delays().at(-1)!.wake()
    return settle()
  }
  for (const item of crowd(30, 2)) queue.add(item, 'routine')
  await settle()
  await tick()
  expect(started).toHaveLength(4)
  isBusy = false
  await tick()
  expect(started).toHaveLength(20)
  await tick()
  expect(started).toHaveLength(30)
})

it('resumes an item that gave way once no other waits, and runs it again only after its end', async () => {
  const {queue, started, add, finish, giveWay} = setUp()
  await add('a/1', 'a/2')
  queue.add('a/3', 'routine')
  await giveWay('a/1')
  await add('a/1')
  await finish('a/2')
  await finish('a/3')
  expect([started, queue.isIdle]).toEqual([['a/1', 'a/2', 'a/3', 'a/1 resumed'], false])
  await finish('a/1')
  await finish('a/1')
  expect([started.slice(4), queue.isIdle]).toEqual([['a/1'], true])
})

it('lets an item give way for 5 s at most, and not past a stop', async () => {
  const {queue, started, settle, finish, giveWay, time} = setUp()
  for (const item of ['a/1', 'a/2', 'a/3', 'a/4']) queue.add(item, 'routine')
  await settle()
  await giveWay('a/1')
  time.ms = 5000
  await giveWay('a/2')
  await finish('a/1')
  void queue.stop()
  await settle()
  expect(started).toEqual(['a/1', 'a/2', 'a/1 resumed', 'a/3', 'a/2 resumed'])
})
