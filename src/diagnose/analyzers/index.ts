import type {Analyzer} from '../analyzer.js'
import {readiness, service} from './capk/kubevirt-cluster.js'
import {guest, provisioning} from './capk/kubevirt-machine.js'
import {apiServer, infrastructure, rollout, topology} from './cluster-api/cluster.js'
import {controlPlanePods} from './cluster-api/control-plane-machine.js'
import {machineDeletion} from './cluster-api/deletion.js'
import {counts, creation, remediation} from './cluster-api/groups.js'
import {owners, references} from './cluster-api/references.js'
import {reports} from './cluster-api/reports.js'
import {guestConsole} from './guest/console.js'
import {validation} from './hypershift/validation.js'
import {eviction, migration} from './kubevirt/evacuation.js'
import {host} from './kubevirt/host.js'
import {launcher} from './kubevirt/launcher.js'
import {runStrategy, start} from './kubevirt/vm.js'
import {claim, dataVolume, unboundClaim} from './kubevirt/volumes.js'
import {machineNode} from './nodes/machine-node.js'
import {sharedAddress} from './nodes/networks.js'
import {poolNodes} from './nodes/pool-nodes.js'

/** Of two findings with one reason about one object, the later analyzer's is kept. */
export const ANALYZERS: readonly Analyzer[] = [
  ...references,
  owners,
  validation,
  topology,
  infrastructure,
  apiServer,
  rollout,
  creation,
  counts,
  remediation,
  controlPlanePods,
  machineDeletion,
  service,
  readiness,
  provisioning,
  guest,
  runStrategy,
  start,
  launcher,
  unboundClaim,
  dataVolume,
  claim,
  host,
  migration,
  eviction,
  guestConsole,
  machineNode,
  sharedAddress,
  poolNodes,
  reports,
]
