import {execFileSync} from 'node:child_process'

/** Every process whose command line holds the text, such as a folder that only one test knows. */
export function processesMentioning(text: string) {
  return execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], {encoding: 'utf8'})
    .split('\n')
    .filter((line) => line.includes(text))
    .map((line) => ({pid: Number.parseInt(line, 10), command: line}))
}
