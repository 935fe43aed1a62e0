import {describe, expect, test, vi} from 'vitest'
import {Failure} from '../../../src/model/failure.js'
import {FakeStore, machine} from './fake-store.js'
import {ESC, showTop} from './fixtures.js'

async function withActions(actions, rest = {}) {
  const store = new FakeStore({machines: [machine('w-1')]})
  const top = await showTop(store, {actions, ...rest})
  /** Until the screen's clock has ticked twice, which takes far longer than a question does to open. */
  async function keepPressing(key: string) {
    const before = store.snapshots
    const pressed = () => {
      top.type(key)
      return store.snapshots - before
    }
    await expect.poll(pressed, {timeout: 30_000, interval: 200}).toBeGreaterThan(1)
  }
  return {...top, keepPressing}
}

test('YAML is searched, stays as stale when it cannot be renewed, and is not read once left', async () => {
  const spec = Object.fromEntries(Array.from({length: 90}, (_, at) => [`field${at}`, at]))
  const object = vi
    .fn()
    .mockResolvedValueOnce({kind: 'Machine', metadata: {}, spec})
    .mockRejectedValue(new Failure('It is gone.'))
  const top = await withActions({object})
  await top.after('y', /1-21 of 93\nkind: Machine/)
  await top.after('/FIELD8\r', /field8: 8[\s\S]*Esc back/)
  await top.after('n', 'field80')
  expect(await top.waitFor(/STALE for \d+s: It is gone\./)).toContain('field80')
  await top.after(ESC, 'WAITS FOR')
  await expect.poll(() => object.mock.calls[0]![1].aborted).toBe(true)
})

test('a trace follows its end until the user scrolls back', async () => {
  const trace = vi.fn(async (..._) => {})
  const top = await withActions({trace})
  await top.after('t', 'Loading…')
  await expect.poll(() => trace.mock.calls).toHaveLength(1)
  const {onNotice} = trace.mock.calls[0]![1]
  for (let at = 1; at <= 1100; at++) onNotice(`entry ${at}`)
  await top.waitFor(/following · 981-1001 of 1001[\s\S]*entry 1100/)
  await top.after('g', /paused[\s\S]*nothing yet.\nentry 101\n/)
})

describe('a question', () => {
  const item = {
    reconciler: 'machine',
    kind: 'KubevirtMachine',
    name: 'w-1',
    outcome: 'settled',
    reason: 'Ready',
    message: '',
    actions: [],
  }

  /** Agrees to the plan, after which the run asks these all at once. */
  async function asking(...questions: string[]) {
    const answers: boolean[] = []
    const run = async (dryRun: boolean, {confirm}) => {
      if (!dryRun) await Promise.all(questions.map(async (text) => answers.push(await confirm(text))))
      return [item]
    }
    const top = await withActions({reconcile: async () => ({command: 'reconcile', target: 'fake', run})})
    await top.after('ryy', 'Reconcile w-1 now, on fake? [y/N]')
    top.type('y')
    return {...top, answers}
  }

  test('takes no key that was typed before it could be read', async () => {
    const top = await asking('Drain one?', 'Drain two?')
    await top.waitFor('Drain one? [y/N]')
    await top.after('yy', 'Drain two? [y/N]')
    await top.after('\r', 'Finished.')
    expect(top.answers).toEqual([true, false])
  })

  test('that does not fit takes no answer, until it does', async () => {
    const top = await asking(`Drain ${'many machines, '.repeat(150)}and the last?`)
    expect(await top.waitFor('does not fit')).not.toContain('Drain')
    await top.keepPressing('y')
    top.resize(200, 50)
    await top.waitFor(/Drain many[\s\S]*and\sthe\slast\?\s\[y\/N]/)
    expect(top.answers).toEqual([])
    await top.after('y', 'Finished.')
    expect(top.answers).toEqual([true])
  })

  test('takes no answer once the screen has become too small', async () => {
    const top = await asking('Drain it?')
    await top.waitFor('Drain it? [y/N]')
    top.resize(20, 5)
    await top.waitFor('Too small')
    await top.keepPressing('y')
    top.resize(80, 24)
    await top.waitFor('Drain it? [y/N]')
    expect(top.answers).toEqual([])
  })

  test('is answered no by leaving its page', async () => {
    const top = await asking('Drain one?', 'Drain two?')
    await top.waitFor('Drain one?')
    await top.after('1', '[1 clusters]')
    await expect.poll(() => top.answers).toEqual([false, false])
  })

  test('is never reached with --read-only', async () => {
    const reconcile = vi.fn()
    const top = await withActions({reconcile}, {isReadOnly: true})
    await top.after('r', '--read-only has removed that key.')
    await top.after('?', 'Move a page')
    expect(await top.after('G', 'Quit')).not.toContain('Reconcile')
    expect(reconcile).not.toHaveBeenCalled()
  })
})

test('a console keeps its end in view, names its machines, and is not read once left', async () => {
  const logs = vi.fn(async (_row, {onStart, onLines}) => {
    onStart(true)
    onLines(
      {name: 'w-1'},
      Array.from({length: 3000}, (_, at) => ({text: `line ${at}`})),
    )
  })
  const top = await withActions({logs})
  await top.after('c', /Console of Machine.*of 2000[\s\S]*\[w-1\] line 2999/)
  await top.after(ESC, 'Enter why')
  await expect.poll(() => logs.mock.calls[0][2].aborted).toBe(true)
})
