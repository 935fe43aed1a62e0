import {fieldAt, recordsIn} from '../model/fields.js'
import {type AnyObject, groupOf} from '../model/object.js'
import {readinessOf} from '../model/readiness.js'
import {isChange, type Observation, objectText} from './entries.js'

const READY_CONDITIONS = ['Ready', 'Available', 'Established', 'Complete']
const READY_PHASES: readonly unknown[] = ['Running', 'Succeeded', 'Bound', 'Active']

/** By the first sign that the object gives: a condition, `status.ready`, its replicas, or its phase. */
function saysReady(object: AnyObject): boolean | undefined {
  const status = (field: string): unknown => fieldAt(object, 'status', field)
  const conditions = recordsIn(status('conditions'))
  const [condition] = READY_CONDITIONS.flatMap((name) => conditions.filter(({type}) => type === name))
  if (condition) {
    const isBehind = Number(condition.observedGeneration) < (object.metadata.generation ?? 0)
    return condition.status === 'True' && !isBehind
  }
  if (typeof status('ready') === 'boolean') return status('ready') === true
  const replicas = fieldAt(object, 'spec', 'replicas')
  if (typeof replicas === 'number') return (status('readyReplicas') ?? 0) === replicas
  return status('phase') === undefined ? undefined : READY_PHASES.includes(status('phase'))
}

/**
 * What `apply --wait` asks, and more. That rule passes whatever reports no trouble, which a Machine that
 * no controller has touched does too, and so does a Job that has only begun.
 */
export function isReady(object: AnyObject): boolean {
  const isBuiltIn = /^[^.]*$|\.k8s\.io$/.test(groupOf(object.apiVersion ?? ''))
  const mayBeSilent = isBuiltIn && object.kind !== 'Job' && object.kind !== 'Node'
  return (saysReady(object) ?? mayBeSilent) && readinessOf(object).status === 'Current'
}

/** One named object, or every object of a kind. */
interface Awaited {
  readonly resource: string
  readonly name?: string
}

/** Tells from a trace when the objects that it was asked about are all ready. */
export class Readiness {
  private readonly goals: (Awaited & {isListed: boolean; ready: Set<string>; unready: Set<string>})[]

  constructor(awaited: readonly Awaited[]) {
    this.goals = awaited.map((goal) => ({...goal, isListed: false, ready: new Set(), unready: new Set()}))
  }

  /** Objects that are not ready, and those that are not there at all. */
  get pending(): string[] {
    return this.goals.flatMap(({resource, name, ready, unready}) =>
      ready.size + unready.size > 0
        ? [...unready]
        : [name ? `${resource}/${name} (not found)` : `${resource} (none found)`],
    )
  }

  get isReady(): boolean {
    return this.goals.every(({isListed, ready, unready}) => isListed && ready.size > 0 && unready.size === 0)
  }

  take(entry: Observation): void {
    if (entry.cluster !== 'management') return
    for (const goal of this.goals) {
      if (goal.resource !== entry.resource) continue
      if (entry.type === 'WATCH') {
        // The changes of a gap follow its list, and only all of them together are the truth.
        goal.isListed =
          entry.state === 'watching' ||
          entry.state === 'polling' ||
          (goal.isListed && entry.state !== 'synced')
      } else if (isChange(entry) && (goal.name ?? entry.name) === entry.name) {
        const id = objectText(entry)
        goal.ready.delete(id)
        goal.unready.delete(id)
        if (entry.type !== 'DELETED') (entry.ready ? goal.ready : goal.unready).add(id)
      }
    }
  }
}
