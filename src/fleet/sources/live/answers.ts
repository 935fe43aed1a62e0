interface Answer {
  value?: unknown
  state: 'loading' | 'known' | 'expired'
}

/** Lets code that cannot wait use questions that take time: it gets the last answer, and is told of the next. */
export class Answers {
  private readonly answers = new Map<string, Answer>()
  /** How many are being asked. */
  loading = 0

  constructor(
    private readonly onAnswer: (id: string) => void,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** Nothing, until the first answer. One ID always stands for one type. */
  get<T>(id: string, ask: () => Promise<T>): T | undefined {
    const known = this.answers.get(id)
    if (known && known.state !== 'expired') return known.value as T | undefined
    const answer: Answer = {value: known?.value, state: 'loading'}
    this.answers.set(id, answer)
    this.loading++
    ask()
      .finally(() => this.loading--)
      .then((value) => {
        Object.assign(answer, {value, state: 'known'})
        this.onAnswer(id)
      }, this.onError)
    return answer.value as T | undefined
  }

  /** The last answer, without asking. */
  peek(id: string): unknown {
    return this.answers.get(id)?.value
  }

  has(id: string): boolean {
    return this.answers.has(id)
  }

  /** Whether what `get` gives is about to be replaced. */
  isAsking(id: string): boolean {
    return this.answers.get(id)?.state === 'loading'
  }

  /** Whoever still needs one of these answers asks anew. */
  expire(isOld: (value: unknown, id: string) => boolean): string[] {
    const expired = [...this.answers].filter(
      ([id, {state, value}]) => state !== 'loading' && isOld(value, id),
    )
    for (const [, answer] of expired) answer.state = 'expired'
    return expired.map(([id]) => id)
  }

  /** Lets go of those that nobody has needed since they expired. */
  dropExpired(): void {
    for (const [id, {state}] of this.answers) if (state === 'expired') this.answers.delete(id)
  }
}
