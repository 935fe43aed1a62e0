import {isChange, type Observation, objectText} from './entries.js'

/** One named object, or every object of a kind. */
export interface Awaited {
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
      ready.size + unready.size > 0 ? [...unready] : [name ? `${resource}/${name}` : resource],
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
