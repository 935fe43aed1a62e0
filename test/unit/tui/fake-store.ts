import {BadInput} from '../../../src/model/failure.js'
import type {Snapshot, TopStore} from '../../../src/tui/store.js'

export const machine = (name: string, rest = {}): any => ({
  ...{id: name, kind: 'Machine', namespace: 'a', name, cluster: 'blue', health: 'ok'},
  ...rest,
})

export class FakeStore implements TopStore {
  source = 'fake'
  scope: string | undefined = 'a'
  homeNamespace = 'a'
  attended: readonly any[] = []
  snapshots = 0
  private listeners = new Set<() => void>()

  constructor(
    public rows: Record<string, any[]>,
    public rest: Partial<Snapshot> = {},
  ) {}

  change(change: Partial<Pick<FakeStore, 'rows' | 'rest'>>) {
    Object.assign(this, change)
    for (const listener of this.listeners) listener()
  }

  subscribe(onChange: () => void) {
    this.listeners.add(onChange)
    return () => this.listeners.delete(onChange)
  }

  snapshot(view: string): Snapshot {
    this.snapshots++
    return {
      rows: this.rows[view] ?? [],
      state: 'ready',
      banners: [],
      stalenessOf: () => undefined,
      ...this.rest,
    }
  }

  now = () => new Date('2025-01-03T00:00:00Z')
  namespaces = async () => ['a', 'staging']

  attend(_: string, rows: readonly any[]) {
    this.attended = rows
  }

  moveTo(namespace: string | undefined) {
    if (namespace === '..') throw new BadInput('".." is no namespace.')
    this.scope = namespace
  }
}
