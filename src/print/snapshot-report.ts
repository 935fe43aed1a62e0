import type {Subject} from '../diagnose/describe.js'
import type {Description} from '../diagnose/description.js'
import type {Snapshot} from '../fleet/snapshot/contents.js'
import {clusterText} from '../model/cluster-ref.js'
import {timestamp} from '../model/object.js'
import {counted} from '../model/text.js'
import {printDescription} from './describe-report.js'
import {Output} from './output.js'
import {oneLine} from './terminal-text.js'

/** What `describe -o wide` prints into a pipe, with its notices. */
export function reportOf({streams}: Output, description: Description, subject: Subject): string {
  const pieces = [`As of ${timestamp(new Date(description.time.getTime()))}\n\n`]
  const stream = {writable: true, write: (text: string) => pieces.push(text) > 0} as NodeJS.WriteStream
  printDescription(new Output({...streams, stdout: stream, stderr: stream}), description, subject, 'wide')
  return pieces.join('')
}

/** All of it goes to stderr, since stdout may be the archive. */
export function printSaved(
  output: Output,
  {index: {clusters}, files}: Snapshot,
  path: string | undefined,
): void {
  for (const {ref, unread} of clusters) {
    const failures = Object.values(unread).filter(({why}) => why !== 'not-served')
    if (failures[0])
      output.notice(
        oneLine(`${counted(failures.length, 'read')} of ${clusterText(ref)} failed. ${failures[0].message}`),
        'warn',
      )
  }
  const held = clusters.filter(({objects}) => objects > 0)
  const count = held.reduce((sum, {objects}) => sum + objects, 0)
  const logs = [...files.keys()].filter((name) => name.endsWith('.log')).length
  const what = `${counted(count, 'object')}${logs > 0 ? ` and ${counted(logs, 'log')}` : ''} from ${counted(held.length, 'API server')}`
  output.notice(`Saved ${what}${path === undefined ? '' : ` to ${oneLine(path)}`}, with secrets masked.`)
  if (path !== undefined)
    output.notice('Read it with `kubectl capk why --from FILE`, or unpack it with tar.', 'dim')
}
