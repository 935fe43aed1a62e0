import {clusterNameOf, type Machine} from '../../model/cluster-api.js'
import {sameJson} from '../../model/merge-patch.js'
import {type KubeObject, keyText} from '../../model/object.js'
import {type JoinContext, type JoinedMachine, joinMachine} from './machine-rows.js'
import type {Staleness} from './rows.js'
import {clusterIdOf, type MachineRow} from './rows.js'

/** A key press must not wait behind thousands of joins. */
const SLICE_MS = 15

interface Entry {
  machine: Machine
  joined?: JoinedMachine
}

function clusterIdOfObject(object: KubeObject): string {
  return clusterIdOf({namespace: object.metadata.namespace, cluster: clusterNameOf(object) ?? ''})
}

/** Every object that a row is joined from bears one of these names. */
function namesOf({spec, status}: Machine): string[] {
  return [...new Set([spec.infrastructureRef?.name, status?.nodeRef?.name])].filter(
    (name) => name !== undefined,
  )
}

/** A row for each machine, made again only when one of the objects behind it has changed. */
export class MachineTable {
  /** Goes up whenever a row changes. */
  version = 0
  private readonly entries = new Map<string, Entry>()
  private readonly byCluster = new Map<string, Set<Entry>>()
  private readonly byName = new Map<string, Entry[]>()
  /** Single changes go ahead of the work that a whole list brings. */
  private readonly urgent = new Set<Entry>()
  private readonly due = new Set<Entry>()

  get isBehind(): boolean {
    return this.urgent.size + this.due.size > 0
  }

  all(): Iterable<Entry> {
    return this.entries.values()
  }

  joinedIn(clusterId: string): JoinedMachine[] {
    return [...(this.byCluster.get(clusterId) ?? [])].flatMap(({joined}) => joined ?? [])
  }

  stalenessOf(id: string): Staleness | undefined {
    return this.entries.get(id)?.joined?.feeds.find(({staleness}) => staleness)?.staleness
  }

  set(machine: Machine, isUrgent: boolean): void {
    const id = keyText(machine.metadata)
    const known = this.entries.get(id)
    if (known) this.unfile(known)
    const entry = Object.assign(known ?? {}, {machine})
    this.entries.set(id, entry)
    const clusterId = clusterIdOfObject(machine)
    this.byCluster.set(clusterId, (this.byCluster.get(clusterId) ?? new Set<Entry>()).add(entry))
    for (const name of namesOf(machine)) this.byName.set(name, [entry].concat(this.byName.get(name) ?? []))
    ;(isUrgent ? this.urgent : this.due).add(entry)
  }

  delete(machine: KubeObject): void {
    const entry = this.entries.get(keyText(machine.metadata))
    if (!entry) return
    this.unfile(entry)
    this.entries.delete(keyText(machine.metadata))
    this.urgent.delete(entry)
    this.due.delete(entry)
    this.version++
  }

  /** Takes the whole list in place of the pages that came before it. */
  replace(machines: readonly Machine[]): void {
    const listed = new Set(machines)
    for (const machine of machines)
      if (this.entries.get(keyText(machine.metadata))?.machine !== machine) this.set(machine, false)
    for (const entry of this.entries.values()) {
      if (listed.has(entry.machine)) this.due.add(entry)
      else this.delete(entry.machine)
    }
  }

  touchNamed(name: string): void {
    for (const entry of this.byName.get(name) ?? []) this.urgent.add(entry)
  }

  touchCluster(clusterId: string): void {
    for (const entry of this.byCluster.get(clusterId) ?? []) this.due.add(entry)
  }

  touchTroubled(): void {
    for (const entry of this.entries.values()) if (entry.joined?.row.waitsFor) this.due.add(entry)
  }

  /** Works off what has changed, for a short while. */
  catchUp(context: JoinContext, onRow: (row: MachineRow) => void): void {
    const now = new Date()
    const deadline = performance.now() + SLICE_MS
    for (const queue of [this.urgent, this.due]) {
      for (const entry of queue) {
        if (performance.now() > deadline) return
        queue.delete(entry)
        const before = entry.joined?.row
        const joined = joinMachine(entry.machine, context, now)
        const isSame = before !== undefined && isSameRow(before, joined.row)
        entry.joined = isSame ? {...joined, row: before} : joined
        // Even so its labels may have changed, and with them whether a selector takes it.
        if (!isSame || queue === this.urgent) this.version++
        if (!isSame) onRow(joined.row)
      }
    }
  }

  private unfile(entry: Entry): void {
    const clusterId = clusterIdOfObject(entry.machine)
    const siblings = this.byCluster.get(clusterId)
    if (siblings?.delete(entry) && siblings.size === 0) this.byCluster.delete(clusterId)
    for (const name of namesOf(entry.machine)) {
      const others = this.byName.get(name)?.filter((other) => other !== entry) ?? []
      if (others.length > 0) this.byName.set(name, others)
      else this.byName.delete(name)
    }
  }
}

function isSameRow(a: MachineRow, b: MachineRow): boolean {
  const fields = Object.keys(a) as (keyof MachineRow)[]
  return fields.every((field) => a[field] === b[field] || sameJson(a[field], b[field]))
}
