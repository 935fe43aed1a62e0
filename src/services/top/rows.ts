import {type Severity, WORST_FIRST} from '../../diagnose/description.js'
import type {Usage} from '../../fleet/sources/live/usage.js'
import type {Staleness, WatchState} from '../../fleet/sources/live/watch-log.js'
import {keyText} from '../../model/object.js'
import type {ProbeResult} from '../../probe/result.js'

export type {Staleness, Usage}

export const VIEWS = ['clusters', 'machines', 'pools', 'watches', 'hosts'] as const
export type ViewName = (typeof VIEWS)[number]

const SHORT_NAMES: Readonly<Record<string, ViewName>> = {md: 'pools', mp: 'pools', machinepools: 'pools'}

/** By its name in any case, or by the start of it: `machine`, `ma`. */
export function viewNamed(word: string): ViewName | undefined {
  const start = word.toLowerCase()
  const short = Object.hasOwn(SHORT_NAMES, start) ? SHORT_NAMES[start] : undefined
  return short ?? VIEWS.find((view) => start !== '' && view.startsWith(start))
}

export type Health = Severity | 'ok'
export const HEALTHS: readonly Health[] = [...WORST_FIRST, 'ok']

/** A row never changes: a new one takes its place, so what is derived from it can be kept by identity. */
export interface Row {
  /** The same for as long as the object has its name. */
  readonly id: string
  readonly namespace?: string
  readonly name: string
  readonly health: Health
  readonly waitsFor?: {
    readonly reason: string
    readonly message: string
    readonly since?: string
    /** The command to run. */
    readonly next?: string
  }
}

export interface ObjectRow extends Row {
  readonly kind: string
  /** The Cluster that it is part of. */
  readonly cluster: string
  readonly phase?: string
  readonly version?: string
  readonly createdAt?: string
}

export interface MachineRow extends ObjectRow {
  /** The control plane, deployment or pool that it is part of, as `Kind/name`. */
  readonly pool?: string
  /** KubeVirt's word for the VM's state, or `unknown`. Left out where there is no VM. */
  readonly vm?: string
  readonly address?: string
  readonly host?: string
  /** As `kubectl get nodes` gives a status, or `unknown`. Left out where there is no Node. */
  readonly node?: string
  readonly usage?: Usage
  /** The Secret of its infra cluster, as `namespace/name`. Left out where that is the management cluster. */
  readonly infra?: string
}

interface Count {
  readonly ready: number
  readonly total: number
}

export interface ClusterRow extends ObjectRow {
  readonly machines?: Count
  /** The Secret of its infra cluster, as `namespace/name`. Left out where that is the management cluster. */
  readonly infra?: string
  readonly probe?: ProbeResult
  readonly probedAt?: string
  /** Of the latest probes, oldest first. Null where there was no answer. */
  readonly latenciesMs: readonly (number | null)[]
}

export interface PoolRow extends ObjectRow {
  readonly desired?: number
  readonly current: number
  readonly ready: number
  readonly upToDate?: number
  /** What its machines run, oldest first. `version` is what they should. */
  readonly runningVersions?: readonly string[]
}

export interface HostRow extends Row {
  /** A Secret of its infra cluster, as `namespace/name`. Left out where that is the management cluster. */
  readonly infra?: string
  /** As `kubectl get nodes` gives a status, or `NoNode`, or `unknown`. */
  readonly state: string
  readonly vms: number
  /** How many of those run no Machine that was read. */
  readonly otherVms: number
  /** Clusters, as `namespace/name`. */
  readonly tenants: readonly string[]
  readonly controlPlanes: number
  readonly unmigratable: number
  /** The Clusters whose etcd would lose its quorum with this host. */
  readonly quorums: readonly string[]
  readonly createdAt?: string
}

export type WatchRow = Row & WatchState

export interface RowOf {
  readonly clusters: ClusterRow
  readonly machines: MachineRow
  readonly pools: PoolRow
  readonly watches: WatchRow
  readonly hosts: HostRow
}

export interface Table<R extends Row = Row> {
  /** The same array for as long as nothing in it changes. */
  readonly rows: readonly R[]
  /** `loading` may come with the first rows. */
  readonly state: 'loading' | 'ready' | 'failed'
  /** Why it failed, or what is missing from it. */
  readonly problem?: string
}

export function worstFirst(a: Row, b: Row): number {
  if (a.health !== b.health) return HEALTHS.indexOf(a.health) - HEALTHS.indexOf(b.health)
  return a.id < b.id ? -1 : 1
}

export function isObjectRow(row: Row): row is ObjectRow {
  return 'kind' in row
}

export function isHostRow(row: Row): row is HostRow {
  return 'quorums' in row
}

/** The ID of the row of the Cluster that a row is part of. */
export function clusterIdOf({namespace, cluster}: Pick<ObjectRow, 'namespace' | 'cluster'>): string {
  return keyText({namespace, name: cluster})
}

/** Whether a machine is part of a cluster or pool, or runs on a host. */
export function isPartOf(machine: MachineRow, group: ObjectRow | HostRow): boolean {
  if (isHostRow(group)) return machine.host === group.name && group.tenants.includes(clusterIdOf(machine))
  if (machine.namespace !== group.namespace || machine.cluster !== group.cluster) return false
  return group.kind === 'Cluster' || machine.pool === `${group.kind}/${group.name}`
}
