import {BadInput} from './failure.js'

const UNIT_MS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1e3,
  m: 6e4,
  h: 36e5,
}
const NUMBER = String.raw`(?:\d+(?:\.\d*)?|\.\d+)`
const TERM = `(${NUMBER})(ns|us|µs|μs|ms|s|m|h)`
/** Node's timers fire at once when given more. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1

/** Milliseconds in a Go duration such as `1m30s`. A bare number is seconds. */
export function parseDuration(text: string): number {
  const withUnit = new RegExp(`^${NUMBER}$`).test(text) ? `${text}s` : text
  if (!new RegExp(`^(?:${TERM})+$`).test(withUnit)) {
    throw new BadInput(`"${text}" is not a duration.`, 'Write it like 90s, 1m30s or 500ms.')
  }
  let ms = 0
  for (const [, amount, unit = ''] of withUnit.matchAll(new RegExp(TERM, 'g'))) {
    ms += Number(amount) * (UNIT_MS[unit] ?? 0)
  }
  if (ms > LONGEST_TIMER_MS) throw new BadInput(`The duration "${text}" is too long.`, 'The longest is 596h.')
  return ms
}

/** A length of time in at most two units: `340ms`, `1.5s`, `2m5s`, `3d4h`. */
export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.max(0, Math.round(ms))}ms`
  if (ms < 9950) return `${Number((ms / 1000).toFixed(1))}s`
  const seconds = Math.round(ms / 1000)
  const pair = (count: number, per: number, large: string, small: string): string =>
    `${Math.floor(count / per)}${large}${count % per ? `${count % per}${small}` : ''}`
  if (seconds < 60) return `${seconds}s`
  if (seconds < 3600) return pair(seconds, 60, 'm', 's')
  if (seconds < 86_400) return pair(Math.floor(seconds / 60), 60, 'h', 'm')
  return pair(Math.floor(seconds / 3600), 24, 'd', 'h')
}
