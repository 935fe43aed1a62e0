import type {Output} from './output.js'

const phaseOf = (text: string): string => text.replace(/:.*/s, '')

/** A spinner on a terminal. Elsewhere only a long wait is told, each time that it moves. */
export function showProgress(output: Output): (text: string, isLongWait?: boolean) => void {
  let [latest, told] = ['', '']
  return (text, isLongWait) => {
    // Starting the spinner for every object would leave it no time to draw.
    if (phaseOf(text) !== phaseOf(latest)) output.progress(() => latest)
    latest = text
    if (!isLongWait || output.streams.stderr.isTTY || text === told) return
    told = text
    output.notice(text)
  }
}
