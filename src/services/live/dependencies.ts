/** Which results rest on which topics. Most topics have one reader, and a fleet has very many, so no set is made for one. */
export class Dependencies<Result extends object> {
  private readonly readers = new Map<string, Result | Set<Result>>()
  private readonly topics = new Map<Result, readonly string[]>()

  readersOf(topic: string): readonly Result[] {
    const readers = this.readers.get(topic)
    return readers instanceof Set ? [...readers] : readers ? [readers] : []
  }

  /** Replaces all that a result rested on. */
  set(result: Result, topics: ReadonlySet<string>): void {
    const before = this.topics.get(result) ?? []
    if (before.length === topics.size && before.every((topic) => topics.has(topic))) return
    for (const topic of before) {
      const readers = this.readers.get(topic)
      if (readers === result || (readers instanceof Set && readers.delete(result) && readers.size === 0))
        this.readers.delete(topic)
    }
    for (const topic of topics) {
      const readers = this.readers.get(topic)
      if (readers instanceof Set) readers.add(result)
      else this.readers.set(topic, readers ? new Set([readers, result]) : result)
    }
    if (topics.size > 0) this.topics.set(result, [...topics])
    else this.topics.delete(result)
  }
}
