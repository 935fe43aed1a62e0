import {type ReactNode, useEffect, useState} from 'react'
import {oneLine} from '../../print/terminal-text.js'
import {useKeys} from '../hooks/use-keys.js'
import {fold, paragraph} from '../text.js'
import {Lines} from './layout.js'

/** A key that comes sooner was typed before the question could be read. */
const READING_MS = 300
const TOO_LONG = 'A question does not fit, so it takes no answer. Enlarge the terminal, or leave with Esc.'

/** The whole question, or else that it does not fit. */
export function layOutQuestion(
  text: string,
  width: number,
  height: number,
): {lines: string[]; fits: boolean} {
  const lines = text.length > width * height ? undefined : fold(`${oneLine(text)} [y/N]`, width)
  if (lines && lines.length <= height) return {lines, fits: true}
  return {lines: paragraph(TOO_LONG, width, height), fits: false}
}

type QuestionProps = ReturnType<typeof layOutQuestion> & {onAnswer(isYes: boolean): void}

/** Takes an answer only once all of it has been on screen for a moment, which `[y/N]` then shows. */
export function Question({lines, fits, onAnswer}: QuestionProps): ReactNode {
  const [isRead, setIsRead] = useState(false)
  useEffect(() => {
    const timer = setTimeout(setIsRead, fits ? READING_MS : 0, fits)
    return () => clearTimeout(timer)
  }, [fits])
  const isOpen = fits && isRead
  useKeys('modal', (key) => {
    const isAnswer = isOpen && /^([yYnN]|Enter|Esc)$/.test(key)
    if (isAnswer) onAnswer(key.toLowerCase() === 'y')
    // A prompt would cover the question.
    return isAnswer || key === '/' || key === ':'
  })
  return <Lines lines={isOpen ? lines : lines.with(-1, lines.at(-1)?.replace(/\[y\/N]$/, '') ?? '')} />
}
