import {explain} from '../model/failure.js'
import type {Paint} from '../print/style.js'
import {fold, safeLines, unpainted} from '../print/terminal-text.js'
import type {Line} from './grid.js'

interface Question {
  readonly text: string
  isShown?: boolean
  answer(isYes: boolean): void
}

/** Lines that are safe for a terminal. They may be of any length. */
type Content = (width: number) => readonly string[]

/** Text that covers the table: a tree, YAML, a trace, a plan or the help. Its work ends when it is closed. */
export class Page {
  question?: Question
  /** Set while what it shows could not be renewed. */
  failure?: {readonly message: string; readonly lastGoodAt?: Date}
  /** Keeps the end in view as more arrives. */
  follows = false
  /** Shows the healthy objects of a tree too. */
  isUnfolded = false
  private readonly closing = new AbortController()
  private content?: Content
  private shownAt?: Date
  private folded?: {readonly width: number; readonly lines: readonly string[]}
  private top = 0
  private height = 1
  private search = ''
  private match = -1

  constructor(
    readonly title: string,
    private readonly onChange: () => void,
    readonly kind?: 'tree' | 'stream',
  ) {
    this.follows = kind === 'stream'
  }

  get signal(): AbortSignal {
    return this.closing.signal
  }

  get isLoading(): boolean {
    return !this.content && !this.failure
  }

  /** `13-34 of 80`, where not all of it fits. */
  get position(): string {
    const count = this.lines.length
    return count > this.height ? `${this.top + 1}-${Math.min(count, this.top + this.height)} of ${count}` : ''
  }

  private get lines(): readonly string[] {
    return this.folded?.lines ?? []
  }

  show(content: Content): void {
    this.content = content
    this.shownAt = new Date()
    this.failure = undefined
    this.invalidate()
  }

  invalidate(): void {
    this.folded &&= {...this.folded, width: 0}
    this.onChange()
  }

  fail(error: unknown): void {
    this.failure = {message: explain(error), lastGoodAt: this.shownAt}
    this.invalidate()
  }

  /** A closed page has been answered no. */
  ask(text: string): Promise<boolean> {
    return new Promise((resolve) => {
      if (this.signal.aborted) return resolve(false)
      const answer = (isYes: boolean): void => {
        this.question = undefined
        resolve(isYes)
      }
      this.question = {text, answer}
      this.onChange()
    })
  }

  close(): void {
    this.closing.abort()
    this.question?.answer(false)
  }

  move(by: number): void {
    const last = Math.max(0, this.lines.length - this.height)
    this.top = Math.max(0, Math.min(last, this.top + by))
    this.follows = this.kind === 'stream' && this.top === last
  }

  setSearch(text: string): boolean {
    this.search = text
    this.match = -1
    return this.findNext(1)
  }

  /** Goes to the next line with the search text, around the end. Says whether there is one. */
  findNext(step: 1 | -1): boolean {
    const {lines} = this
    const wanted = this.search.toLowerCase()
    for (let tried = 1; wanted && tried <= lines.length; tried++) {
      const at = (this.match + step * tried + 2 * lines.length) % lines.length
      if (
        !unpainted(lines[at] ?? '')
          .toLowerCase()
          .includes(wanted)
      )
        continue
      this.match = at
      if (at < this.top || at >= this.top + this.height)
        this.move(at - this.top - Math.floor(this.height / 2))
      return true
    }
    this.match = -1
    return false
  }

  window(width: number, height: number, paint: Paint): Line[] {
    if (this.folded?.width !== width) {
      const error = safeLines(this.failure?.message ?? '').split('\n')
      const lines = this.content?.(width) ?? (this.failure ? error.map((line) => paint('bad', line)) : [])
      this.folded = {width, lines: lines.flatMap((line) => fold(line, width))}
    }
    this.height = height
    const last = Math.max(0, this.lines.length - height)
    this.top = this.follows ? last : Math.min(this.top, last)
    return this.lines.slice(this.top, this.top + height).map((text, at) => {
      const isMatch = this.search !== '' && this.top + at === this.match
      return isMatch ? {text: unpainted(text), isSelected: true} : {text}
    })
  }
}
