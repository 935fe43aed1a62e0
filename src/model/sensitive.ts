import {inspect} from 'node:util'

const MASK = '***'

/** Bytes that no printer, logger or serialiser can show. */
export class Sensitive {
  // Text, because small Buffers would each pin a whole pool slab for as long as a store holds them.
  readonly #base64: string

  private constructor(base64: string) {
    this.#base64 = base64
  }

  static of(content: string | Buffer): Sensitive {
    return new Sensitive((typeof content === 'string' ? Buffer.from(content) : content).toString('base64'))
  }

  static fromBase64(base64: string): Sensitive {
    return new Sensitive(base64)
  }

  revealBase64(): string {
    return this.#base64
  }

  revealBytes(): Buffer {
    return Buffer.from(this.#base64, 'base64')
  }

  revealText(): string {
    return this.revealBytes().toString()
  }

  equals(other: Sensitive | undefined): boolean {
    return other !== undefined && this.#base64 === other.#base64
  }

  toString(): string {
    return MASK
  }

  toJSON(): string {
    return MASK
  }

  [inspect.custom](): string {
    return MASK
  }
}
