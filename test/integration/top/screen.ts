import {afterEach} from 'vitest'
import {capkInTerminal, type TerminalOptions} from '../../support/index.js'

const open: {close(): Promise<void>}[] = []
afterEach(() => Promise.all(open.splice(0).map((terminal) => terminal.close())))

export function closedAfterTest<T extends {close(): Promise<void>}>(terminal: T): T {
  open.push(terminal)
  return terminal
}

/** `top` in a terminal, by default the smallest usual one. */
export async function startTop(args: string[], options: TerminalOptions) {
  const terminal = closedAfterTest(
    await capkInTerminal(['top', ...args], {columns: 80, rows: 24, ...options}),
  )
  return {
    ...terminal,
    /** Presses keys, and gives the first screen that shows the text. */
    async after(keys: string, wanted: string | RegExp) {
      await terminal.press(...keys.split(' '))
      return terminal.waitFor(wanted)
    },
    async enter(text: string, wanted: string | RegExp) {
      await terminal.type(text)
      await terminal.press('Enter')
      return terminal.waitFor(wanted)
    },
  }
}

/** The row with the selection's mark, if it has this text. */
export const selected = (text: string) => new RegExp(`^>.*${text}`, 'm')

export const namesIn = (screen: string, name: RegExp) =>
  screen
    .split('\n')
    .filter((line) => /^[> ][ ✗?…][ ~]\S/.test(line))
    .flatMap((line) => name.exec(line)?.[0] ?? [])
