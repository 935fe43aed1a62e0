import {setFlagsFromString} from 'node:v8'

/** For commands that stay and make much garbage. Left alone, V8 lets a heap grow to four times what is live. */
export function keepHeapTight(): void {
  setFlagsFromString('--heap-growing-percent=40')
}
