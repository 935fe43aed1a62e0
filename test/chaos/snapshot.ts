// A tenant's objects, without what differs between any two runs.
import {createHash} from 'node:crypto'
import {type Chronicle, latest} from './history.js'

/** `role Kind name` → field path → value. */
export type Snapshot = Map<string, Map<string, string>>

/** Counters, times and identities that a server or a simulator hands out. */
const INCIDENTAL = new Set([
  ...['managedFields', 'resourceVersion', 'generation', 'observedGeneration', 'uid', 'systemUUID'],
  ...['creationTimestamp', 'lastTransitionTime', 'lastHeartbeatTime', 'phaseTransitionTimestamps', 'mac'],
])

const SUFFIX = '[bcdfghjklmnpqrstvwxz2456789]{5}'
const CHANCE: [RegExp, string][] = [
  [/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, 'UID'],
  [/\d{4}-\d\d-\d\dT[\d:.]+Z/g, 'TIME'],
  [/t\d{6}/g, 'TENANT'],
  [new RegExp(`-cp-${SUFFIX}\\b`, 'g'), '-cp-*'],
  [new RegExp(`-md(-${SUFFIX}\\b)+`, 'g'), '-md-*'],
  [/127\.\d+\.\d+\.\d+/g, 'ADDRESS'],
  [/host-\d/g, 'HOST'],
  [/localhost:\d+/g, 'PROXY'],
  [/applyset-[\w-]+-v1/g, 'SET'],
  [/planted[\da-f]+/g, 'MARKER'],
  [/token: \w{6}\.\w{16}/g, 'token: TOKEN'],
  [/(ecdsa-sha2-nistp384) [\w+/=]+/g, '$1 KEY'],
  [/(PRIVATE KEY-----\n)[^-]+/g, '$1KEY'],
]

const evened = (text: string) => CHANCE.reduce((rest, [pattern, name]) => rest.replace(pattern, name), text)

function flatten(value: any, path: string, fields: Map<string, string>) {
  if (typeof value !== 'object' || value === null) return void fields.set(path, evened(`${value}`))
  for (const [key, part] of Object.entries<any>(value)) {
    const name = path.endsWith('.conditions') ? part.type : evened(key)
    // A count of zero is left out until it has been something else.
    const isNoCount = part === 0 && key.endsWith('Replicas')
    if (!INCIDENTAL.has(key) && !isNoCount) flatten(part, `${path}.${name}`, fields)
  }
}

const flattened = new WeakMap<object, Map<string, string>>()

function fieldsOf(object: any): Map<string, string> {
  let fields = flattened.get(object)
  if (fields) return fields
  fields = new Map()
  flatten(object, '', fields)
  if (object.kind === 'Secret') {
    for (const [key, value] of Object.entries<string>(object.data ?? {}))
      fields.set(
        `.data.${key}`,
        createHash('sha256')
          .update(evened(atob(value)))
          .digest('hex')
          .slice(0, 12),
      )
    fields.delete('.metadata.annotations.kubectl.kubernetes.io/last-applied-configuration')
  }
  flattened.set(object, fields)
  return fields
}

export function snapshotOf(chronicle: Chronicle): Snapshot {
  const snapshot: Snapshot = new Map()
  for (const life of chronicle.all()) {
    const object = latest(life)
    let name = `${life.role} ${object.kind} ${evened(object.metadata.name)}`
    while (snapshot.has(name)) name += ' (another)'
    snapshot.set(name, fieldsOf(object))
  }
  return snapshot
}

export function differences(expected: Snapshot, actual: Snapshot): string[] {
  return [...new Set([...expected.keys(), ...actual.keys()])].flatMap((name) => {
    const [wanted, found] = [expected.get(name), actual.get(name)]
    if (!wanted || !found) return [`${name} ${found ? 'is left over' : 'is missing'}`]
    return [...new Set([...wanted.keys(), ...found.keys()])]
      .filter((path) => wanted.get(path) !== found.get(path))
      .map((path) => `${name} has ${path} = ${found.get(path)}, not ${wanted.get(path)}`)
  })
}
