import {setFlagsFromString} from 'node:v8'

/** Once a flag has changed, V8 refuses stored bytecode, that of Node's own modules too. */
const LOADING_MS = 1000

/** For commands that stay and make much garbage. Left alone, V8 lets a heap grow to four times what is live. */
export function keepHeapTight(afterMs = LOADING_MS): void {
  setTimeout(() => setFlagsFromString('--heap-growing-percent=40'), afterMs).unref()
}
