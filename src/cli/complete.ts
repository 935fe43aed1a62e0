import {dirname} from 'node:path'
import {type Answer, answerFor} from './completion/answer.js'
import {readCommandLine} from './shared/command-line.js'
import {readManifest} from './shared/manifest.js'

/** Cobra's directives, which tell the shell what to do besides. */
const DIRECTIVE = {files: 0, noSpace: 2, noFiles: 4} as const
/** A name can hold anything, and some shells expand what they are offered. */
const PLAIN_WORD = /^[\p{L}\p{N}_.:@/=+,-]+$/u
const GRACE_MS = 200

function textOf(answer: Answer): string {
  if (answer === 'files') return `:${DIRECTIVE.files}\n`
  const plain = answer.filter(({word}) => PLAIN_WORD.test(word))
  const isUnfinished = plain.length > 0 && plain.every(({word}) => word.endsWith('/'))
  const lines = plain.map(({word, about}) => (about ? `${word}\t${about}\n` : `${word}\n`))
  return `${lines.join('')}:${DIRECTIVE.noFiles | (isUnfinished ? DIRECTIVE.noSpace : 0)}\n`
}

/** Prints the candidates for the last word. It never complains: that would land in the line being typed. */
export async function complete(words: string[]): Promise<void> {
  const manifest = readManifest(dirname(import.meta.dirname))
  const line = readCommandLine(words.slice(0, -1), manifest)
  const answer = await answerFor(line, words.at(-1) ?? '', manifest).catch(() => [])
  process.stdout
    .on('error', () => {})
    .write(textOf(answer), () => {
      // Nothing cancels a name look-up, and even `process.exit` waits for one.
      setTimeout(() => process.kill(process.pid, 'SIGKILL'), GRACE_MS).unref()
    })
}
