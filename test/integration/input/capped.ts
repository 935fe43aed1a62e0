import {readFileSync} from 'node:fs'
import {expect} from 'vitest'
import {Running, type RunOptions} from '../../support/index.js'

const HEAP_MIB = 512
/** Buffers are outside the heap, so the whole process is watched too, where the system tells. */
const RESIDENT_MIB = 1024
/** Processor time, which a busy machine does not stretch. */
const SECONDS = 30

function residentMib(pid: number) {
  try {
    return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) / 1024
  } catch {
    return 0
  }
}

/** Starts a program that is killed if it takes too much memory or time. */
export function startCapped(command: string[], options: RunOptions = {}) {
  const env = {...options.env, NODE_OPTIONS: `--max-old-space-size=${HEAP_MIB}`}
  const limits = `ulimit -c 0 && ulimit -t ${SECONDS} && exec "$@"`
  const running = new Running('sh', ['-c', limits, 'sh', ...command], {...options, env})
  let peakMib = 0
  const watch = setInterval(() => {
    peakMib = Math.max(peakMib, residentMib(running.pid))
    if (peakMib > RESIDENT_MIB) running.signal('SIGKILL')
  }, 20)
  const survived = running.ended
    .finally(() => clearInterval(watch))
    .then((result) => {
      expect(result.signal, `it took ${Math.round(peakMib)} MiB\n${result.stderr.slice(-2000)}`).toBeNull()
      expect(result.stderr).not.toContain('This is a bug')
      return result
    })
  return {running, survived}
}

export const capped = (args: string[], options?: RunOptions) =>
  startCapped(['kubectl', 'capk', ...args], options).survived
