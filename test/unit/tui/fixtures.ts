import {render} from 'ink-testing-library'
import {createElement} from 'react'
import {expect, onTestFinished} from 'vitest'
import {Output} from '../../../src/print/output.js'
import {Screen} from '../../../src/tui/components/screen.js'
import {Keyboard} from '../../../src/tui/hooks/use-keys.js'
import type {FakeStore} from './fake-store.js'

export const ESC = '\u001b'
export const DOWN = `${ESC}[B`

/** All of `top` on a fake store, by default in the smallest usual terminal. */
export async function showTop(store: FakeStore, {columns = 80, rows = 24, ...props}: any = {}) {
  const output = new Output({stdout: {}, stderr: {}, stdin: {}, env: {}} as any)
  const ink = render(
    createElement(
      Keyboard,
      null,
      createElement(Screen, {store, actions: {}, output, view: 'machines', ...props}),
    ),
  )
  onTestFinished(ink.unmount)
  // After a resize the terminal is cleared, which is no frame.
  const frames = () => ink.frames.filter((frame) => !frame.startsWith(`${ESC}[2J`))
  const screen = () => frames().at(-1) ?? ''
  const waitFor = async (wanted: string | RegExp) => {
    await expect.poll(screen, {timeout: 30_000, interval: 10}).toMatch(wanted)
    return screen()
  }
  const resize = (columns: number, rows: number) => {
    Object.defineProperties(ink.stdout, {
      columns: {value: columns, configurable: true},
      rows: {value: rows, configurable: true},
    })
    ink.stdout.emit('resize')
  }
  await expect.poll(() => ink.stdin.listenerCount('readable'), {timeout: 30_000}).toBe(1)
  resize(columns, rows)
  await waitFor(new RegExp(`^.{${columns - 1}}(\n.*){${rows - 1}}$`))
  return {
    screen,
    waitFor,
    resize,
    frames,
    type: ink.stdin.write,
    /** Types all at once, and gives the first screen that shows the text. */
    after(keys: string, wanted: string | RegExp) {
      ink.stdin.write(keys)
      return waitFor(wanted)
    },
  }
}
