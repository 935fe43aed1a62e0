import {BadInput, sentence} from '../../model/failure.js'
import {counted} from '../../model/text.js'

/** Cluster API's core provider is 1.2 MB. */
export const MOST_BYTES = 64 * 2 ** 20
const TOO_LARGE = `expands to more than ${MOST_BYTES / 2 ** 20} MiB, which is the limit`
const MOST_FAULTS_SHOWN = 100
/** So many end the reading: this is some other kind of file. */
const MOST_FAULTS = 1000

/** Manifests as text, under the name that faults give them. */
export interface SourceText {
  readonly name: string
  readonly text: string
}

export interface Origin {
  readonly source: string
  readonly line?: number
}

export function originText({source, line}: Origin): string {
  return line === undefined ? source : `${source}:${line}`
}

/** Collects what is wrong with the input, so that one run tells all of it. No fault quotes a value. */
export class Faults {
  private readonly lines = new Set<string>()
  private added = 0

  add(origin: Origin, cause: string): void {
    this.lines.add(`${originText(origin)}: ${sentence(cause)}`)
    if (++this.added === MOST_FAULTS) this.throwIfAny()
  }

  throwIfAny(): void {
    const [first, ...others] = this.lines
    if (first === undefined) return
    if (others.length === 0) throw new BadInput(first, 'Nothing was written.')
    const shown = [...this.lines].slice(0, MOST_FAULTS_SHOWN)
    const more = this.lines.size - shown.length
    const heading = `The input has ${this.added >= MOST_FAULTS ? 'at least ' : ''}${counted(this.lines.size, 'fault')}:`
    throw new BadInput(
      [heading, ...shown, ...(more > 0 ? [`and ${more} more.`] : [])].join('\n  '),
      'Nothing was written.',
    )
  }
}

/** What is left of the size limit, which all sources share. */
export class Allowance {
  left = MOST_BYTES

  spend(bytes: number, origin: Origin): void {
    this.left -= bytes
    if (this.left < 0) throw tooLarge(origin)
  }
}

/** Ends the reading at once, since all that follows would be over the limit too. */
export function tooLarge(origin: Origin): BadInput {
  return new BadInput(`${originText(origin)}: the input ${TOO_LARGE}.`, 'Nothing was written.')
}
