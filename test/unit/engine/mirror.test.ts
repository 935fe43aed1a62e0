import fc from 'fast-check'
import {expect, it} from 'vitest'
import {Mirror} from '../../../src/watch/mirror.js'
import {Store} from '../../../src/watch/store.js'

const key = {namespace: 'n', name: 'x'}
const at = (version: number, uid = 'u', tags: string[] = []) => ({
  metadata: {...key, uid, resourceVersion: `v${version}`},
  tags,
})

it('a store files an object under several values, and a new UID is a deletion and a creation', () => {
  const store = new Store<any>()
  const index = {name: 'tags', valuesOf: ({tags}) => tags}
  store.set(key, at(1, 'u', ['a', 'b']))
  expect(store.find(index, ['a', 'b'])).toHaveLength(1)
  expect(store.replace([at(2, 'other', ['b'])])).toEqual([
    {before: at(1, 'u', ['a', 'b'])},
    {after: at(2, 'other', ['b'])},
  ])
  expect([store.find(index, 'a'), store.find(index, 'b').length]).toEqual([[], 1])
})

it('our own write is read at once, and older events do not undo it', async () => {
  const seen: string[] = []
  const mirror = new Mirror<any>((changes) =>
    seen.push(...changes.map(({after}) => after.metadata.resourceVersion)),
  )
  mirror.replace([at(1)])
  await mirror.learn(key, async () => at(3))
  for (const version of [2, 3, 4]) mirror.deliver(at(version), false)
  expect(seen).toEqual(['v3', 'v4'])
})

it('however replies, events and lists cross, the store ends as the server does', async () => {
  const steps = fc.array(
    fc.constantFrom(
      'change',
      'change',
      'delete',
      'ask',
      'serve',
      'reply',
      'replyLast',
      'deliver',
      'deliver',
      'relist',
    ),
    {maxLength: 30, size: 'max'},
  )
  await fc.assert(
    fc.asyncProperty(steps, async (script) => {
      const mirror = new Mirror<any>(() => {})
      let version = 0
      let truth: any
      let events: [object, boolean][] = []
      const asked: ((reply) => void)[] = []
      const served: (() => Promise<unknown>)[] = []
      const actions = {
        change() {
          truth = at(++version, truth?.metadata.uid ?? `u${version}`)
          events.push([truth, false])
        },
        delete() {
          if (truth) events.push([at(++version, truth.metadata.uid), true])
          truth = undefined
        },
        ask() {
          let answer
          const request = new Promise<any>((resolve) => {
            answer = resolve
          })
          const learning = mirror.learn(key, () => request)
          asked.push((reply) => served.push(() => Promise.all([answer(reply), learning])))
        },
        serve: () => asked.shift()?.(truth),
        reply: () => served.shift()?.(),
        replyLast: () => served.pop()?.(),
        deliver: () => events.length > 0 && mirror.deliver(...events.shift()!),
        relist() {
          events = []
          mirror.replace(truth ? [truth] : [])
        },
      }
      for (const step of script) await actions[step]()
      while (asked.length + served.length + events.length > 0)
        for (const step of ['serve', 'reply', 'deliver']) await actions[step]()
      expect(mirror.store.get(key)).toEqual(truth)
    }),
    {seed: 11, numRuns: 5000},
  )
})
