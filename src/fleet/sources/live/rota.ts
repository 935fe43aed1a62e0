/** Shares a fixed number of reads in each round among any number of logs: first those never read, then the oldest. */
export class Rota {
  /** In the order of their last reads. False, once one is due and until somebody asks for it again. */
  private readonly admitted = new Map<string, boolean>()
  private waiting = new Set<string>()
  private left: number

  constructor(private readonly most: number) {
    this.left = most
  }

  /** How many have been turned away in this round. */
  get refused(): number {
    return this.waiting.size
  }

  admits(id: string): boolean {
    if (!this.admitted.has(id)) {
      if (this.left === 0) {
        this.waiting.add(id)
        return false
      }
      this.left--
    }
    this.admitted.set(id, true)
    return true
  }

  /** `waiting` may ask again, `due` are to be read again, and nobody has asked for `unwanted` since they were due. */
  nextRound(): {waiting: string[]; due: string[]; unwanted: string[]} {
    const waiting = [...this.waiting]
    const unwanted = [...this.admitted].flatMap(([id, isWanted]) => (isWanted ? [] : id))
    for (const id of unwanted) this.admitted.delete(id)
    // Half of a round stays free for logs that become wanted during it.
    const due = [...this.admitted.keys()].slice(0, Math.max(0, this.most / 2 - waiting.length))
    for (const id of due) {
      this.admitted.delete(id)
      this.admitted.set(id, false)
    }
    this.waiting = new Set()
    this.left = this.most - due.length
    return {waiting, due, unwanted}
  }
}
