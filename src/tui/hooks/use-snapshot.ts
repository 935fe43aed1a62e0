import {type RefObject, useMemo, useSyncExternalStore} from 'react'
import type {ViewName} from '../../services/top/rows.js'
import type {Snapshot, TopStore} from '../store.js'

/** Changes are drawn at most this often. A key does not wait for it. */
export const FRAME_MS = 100
/** While long lists come in, drawing each step would take a third of the time. */
const LOADING_FRAME_MS = 400
const LONG_LIST = 200
/** Rows hold still for this long after a key, so that the next key does not wait behind their sorting. */
export const TYPING_PAUSE_MS = 250
/** Ages move on by themselves. */
const TICK_MS = 2000

function paced(store: TopStore, view: ViewName, pressedAt: RefObject<number>) {
  let snapshot = store.snapshot(view)
  const subscribe = (onChange: () => void): (() => void) => {
    let takenAt = 0
    let timer: NodeJS.Timeout | undefined
    const waitMs = (): number => {
      const frameMs = snapshot.isJoining && snapshot.rows.length > LONG_LIST ? LOADING_FRAME_MS : FRAME_MS
      // Steady typing holds the rows still for one tick at most.
      const quietAt = Math.min(pressedAt.current + TYPING_PAUSE_MS, takenAt + TICK_MS)
      return Math.max(takenAt + frameMs, quietAt) - performance.now()
    }
    const take = (): void => {
      timer = waitMs() > 0 ? setTimeout(take, waitMs()) : undefined
      if (timer) return
      takenAt = performance.now()
      ticker.refresh()
      snapshot = {...store.snapshot(view)}
      onChange()
    }
    const schedule = (): void => {
      timer ??= setTimeout(take)
    }
    const unsubscribe = store.subscribe(schedule)
    const ticker = setInterval(schedule, TICK_MS)
    // It may have changed since the render.
    schedule()
    return () => {
      unsubscribe()
      clearInterval(ticker)
      clearTimeout(timer)
    }
  }
  return {subscribe, get: () => snapshot}
}

/** A view of the store, renewed at a pace that leaves time for keys. */
export function useSnapshot(store: TopStore, view: ViewName, pressedAt: RefObject<number>): Snapshot {
  // No frame may show the rows of the last namespace
  const {subscribe, get} = useMemo(() => paced(store, view, pressedAt), [store, store.scope, view, pressedAt])
  return useSyncExternalStore(subscribe, get)
}
