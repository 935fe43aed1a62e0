import {createHash} from 'node:crypto'

/** Choices that depend on the seed alone. */
export class Dice {
  private state: number

  constructor(seed: string | number) {
    this.state = createHash('sha256').update(`${seed}`).digest().readUInt32LE() || 1
  }

  /** From `least` to `most`, both included. */
  between(least: number, most: number): number {
    // Marsaglia's xorshift.
    this.state ^= this.state << 13
    this.state ^= this.state >>> 17
    this.state ^= this.state << 5
    return least + Math.floor(((this.state >>> 0) / 2 ** 32) * (most - least + 1))
  }

  oneIn(times: number): boolean {
    return this.between(1, times) === 1
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)]!
  }
}
