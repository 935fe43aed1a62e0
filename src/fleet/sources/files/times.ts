import {BadInput} from '../../../model/failure.js'
import {fieldAt, recordsIn} from '../../../model/fields.js'
import {isRecord} from '../../../model/object.js'
import type {Dumped} from './documents.js'

const RFC_3339 = /^(\d{4}-\d\d-\d\d)[T ](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)$/i
/** RFC 3339, or a time as Go prints it: `2026-01-02 15:04:05.5 +0100 CET`. */
const STATED = /(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)? ?(Z|[+-]\d\d:?\d\d)/g

export function parseAt(text: string): Date {
  const [, day] = RFC_3339.exec(text.trim()) ?? []
  const time = new Date(text.trim().toUpperCase().replace(' ', 'T'))
  // JavaScript takes 30 February for a day in March.
  if (day && !Number.isNaN(time.getTime()) && new Date(day).toISOString().startsWith(day)) return time
  throw new BadInput(
    `--at "${text}" is not a time in RFC 3339.`,
    'Write it with its zone, like 2026-03-01T14:30:00Z or 2026-03-01T15:30:00+01:00.',
  )
}

/** The times in a file in which a tool notes when it began and ended. */
export function statedTimes(text: string): number[] {
  const times = Array.from(text.matchAll(STATED), ([, day, time, zone]) =>
    Date.parse(`${day}T${time}${zone}`),
  )
  return times.filter(Number.isFinite)
}

/** The latest thing that an object shows to have happened, or 0. Deadlines and expiry dates do not count. */
export function newestTimeOf(object: Dumped): number {
  let newest = 0
  const see = (time: unknown, lessMs = 0): void => {
    if (typeof time === 'string') newest = Math.max(newest, Date.parse(time) - lessMs || 0)
  }
  const {metadata, kind} = object
  see(metadata.creationTimestamp)
  // A deletion's timestamp is the end of its grace period.
  const grace = fieldAt(metadata, 'deletionGracePeriodSeconds')
  if (typeof grace === 'number') see(metadata.deletionTimestamp, grace * 1000)
  for (const {time} of recordsIn(metadata.managedFields)) see(time)
  if (kind === 'Lease') see(fieldAt(object, 'spec', 'renewTime'))
  if (kind === 'Event') {
    for (const field of ['lastTimestamp', 'deprecatedLastTimestamp', 'eventTime']) see(object[field])
    see(fieldAt(object, 'series', 'lastObservedTime'))
  }
  if (isRecord(object.status))
    for (const condition of recordsIn(object.status.conditions))
      for (const field of ['lastTransitionTime', 'lastHeartbeatTime', 'lastProbeTime', 'lastUpdateTime'])
        see(condition[field])
  return newest
}
