// A VM leaves its host by migration, or else by a drain and a restart.
import {ifFound, isA} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {isMoving, RELATIONS} from '../../../fleet/relations.js'
import {isControlPlaneMachine} from '../../../model/cluster-api.js'
import {conditionOf, isTrue} from '../../../model/conditions.js'
import {runStrategyOf} from '../../../model/kubevirt.js'
import {isDeleting} from '../../../model/object.js'
import {quorumWithout} from '../../../model/quorum.js'
import {earliest, epochOf, latest, timeOf} from '../../../model/time.js'
import {wayOut} from '../../../reconcilers/kubevirt-machine/drain.js'
import {DRAIN_MS, deadlineFor, isEvicted} from '../../../reconcilers/kubevirt-machine/eviction-marks.js'
import {analyzer, finding} from '../../analyzer.js'
import {latestWarning, timeOfEvent} from '../../events.js'
import {controlPlaneOf, membersAmong} from '../../hosts/members.js'
import {whatHoldsDrain} from '../nodes/drain.js'

const endOf = ({status, metadata}: kinds.Migration): string | undefined =>
  status?.migrationState?.endTimestamp ?? metadata.creationTimestamp

export const migration = analyzer(kinds.Instances, (instance, graph) => {
  const {value} = instance
  if (!isMoving(value) || isDeleting(value) || isEvicted(value)) return undefined
  const {evacuationNodeName, nodeName, migrationState, phaseTransitionTimestamps} = value.status ?? {}
  const host = evacuationNodeName ?? nodeName ?? ''
  const requested = conditionOf(value, 'EvictionRequested')?.lastTransitionTime
  const migratable = conditionOf(value, 'LiveMigratable')
  if (evacuationNodeName && !isTrue(value, 'LiveMigratable'))
    return finding('MigrationFailing', instance, {host, words: migratable?.message, since: requested})

  const attempts = graph.found(RELATIONS.migrations, instance).map((attempt) => attempt.value)
  // What came before this VMI, or before its last success, is past.
  const past = latest([
    phaseTransitionTimestamps?.[0]?.phaseTransitionTimestamp,
    ...attempts.filter(({status}) => status?.phase === 'Succeeded').map(endOf),
  ])
  const failed = attempts.filter(
    (one) => one.status?.phase === 'Failed' && !(epochOf(endOf(one)) < epochOf(past)),
  )
  const warning =
    attempts.length === 0 ? latestWarning(instance, graph, /^(Migrated|FailedMigration)$/) : undefined
  if (evacuationNodeName && (failed.length > 0 || warning)) {
    const words = failed.map(({status}) => status?.migrationState?.failureReason).findLast(Boolean)
    const since = earliest(...failed.map(endOf), warning && timeOfEvent(warning))
    return finding('MigrationFailing', instance, {host, words: words ?? warning?.message, since})
  }
  const begun = migrationState?.completed ? undefined : migrationState?.startTimestamp
  const open = attempts.filter(({status}) => !/^(Succeeded|Failed)$/.test(status?.phase ?? ''))
  return finding('Migrating', instance, {host, since: requested ?? begun ?? earliest(...open.map(endOf))})
})

export const eviction = analyzer(kinds.Machines, (machine, graph) => {
  const provider = graph.one(RELATIONS.infrastructure, machine)
  if (!isA(provider, kinds.KubevirtMachines) || isDeleting(machine.value)) return undefined
  const vm = ifFound(graph.one(RELATIONS.vm, provider))
  const instance = ifFound(graph.one(RELATIONS.instance, vm))
  if (!vm || !instance || !isEvicted(instance.value)) return undefined
  const node = graph.one(RELATIONS.node, machine)
  // Older versions of KubeVirt do not record when they asked, but the provider's deadline tells.
  const deadline = deadlineFor(provider.value, instance.value)
  const since =
    conditionOf(instance.value, 'EvictionRequested')?.lastTransitionTime ??
    (deadline && timeOf(deadline.getTime() - DRAIN_MS))
  const host = instance.value.status?.evacuationNodeName ?? ''
  const why = `its VM must leave host ${host}`
  const strategy = runStrategyOf(vm.value)
  const quorum = isControlPlaneMachine(machine.value)
    ? quorumWithout(membersAmong(controlPlaneOf(ifFound(graph.one(RELATIONS.cluster, machine)), graph)), [
        machine.key.name,
      ])
    : undefined
  return [
    !wayOut(vm.value) && finding('VMWouldNotRestart', vm, {host, strategy, since}),
    quorum?.is === 'lost' &&
      finding('QuorumAtRisk', vm, {host, left: `${quorum.left}`, needed: `${quorum.needed}`, since}),
    node?.is === 'present' && whatHoldsDrain(node, undefined, graph, since),
    finding('Draining', instance, {
      node: node?.key.name ?? '',
      why,
      since,
      turnOf: 'provider',
      inspect: node,
    }),
  ]
})
