interface PromptOptions {
  readonly label: string
  readonly text?: string
  onEdit?(text: string): void
  onDone(text: string): void
  onCancel?(): void
}

const MOST_CHARACTERS = 253

/** One line of typing at the foot of the screen. */
export class Prompt {
  text: string
  /** What Tab completes to. */
  choices: readonly string[] = []

  constructor(readonly options: PromptOptions) {
    this.text = options.text ?? ''
  }

  get matches(): string[] {
    return this.choices.filter((choice) => choice.startsWith(this.text))
  }

  /** Says whether the prompt stays open. */
  press(key: string): boolean {
    const {options} = this
    if (key === 'enter') options.onDone(this.text.trim())
    else if (key === 'escape') options.onCancel?.()
    else {
      this.text = this.edited(key)
      options.onEdit?.(this.text)
      return true
    }
    return false
  }

  private edited(key: string): string {
    const {text} = this
    if (key === 'backspace') return [...text].slice(0, -1).join('')
    if (key === 'ctrl+u') return ''
    if (key === 'ctrl+w') return text.replace(/\S*\s*$/, '')
    if (key === 'tab') return this.matches[0] ?? text
    return [...key].length === 1 && text.length < MOST_CHARACTERS ? text + key : text
  }
}
