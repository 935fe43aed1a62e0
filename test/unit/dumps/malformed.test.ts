import fc from 'fast-check'
import {expect, it} from 'vitest'
import {describe as diagnose} from '../../../src/diagnose/describe.js'
import {sourceOf} from '../../../src/fleet/sources/files/index.js'
import {CAPTURES, capturesMissing, objectsOf} from '../../support/capture-files.js'

const ODD = [undefined, null, 7, true, '', 'text', [], [null], ['text'], [{}], {}, {name: 7}]

function placesIn(value: any, path: string): {holder: any; key: string; path: string}[] {
  if (typeof value !== 'object' || value === null) return []
  return Object.keys(value).flatMap((key) => {
    const inner = `${path}.${Array.isArray(value) ? '' : key}`
    return [{holder: value, key, path: inner}, ...placesIn(value[key], inner)]
  })
}

it.skipIf(capturesMissing)('no value in any field of a dump crashes a diagnosis', () => {
  const fleets = CAPTURES.map((capture) => {
    const roles = (['management', 'infra', 'workload'] as const).map(
      (role) => [role, objectsOf(capture, role)] as const,
    )
    const places = roles.flatMap(([, objects]) => objects.flatMap((object) => placesIn(object, object.kind)))
    const now = new Date(Date.parse((capture.case ?? capture.about)!.recordedAt) + 3_600_000)
    return {objects: Object.fromEntries(roles), places, now}
  })
  const crashes = new Set<string>()
  const draws = fc.tuple(fc.nat(fleets.length - 1), fc.noBias(fc.nat()), fc.constantFrom(...ODD))
  for (const [fleet, place, odd] of fc.sample(draws, {seed: 16, numRuns: 300})) {
    const {objects, places, now} = fleets[fleet]
    const {holder, key, path} = places[place % places.length]
    const before = holder[key]
    holder[key] = odd
    try {
      diagnose(sourceOf(objects, {now}), {})
    } catch (error) {
      crashes.add(`${path} = ${JSON.stringify(odd)}: ${error}`)
    }
    holder[key] = before
  }
  expect([...crashes]).toEqual([])
})
