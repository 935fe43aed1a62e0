import {conditionOf, isTrue} from '../../../model/conditions.js'
import {Pods} from '../../../model/core.js'
import type {StateChangeRequest} from '../../../model/kubevirt.js'
import type {MergePatch} from '../../../model/merge-patch.js'
import {
  beside,
  isDeleting,
  type KubeObject,
  keyText,
  type ObjectKey,
  timestamp,
} from '../../../model/object.js'
import {hasFault} from '../../faults.js'
import type {Authority} from '../../servers/pki.js'
import {type Dv, Dvs, type Vm, type Vmi, Vmis, Vms} from '../kinds.js'
import {serveKubeletApi} from '../kubelet-api.js'
import type {Simulator} from '../simulator.js'
import type {Site} from '../site.js'
import {hasImportFailed, importVolumes} from './data-volume.js'
import {hasLasted, isFinal, no, record, type Turn, VM_FINALIZER, withConditions} from './host.js'
import {nextHostAmong, simulateHosts} from './hosts.js'
import {createInstance, runInstance, stopInstance} from './instance.js'
import {launcherLogs} from './pod-logs.js'
import {byClaim, keepStrayClaim, simulateStorage} from './storage.js'

const FIRST_BACKOFF_MS = 10_000
const LONGEST_BACKOFF_MS = 300_000

const strategyOf = ({spec}: Vm): string => spec.runStrategy ?? (spec.running ? 'Always' : 'Halted')
const isImported = ({status}: Dv): boolean => status?.phase === 'Succeeded'

/** `RerunOnFailure` starts a VM once, and after that only on request, which a failure makes. */
function shouldStart(vm: Vm): boolean {
  const strategy = strategyOf(vm)
  if (vm.status?.stateChangeRequests?.some(({action}) => action === 'Start')) return true
  if (strategy === 'RerunOnFailure') return vm.status?.runStrategy !== strategy
  return strategy !== 'Halted' && strategy !== 'Manual'
}

/** The requests that the VMI does not yet show to be done. */
function openRequests(vm: Vm, vmi: Vmi | undefined): readonly StateChangeRequest[] {
  const requests = vm.status?.stateChangeRequests ?? []
  if (vmi && requests.some(({uid}) => uid === vmi.metadata.uid)) return requests
  if (!vmi) return requests.filter(({action}) => action === 'Start')
  return strategyOf(vm) === 'RerunOnFailure' && vmi.status?.phase === 'Failed'
    ? [{action: 'Stop', uid: vmi.metadata.uid}, {action: 'Start'}]
    : []
}

function printableStatus(vm: Vm, vmi: Vmi | undefined, volumes: readonly Dv[]): string {
  if (isDeleting(vm)) return 'Terminating'
  if (volumes.some(hasImportFailed)) return 'DataVolumeError'
  if (!volumes.every(isImported)) return 'Provisioning'
  if (!vmi || isFinal(vmi)) {
    if (hasFault(vm, 'crash-loop') && vm.status?.startFailure) return 'CrashLoopBackOff'
    if (!vmi) return shouldStart(vm) ? 'Starting' : 'Stopped'
    if (!isDeleting(vmi)) return 'Stopped'
  }
  if (isDeleting(vmi)) return 'Stopping'
  const obstacle = conditionOf(vmi, 'Synchronized')?.reason
  if (obstacle === 'FailedPvcNotFound') return 'ErrorPvcNotFound'
  if (conditionOf(vmi, 'PodScheduled')) return 'ErrorUnschedulable'
  const {phase, migrationState} = vmi.status ?? {}
  if (phase !== 'Running') return obstacle === 'ImagePullBackOff' ? obstacle : 'Starting'
  if (isTrue(vmi, 'Paused')) return 'Paused'
  return migrationState && !migrationState.completed ? 'Migrating' : 'Running'
}

function startFailure(vm: Vm, vmi: Vmi | undefined): MergePatch | null | undefined {
  if (!hasFault(vm, 'crash-loop')) return null
  const {consecutiveFailCount: before = 0, lastFailedVMIUID} = vm.status?.startFailure ?? {}
  if (vmi?.status?.phase !== 'Failed' || vmi.metadata.uid === lastFailedVMIUID) return undefined
  const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** before, LONGEST_BACKOFF_MS)
  return {
    consecutiveFailCount: before + 1,
    lastFailedVMIUID: vmi.metadata.uid,
    retryAfterTimestamp: timestamp(new Date(Date.now() + backoffMs)),
  }
}

function report(turn: Turn, vm: Vm, vmi: Vmi | undefined, volumes: readonly Dv[]): Promise<Vm> {
  const withoutInstance = withConditions(
    vm.status?.conditions?.filter(({type}) => type === 'Ready'),
    no('Ready', 'VMINotExists', 'VMI does not exist'),
  )
  const requests = openRequests(vm, vmi)
  return turn.vms.setStatus(vm, {
    runStrategy: vmi && strategyOf(vm),
    stateChangeRequests: requests.length > 0 ? requests : null,
    desiredGeneration: vm.metadata.generation,
    observedGeneration: vm.metadata.generation,
    created: vmi ? true : null,
    ready: isTrue(vmi, 'Ready') || null,
    printableStatus: printableStatus(vm, vmi, volumes),
    conditions: vmi?.status?.conditions ?? withoutInstance,
    startFailure: startFailure(vm, vmi),
  })
}

async function deleteInstance(turn: Turn, vm: Vm, vmi: Vmi): Promise<void> {
  if (isDeleting(vmi)) return
  await turn.vmis.delete(vmi)
  await turn.vmis.reread(vmi.metadata)
  const message = `Stopped the virtual machine by deleting the virtual machine instance ${vmi.metadata.uid}`
  // The Event of a VM that is going would often meet a namespace that is going too.
  if (!isDeleting(vm))
    await record(turn, vm, 'virtualmachine-controller', ['Normal', 'SuccessfulDelete', message])
}

async function tend(turn: Turn, key: ObjectKey): Promise<unknown> {
  const found = turn.vms.get(key)
  const vmi = turn.vmis.get(key)
  if (vmi && isDeleting(vmi)) await stopInstance(turn, vmi)
  if (!found) return undefined
  const held = await keepStrayClaim(turn, await turn.vms.hold(found, VM_FINALIZER))
  const volumes = isDeleting(held) ? [] : await importVolumes(turn, held)
  const vm = await report(turn, held, vmi, volumes)
  if (isDeleting(vm)) return vmi ? deleteInstance(turn, vm, vmi) : turn.vms.release(vm, VM_FINALIZER)

  const strategy = strategyOf(vm)
  if (!vmi) {
    const shouldRun = shouldStart(vm) && volumes.every(isImported)
    return (
      shouldRun &&
      hasLasted(turn, vm.status?.startFailure?.retryAfterTimestamp, 0) &&
      createInstance(turn, vm)
    )
  }
  if (isDeleting(vmi)) return undefined
  if (vm.status?.stateChangeRequests?.some(({uid}) => uid === vmi.metadata.uid))
    return deleteInstance(turn, vm, vmi)
  if (!isFinal(vmi)) return strategy === 'Halted' ? deleteInstance(turn, vm, vmi) : runInstance(turn, vm, vmi)
  return strategy === 'Always' && deleteInstance(turn, vm, vmi)
}

/** KubeVirt and CDI. Each site has a range of guest addresses of its own, chosen by `index`. */
export async function simulateKubevirt(
  simulator: Simulator,
  site: Site,
  index: number,
  authority: Authority,
): Promise<void> {
  const {signal, pace} = simulator
  const guests = {vms: await site.table(Vms), vmis: await site.table(Vmis), pods: await site.table(Pods)}
  const kubelet = await serveKubeletApi(authority, launcherLogs({...guests, pace}), signal)
  const tables = {
    ...guests,
    dvs: await site.table(Dvs),
    hosts: await simulateHosts(simulator, site, kubelet),
    claims: await simulateStorage(simulator, site),
  }
  // Seeded from the store, so that a restarted simulator hands out no address that is in use.
  const numbers = tables.vmis.store
    .all()
    .map(({status}) => status?.interfaces?.[0]?.ipAddress?.split('.').map(Number) ?? [])
  let addresses = Math.max(0, ...numbers.map(([, , high = 0, low = 0]) => high * 250 + low))
  const nextAddress = (): string =>
    `127.${128 + index}.${Math.floor(addresses / 250) % 250}.${(addresses++ % 250) + 1}`
  const nextHost = nextHostAmong(tables.hosts)
  const wake = simulator.loop('VirtualMachine', (key, wakeIn) =>
    tend({...tables, site, pace, nextAddress, nextHost, wakeIn}, key),
  )
  const wakeOwner = (object: KubeObject): void => {
    const [owner] = object.metadata.ownerReferences ?? []
    if (owner?.kind.startsWith(Vms.kind)) wake(beside(object, owner.name))
  }
  for (const table of [tables.vms, tables.vmis])
    table.onChange(signal, ({metadata}: KubeObject) => wake(metadata))
  for (const table of [tables.dvs, tables.pods]) table.onChange(signal, wakeOwner)
  tables.claims.onChange(signal, ({metadata}) => {
    for (const vm of tables.vms.store.find(byClaim, keyText(metadata))) wake(vm.metadata)
  })
  tables.hosts.onChange(signal, () => {
    for (const vmi of tables.vmis.store.all()) wake(vmi.metadata)
  })
}
