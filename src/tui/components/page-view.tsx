import {type ReactNode, useMemo, useState} from 'react'
import {oneLine} from '../../print/terminal-text.js'
import {staleText} from '../columns.js'
import {useCommands, useMovement} from '../hooks/use-keys.js'
import {clamp} from '../hooks/use-list.js'
import {usePage} from '../hooks/use-page.js'
import type {Page} from '../pages.js'
import {bannerLines, paragraph, unpainted} from '../text.js'
import type {ViewProps} from './app.js'
import {Bar, Hints, Lines} from './layout.js'
import {Prompt} from './prompt.js'
import {layOutQuestion, Question} from './question.js'

/** Text that covers the table: a tree, YAML, a trace, a plan or the help. */
export function PageView({page, ...props}: ViewProps & {readonly page: Page}): ReactNode {
  const {width, paint, message} = props
  const {shown, failure, question} = usePage(page)
  const [unfold, setUnfold] = useState(false)
  // Infinity keeps the end in view as more arrives.
  const [wantedTop, setTop] = useState(page.kind === 'stream' ? Infinity : 0)
  const [search, setSearch] = useState({text: '', at: -1})
  const [isSearching, setIsSearching] = useState(false)
  const lines = useMemo(() => shown?.content({width, unfold}) ?? [], [shown, width, unfold])

  const stale = failure && shown ? [staleText({since: shown.at, why: failure}, new Date())] : []
  const banners = bannerLines([...stale, ...props.snapshot.banners], width, props.height)
  const room = props.height - 1 - banners.length
  const asked = question && !props.prompt && !isSearching && layOutQuestion(question.text, width, room - 1)
  const height = room - (asked ? asked.lines.length : 1)
  const lastTop = Math.max(0, lines.length - height)
  const top = Math.min(wantedTop, lastTop)

  const scrollTo = (line: number): void =>
    setTop(line >= lastTop && page.kind === 'stream' ? Infinity : clamp(line, lastTop))
  /** Goes to the next line with the text, around the end. Says whether there is one. */
  const find = (text: string, from = -1, step = 1): boolean => {
    const order = lines.map((_, tried) => (from + step * (tried + 1) + 2 * lines.length) % lines.length)
    const has = (line = ''): boolean => unpainted(line).toLowerCase().includes(text.toLowerCase())
    const at = order.find((each) => text && has(lines[each])) ?? -1
    setSearch({text, at})
    if (at >= 0 && (at < top || at >= top + height)) scrollTo(at - Math.floor(height / 2))
    return at >= 0
  }
  const onSearched = (text: string): void => {
    setIsSearching(false)
    if (text && !find(text)) props.say(`"${text}" is not in this text.`, 'warn')
  }
  const onAnswer = (isYes: boolean): void => {
    setTop(Infinity)
    question?.answer(isYes)
  }
  useMovement(height, (by) => scrollTo(top + by))
  useCommands({
    filter: () => setIsSearching(true),
    nextMatch: (step) => find(search.text, search.at, step),
    unfold: () => setUnfold(!unfold),
    back: props.onBack,
  })

  const body = lines.slice(top, top + height)
  const position = [
    page.kind === 'stream' && (wantedTop === Infinity ? 'following' : 'paused'),
    lastTop > 0 && `${top + 1}-${top + body.length} of ${lines.length}`,
  ]
  const instead = failure ? paragraph(failure, width, height).map((line) => paint('bad', line)) : ['Loading…']
  const hints = ['Esc back', '/ search', page.kind === 'tree' && 'u unfold', 'j k scroll']
  return (
    <>
      <Bar left={paint('strong', oneLine(page.title))} right={position.filter(Boolean).join(' · ')} />
      <Lines lines={banners.map((line) => paint('bad', line))} />
      <Lines
        fills={shown ? 'flex-start' : 'center'}
        lines={shown ? body : instead}
        marked={search.at - top}
      />
      {props.prompt ||
        (isSearching && <Prompt {...props} label="/" onEdit={find} onDone={onSearched} />) ||
        (asked && (
          <Question key={question.id} {...asked} fits={asked.fits && props.isVisible} onAnswer={onAnswer} />
        )) ||
        (message && <Bar left={paint(message.tone, oneLine(message.text))} />) || (
          <Hints {...props} hints={hints} />
        )}
    </>
  )
}
