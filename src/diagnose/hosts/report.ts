// What `check host/NAME` adds to a check's report. The names of its fields are a promise too.
import type {CheckFinding, CheckReport} from '../check-report.js'
import type {Outcome} from './fate.js'

export interface VmOutcome extends Outcome {
  /** The disks whose content it leaves behind. */
  readonly lostDisks: readonly string[]
}

export interface VmReport {
  readonly namespace?: string
  readonly name: string
  readonly host: string
  /** Its Cluster, as `namespace/name`. Left out for a VM that runs no Machine that was read. */
  readonly cluster?: string
  readonly machine?: string
  /** Its control plane, deployment or pool, as `Kind/name`. */
  readonly pool?: string
  readonly isControlPlane: boolean
  readonly isMigratable: boolean
  readonly evictionStrategy?: string
  readonly runStrategy?: string
  readonly drain: VmOutcome
  readonly loss: VmOutcome
}

export interface HostReport extends CheckReport {
  readonly hosts: readonly {readonly name: string; readonly state: string; readonly infra?: string}[]
  readonly vms: readonly VmReport[]
  /** What losing the hosts without warning would cost. It has no say in the exit code. */
  readonly suddenLoss: readonly CheckFinding[]
}
