import {useApp} from 'ink'
import {useEffect, useState} from 'react'
import {onAbort} from '../../kube/abort.js'
import {explain, Failure} from '../../model/failure.js'
import type {Content, Page} from '../pages.js'
import {FRAME_MS} from './use-snapshot.js'

export interface Asked {
  /** No two questions of a page have the same. */
  readonly id: number
  readonly text: string
  answer(isYes: boolean): void
}

/** Runs a page's work for as long as the page is open. A closed page has answered no. */
export function usePage({fill}: Page) {
  const {exit} = useApp()
  const [shown, setShown] = useState<{readonly content: Content; readonly at: Date}>()
  const [failure, setFailure] = useState<string>()
  const [questions, setQuestions] = useState<readonly Asked[]>([])

  useEffect(() => {
    const closing = new AbortController()
    const {signal} = closing
    let latest: Content
    let timer: NodeJS.Timeout | undefined
    let shownAt = -Infinity
    let asked = 0
    const flush = (): void => {
      clearTimeout(timer)
      timer = undefined
      shownAt = performance.now()
      setShown({content: latest, at: new Date()})
      setFailure(undefined)
    }
    const show = (content: Content): void => {
      latest = content
      timer ??= setTimeout(flush, Math.max(0, shownAt + FRAME_MS - performance.now()))
    }
    const fail = (error: unknown): void => {
      if (signal.aborted) return
      if (timer) flush()
      if (error instanceof Failure) setFailure(explain(error))
      else exit(error instanceof Error ? error : new Error(String(error)))
    }
    const ask = (text: string, withdrawn?: AbortSignal): Promise<boolean> =>
      new Promise((resolve) => {
        const id = asked++
        const answer = (isYes: boolean): void => {
          setQuestions((all) => all.filter((each) => each.id !== id))
          resolve(isYes)
        }
        setQuestions((all) => [...all, {id, text, answer}])
        for (const each of [signal, withdrawn]) onAbort(each, () => answer(false))
      })
    fill({signal, show, fail, ask}).catch(fail)
    return () => {
      closing.abort()
      clearTimeout(timer)
    }
  }, [fill, exit])

  // Passes run side by side, and each of their questions needs an answer of its own.
  return {shown, failure, question: questions[0]}
}
