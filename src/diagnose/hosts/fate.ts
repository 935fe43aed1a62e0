// What becomes of one VM when its host is drained, and when its host is lost.
import {type Graph, ifFound, type Vertex} from '../../fleet/graph.js'
import {isPlacement, KubeVirts, type PlacedInstance} from '../../fleet/host-kinds.js'
import * as kinds from '../../fleet/kinds.js'
import {RELATIONS} from '../../fleet/relations.js'
import {conditionOf, isTrue} from '../../model/conditions.js'
import {runStrategyOf} from '../../model/kubevirt.js'
import {isDeleting} from '../../model/object.js'
import {type Known, present} from '../../model/seen.js'
import {wayOut} from '../../reconcilers/kubevirt-machine/drain.js'
import {isEvicted} from '../../reconcilers/kubevirt-machine/eviction-marks.js'
import {whyStranded, whyTerminal} from '../../reconcilers/kubevirt-machine/vm-state.js'
import {type Infra, listWidely, type Resident} from './survey.js'

export type Fate = 'migrates' | 'restarts' | 'stays-down' | 'blocks' | 'leaves' | 'unknown'

export interface Outcome {
  readonly fate: Fate
  /** The provider drains its Node before it goes. */
  readonly isDrainedFirst?: boolean
  /** A clause without a full stop. */
  readonly why: string
}

export interface Prospect extends Resident {
  readonly vm?: Vertex<kinds.VirtualMachine>
  readonly evictionStrategy: Known<string>
  readonly drain: Outcome
  readonly loss: Outcome
}

/** KubeVirt writes the cluster's default into a new VMI, and falls back on it for one that has none. */
function evictionStrategyOf({spec}: PlacedInstance, infra: Infra, graph: Graph): Known<string> {
  if (spec?.evictionStrategy) return present(spec.evictionStrategy)
  const {found, gap} = listWidely(infra.refs, KubeVirts, graph)
  if (gap && found.length === 0) return gap
  return present(found[0]?.value.spec?.configuration?.evictionStrategy ?? 'None')
}

/** A guest that is shut down has succeeded, and one whose host is gone has failed. */
function afterEnding(
  phase: 'Succeeded' | 'Failed',
  instance: PlacedInstance,
  vm: Prospect['vm'],
  how: string,
): Outcome {
  if (instance.metadata.ownerReferences?.some(({kind}) => kind === 'VirtualMachineInstanceReplicaSet'))
    return {fate: 'restarts', why: `${how}, and its replica set makes another`}
  if (vm?.is === 'unknown') return {fate: 'unknown', why: `its run strategy is not known. ${vm.message}`}
  if (vm?.is !== 'present') return {fate: 'stays-down', why: `${how}, and it has no VM to start it again`}
  const strategy = runStrategyOf(vm.value)
  return strategy === 'Manual' || whyTerminal(vm.value, {...instance, status: {phase}})
    ? {fate: 'stays-down', why: `${how}, and run strategy ${strategy} does not start it again`}
    : {fate: 'restarts', why: how}
}

/** Under `External`, KubeVirt only marks the VMI. */
function leftToProvider({instance, owner}: Resident, vm: Prospect['vm']): Outcome {
  if (!owner)
    return {
      fate: 'unknown',
      why: 'eviction strategy External leaves it to a controller that is not known here',
    }
  const marked = {...instance.value, status: {...instance.value.status, evacuationNodeName: 'any'}}
  if (!isEvicted(marked))
    return {
      fate: 'blocks',
      why: "External is only the cluster's default, and the provider looks for it on the VMI",
    }
  if (vm?.is === 'unknown') return {fate: 'unknown', why: `its run strategy is not known. ${vm.message}`}
  if (vm?.is !== 'present') return {fate: 'blocks', why: 'the provider evicts no VMI whose VM is gone'}
  const strategy = runStrategyOf(vm.value)
  const way = wayOut(vm.value)
  if (!way) return {fate: 'blocks', why: `under run strategy ${strategy} the provider leaves it alone`}
  const isDrainedFirst = true
  if (way === 'restart') {
    const why = `upstream's controller deletes its VMI, and run strategy ${strategy} does not start it again; only \`reconcile\` restarts it`
    return {fate: 'stays-down', isDrainedFirst, why}
  }
  const report = whyStranded(marked) ? ', and reports it as failed meanwhile' : ''
  return {fate: 'restarts', isDrainedFirst, why: `the provider drains its Node and deletes its VMI${report}`}
}

function whenDrained(resident: Resident, vm: Prospect['vm'], strategy: Known<string>): Outcome {
  const instance = resident.instance.value
  if (strategy.is === 'unknown')
    return {fate: 'unknown', why: `the cluster's default eviction strategy is not known. ${strategy.message}`}
  const named = `eviction strategy ${strategy.value}`
  switch (strategy.value) {
    case 'External':
      return leftToProvider(resident, vm)
    case 'None':
      return afterEnding('Succeeded', instance, vm, `${named} shuts it down`)
    case 'LiveMigrate':
    case 'LiveMigrateIfPossible': {
      if (isTrue(instance, 'LiveMigratable')) return {fate: 'migrates', why: `it has ${named}`}
      if (strategy.value === 'LiveMigrateIfPossible')
        return afterEnding('Succeeded', instance, vm, `it cannot migrate, so ${named} shuts it down`)
      const {message, reason} = conditionOf(instance, 'LiveMigratable') ?? {}
      const words = message || reason || 'KubeVirt has not found it migratable'
      return {fate: 'blocks', why: `it has ${named} and cannot migrate (${words})`}
    }
    default:
      return {fate: 'unknown', why: `${named} is not one that this plugin knows`}
  }
}

export function prospectOf(resident: Resident, infra: Infra, graph: Graph): Prospect {
  const {instance, owner} = resident
  const vm =
    graph.one(RELATIONS.vm, ifFound(owner?.provider)) ??
    graph.get(instance.cluster, kinds.VirtualMachines, instance.key)
  const evictionStrategy = evictionStrategyOf(instance.value, infra, graph)
  const isMalformed = !isPlacement(instance.value.spec ?? {})
  const settled: Outcome | undefined = isMalformed
    ? {fate: 'unknown', why: 'a field of its disks or its placement is of the wrong type'}
    : isDeleting(instance.value)
      ? {fate: 'leaves', why: 'its VMI is being deleted already'}
      : undefined
  return {
    ...resident,
    vm,
    evictionStrategy,
    drain: settled ?? whenDrained(resident, vm, evictionStrategy),
    loss: settled ?? afterEnding('Failed', instance.value, vm, "it is down until its host's Node is deleted"),
  }
}

/** The disks that a new VMI on another host starts afresh, and whether the guest boots from one of them. */
export function disksLostBy({spec}: PlacedInstance): {
  readonly names: string[]
  readonly hasBootDisk: boolean
} {
  const disks = isPlacement(spec ?? {}) ? (spec?.domain?.devices?.disks ?? []) : []
  const volumes = spec?.volumes ?? []
  const isReadOnly = (name: string): boolean => disks.some((disk) => disk.name === name && disk.cdrom)
  const names = volumes
    .filter(
      (one) => (one.containerDisk ?? one.emptyDisk ?? one.ephemeral ?? one.hostDisk) && !isReadOnly(one.name),
    )
    .map(({name}) => name)
  const [boot = volumes[0]] = disks
    .filter(({cdrom}) => !cdrom)
    .toSorted((a, b) => (a.bootOrder ?? Number.MAX_VALUE) - (b.bootOrder ?? Number.MAX_VALUE))
  return {names, hasBootDisk: boot !== undefined && names.includes(boot.name)}
}
