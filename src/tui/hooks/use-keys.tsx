import {useInput} from 'ink'
import {createContext, type ReactNode, useContext, useEffect, useRef, useState} from 'react'
import {BINDINGS, keysOf} from '../keys.js'

/** Returns true where it has taken the key. */
type Listener = (key: string) => unknown
/** `step` is 1 for the first key of a pair and -1 for the second. `at` is the key's place in its binding. */
type Commands = {readonly [Name in keyof typeof BINDINGS]?: (step: 1 | -1, at: number) => void}

/** In the order in which they are offered a key. */
const LAYERS = ['watcher', 'modal', 'command'] as const
const Listeners = createContext(new Map<Listener, (typeof LAYERS)[number]>())

/** Hands on Ink's input one key to a render, so that the `q` of a pasted `:q` meets the prompt that `:` opened. */
export function Keyboard({children}: {readonly children: ReactNode}): ReactNode {
  const [listeners] = useState(new Map<Listener, (typeof LAYERS)[number]>())
  const queue = useRef<string[]>([])
  const [handled, setHandled] = useState(0)
  const handleFirst = (): void => {
    const [key] = queue.current
    if (key === undefined) return
    LAYERS.some((layer) => [...listeners].some(([listener, its]) => its === layer && listener(key)))
    setHandled((count) => count + 1)
  }
  useInput((input, key) => {
    const wasIdle = queue.current.length === 0
    queue.current = queue.current.concat(keysOf(input, key))
    if (wasIdle) handleFirst()
  })
  useEffect(() => {
    queue.current.shift()
    handleFirst()
  }, [handled])
  return <Listeners value={listeners}>{children}</Listeners>
}

export function useKeys(layer: (typeof LAYERS)[number], listener: Listener): void {
  const listeners = useContext(Listeners)
  // A key can come between a frame and its effects. `useEffectEvent` would cost a frame for each render.
  const latest = useRef(listener)
  latest.current = listener
  useEffect(() => {
    const own: Listener = (key) => latest.current(key)
    listeners.set(own, layer)
    return () => void listeners.delete(own)
  }, [listeners, layer])
}

export function useCommands(commands: Commands): void {
  useKeys('command', (key) =>
    Object.entries(commands).some(([name, run]) => {
      const at = BINDINGS[name as keyof Commands][0].indexOf(key)
      if (at >= 0) run(at % 2 === 0 ? 1 : -1, at)
      return at >= 0
    }),
  )
}

/** The keys that move through a list of which `height` lines are on screen. */
export function useMovement(height: number, moveBy: (lines: number) => void): void {
  useCommands({
    move: moveBy,
    page: (step) => moveBy(step * height),
    halfPage: (step) => moveBy(step * Math.ceil(height / 2)),
    end: (step) => moveBy(step * Infinity),
  })
}
