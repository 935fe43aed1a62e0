import {BadInput, sentence} from '../../model/failure.js'
import {counted} from '../../model/text.js'

/** Cluster API's core provider is 1.2 MB. */
export const MOST_BYTES = 64 * 2 ** 20
export const MOST_LEVELS = 200
const TOO_LARGE = `expands to more than ${MOST_BYTES / 2 ** 20} MiB, which is the limit`
export const TOO_DEEP = `nests more than ${MOST_LEVELS} levels deep, which is the limit`
const MOST_FAULTS_SHOWN = 100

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

export function lineBreaksIn(text: string): number {
  let count = 0
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++
  return count
}

/** Collects what is wrong with the input, so that one run tells all of it. No fault quotes a value. */
export class Faults {
  private readonly lines = new Set<string>()

  add(origin: Origin, cause: string): void {
    this.lines.add(`${originText(origin)}: ${sentence(cause)}`)
  }

  throwIfAny(): void {
    const [first, ...others] = this.lines
    if (first === undefined) return
    if (others.length === 0) throw new BadInput(first, 'Nothing was written.')
    const shown = [...this.lines].slice(0, MOST_FAULTS_SHOWN)
    const more = this.lines.size - shown.length
    const heading = `The input has ${counted(this.lines.size, 'fault')}:`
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
