// From a cluster, a group or a machine to the containers whose logs were asked for.

import {objectText} from '../../diagnose/analyzer.js'
import {clusterKeyOf} from '../../diagnose/assessment.js'
import {CONTROLLERS, controllerPods} from '../../diagnose/controllers.js'
import {type Found, type Graph, ifFound, isA} from '../../fleet/graph.js'
import {HostedClusters, NodePools} from '../../fleet/hypershift.js'
import * as kinds from '../../fleet/kinds.js'
import {
  CONTAINERS,
  controllerContainer,
  hasContainer,
  hasEnded,
  hasRun,
  importersOf,
  type LogSource,
  launcherOf,
  logOf,
  statusOfContainer,
  vmOf,
} from '../../fleet/logs.js'
import {groupOfMachine, RELATIONS} from '../../fleet/relations.js'
import type {LogRef} from '../../fleet/source.js'
import type {Machine} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {Exit, Failure} from '../../model/failure.js'
import {epochOf} from '../../model/time.js'

export interface Choice {
  readonly source: LogSource
  readonly previous?: boolean
  /** Keeps the lines in which a controller speaks of other objects. */
  readonly unfiltered?: boolean
}

export interface LogTarget {
  /** The machine, or the controller. */
  readonly name: string
  readonly log: LogRef
  /** Its container will write no more. */
  readonly isOver: boolean
  keeps?(text: string): boolean
}

/** Why a machine has no such log. */
export class NoLog extends Failure {
  /** Set where the VM is between two crashes. */
  crashed?: Found<kinds.VirtualMachine>
}

const notYet = (message: string, next?: string): NoLog => new NoLog(message, next, Exit.unsettled)

function target(name: string, pod: Found<kinds.Pod>, container: string, previous = false): LogTarget {
  return {name, log: logOf(pod, container, previous), isOver: previous || hasEnded(pod.value)}
}

function consoleOff(vm: Found<kinds.VirtualMachine>): NoLog {
  const {autoattachSerialConsole, logSerialConsole} = vm.value.spec?.template?.spec?.domain?.devices ?? {}
  const devices = "under spec.domain.devices in the machine template's VM, and roll the machines out"
  const next =
    autoattachSerialConsole === false
      ? `Remove autoattachSerialConsole: false ${devices}.`
      : `Set logSerialConsole: true ${devices}.`
  const otherwise =
    ' It needs KubeVirt 1.1, and overrides virtualMachineOptions.disableSerialConsoleLog of the KubeVirt object.'
  const isOwn = autoattachSerialConsole === false || logSerialConsole === false
  return new NoLog(`The console of ${objectText(vm)} is not logged.`, isOwn ? next : next + otherwise)
}

function ofLauncher(
  name: string,
  vm: Found<kinds.VirtualMachine>,
  {source, previous}: Choice,
  graph: Graph,
): LogTarget | NoLog {
  const instance = ifFound(graph.one(RELATIONS.instance, vm))
  const current = instance && launcherOf(instance, graph)
  const container = CONTAINERS[source]
  // A launcher never restarts, so what came before is another pod.
  const [former] = graph
    .found(RELATIONS.launchers, instance)
    .filter(({key, value}) => key.name !== current?.key.name && hasEnded(value))
    .sort((a, b) => epochOf(b.value.metadata.creationTimestamp) - epochOf(a.value.metadata.creationTimestamp))
  const pod = previous ? former : current
  if (pod && source === 'console' && !hasContainer(pod.value, container)) return consoleOff(vm)
  if (pod && hasRun(pod.value, container)) return target(name, pod, container)
  if (previous)
    return new NoLog(
      `${objectText(vm)} has no earlier launcher pod.`,
      'Only a migration leaves one behind. Use --follow to keep a log across a restart.',
    )
  const {printableStatus = 'no status yet', startFailure} = vm.value.status ?? {}
  const lack = pod ? 'its launcher pod has not started' : 'it has no launcher pod'
  const missing = notYet(
    `${objectText(vm)} (${printableStatus}) has no ${source} log now: ${lack}.`,
    `Add --follow to catch its next start${startFailure?.retryAfterTimestamp ? `, at ${startFailure.retryAfterTimestamp}` : ''}.`,
  )
  if (startFailure?.consecutiveFailCount || printableStatus === 'CrashLoopBackOff') missing.crashed = vm
  return missing
}

function ofMachine(machine: Found, choice: Choice, graph: Graph): (LogTarget | NoLog)[] {
  const {name} = machine.key
  const vm = isA(machine, kinds.Machines) ? vmOf(machine, graph) : ifFound(graph.one(RELATIONS.vm, machine))
  if (!vm) return [notYet(`${objectText(machine)} has no VM.`, 'Ask `kubectl capk why` for the cause.')]
  if (choice.source !== 'importer') return [ofLauncher(name, vm, choice, graph)]
  const pods = importersOf(vm, graph).filter(({value}) => hasRun(value, CONTAINERS.importer))
  return pods.length > 0
    ? pods.map((pod) => target(name, pod, CONTAINERS.importer, choice.previous))
    : [
        notYet(
          `${objectText(vm)} has no importer pod that has run.`,
          'CDI deletes it once its import is done.',
        ),
      ]
}

/** A controller writes `Machine="team-a/w-0"`, or the namespace and the name as two fields. */
function mentions(namespace: string, names: readonly string[]): (text: string) => boolean {
  return (text) => {
    if (!names.some((name) => text.includes(name))) return false
    const words = new Set(text.split(/[^\w.-]+|\.(?!\w)/))
    return words.has(namespace) && names.some((name) => words.has(name))
  }
}

function ofControllers(subject: Found, {previous, unfiltered}: Choice, graph: Graph): (LogTarget | NoLog)[] {
  const {namespace = '', name} = subject.key
  const cluster = subject.resource === kinds.Clusters ? subject.key : clusterKeyOf(subject)
  const provider = isA(subject, kinds.Machines) ? subject.value.spec.infrastructureRef?.name : undefined
  const keeps = unfiltered ? undefined : mentions(namespace, [name, provider ?? name])
  const targets = CONTROLLERS.flatMap((controller) =>
    controllerPods(controller, graph, cluster).flatMap((pod) => {
      const container = controllerContainer(pod.value)
      const hasLog = previous
        ? statusOfContainer(pod.value, container)?.lastState?.terminated
        : hasRun(pod.value, container)
      return hasLog ? {...target(controller, pod, container, previous), keeps} : []
    }),
  )
  if (targets.length > 0) return targets
  return [
    notYet(
      `No pod of the provider or of Cluster API ${previous ? 'has restarted' : 'runs'} on the management cluster.`,
      previous
        ? 'Leave out --previous.'
        : 'A `kubectl capk reconcile` that does their work prints its own log.',
    ),
  ]
}

function machinesOf(subject: Found, graph: Graph): Found[] {
  if (subject.resource.kind.endsWith('Machine')) return [subject]
  if (subject.resource === HostedClusters || subject.resource === NodePools) return []
  const cluster = isA(subject, kinds.Clusters)
    ? subject
    : ifFound(graph.get(MANAGEMENT, kinds.Clusters, clusterKeyOf(subject)))
  const isWhole = subject.resource.kind.endsWith('Cluster')
  const isMember = ({value}: Found<Machine>): boolean => {
    const group = groupOfMachine(value, cluster?.value)
    return isWhole || (group?.kind === subject.resource.kind && group.name === subject.key.name)
  }
  return graph
    .found(RELATIONS.machines, cluster)
    .filter(isMember)
    .sort((a, b) => (a.key.name < b.key.name ? -1 : 1))
}

/** What could not be read is named in place of the absences that it would otherwise pass for. */
export function logTargets(
  {resource, key}: Pick<Found, 'resource' | 'key'>,
  choice: Choice,
  graph: Graph,
): (LogTarget | NoLog)[] {
  const subject = ifFound(graph.get(MANAGEMENT, resource, key))
  const all = !subject
    ? []
    : choice.source === 'controller'
      ? ofControllers(subject, choice, graph)
      : machinesOf(subject, graph).flatMap((machine) => ofMachine(machine, choice, graph))
  const targets = all.filter((one) => !(one instanceof NoLog))
  const gaps = [...graph.gaps.values()].map(({message}) => new NoLog(message))
  if (gaps.length > 0 && (targets.length === 0 || targets.length < all.length)) return [...targets, ...gaps]
  return all.length > 0
    ? all
    : [notYet(`${resource.kind} ${key.name} ${subject ? 'has no machines' : 'is gone'}.`)]
}
