import {type ReactNode, useEffect, useState} from 'react'
import type {Paint} from '../../print/style.js'
import {oneLine} from '../../print/terminal-text.js'
import {useKeys} from '../hooks/use-keys.js'
import {Bar} from './layout.js'

interface PromptProps {
  readonly label: string
  readonly text?: string
  readonly width: number
  readonly paint: Paint
  /** What Tab completes to. It is asked once. */
  choices?(): Promise<readonly string[]>
  onEdit?(text: string): void
  /** Esc gives an empty text. */
  onDone(text: string): void
}

const MOST_CHARACTERS = 253

function edited(text: string, key: string, completion = text): string {
  if (key === 'Backspace') return [...text].slice(0, -1).join('')
  if (key === '^u' || key === 'Esc') return ''
  if (key === '^w') return text.replace(/\S*\s*$/, '')
  if (key === 'Tab') return completion
  return [...key].length === 1 && text.length < MOST_CHARACTERS ? text + key : text
}

/** One line of typing at the foot of the screen. */
export function Prompt({label, width, paint, onEdit, onDone, ...props}: PromptProps): ReactNode {
  const [text, setText] = useState(props.text ?? '')
  const [choices, setChoices] = useState<readonly string[]>([])
  // Without the right to list the choices, one can still be typed.
  useEffect(() => void props.choices?.().then(setChoices, () => {}), [])
  const matches = choices.filter((choice) => choice.startsWith(text))
  useKeys('modal', (key) => {
    if (['Up', 'Down', '^c', '^l', '^z'].includes(key)) return false
    const next = edited(text, key, matches[0])
    setText(next)
    if (next !== text) onEdit?.(next)
    if (key === 'Enter' || key === 'Esc') onDone(next.trim())
    return true
  })
  const end = [...oneLine(text)].slice(-Math.floor(width / 2)).join('')
  return <Bar left={`${label}${end}▏ ${paint('dim', oneLine(matches.slice(0, 30).join(' ')))}`} />
}
