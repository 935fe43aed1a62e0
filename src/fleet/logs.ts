// Which container holds each of a machine's logs.
import type {ContainerLog} from '../kube/pod-logs.js'
import type {Machine} from '../model/cluster-api.js'
import {keyText} from '../model/object.js'
import {type Found, type Graph, ifFound, isA} from './graph.js'
import * as kinds from './kinds.js'
import {RELATIONS} from './relations.js'
import type {LogRef} from './source.js'

export const CONTAINERS = {
  console: 'guest-console-log',
  launcher: 'compute',
  importer: 'importer',
  controller: 'manager',
} as const

export type LogSource = keyof typeof CONTAINERS

const IMPORTER_LABELS = {app: 'containerized-data-importer'}
const IMPORTER_ANNOTATION = 'cdi.kubevirt.io/storage.import.importPodName'

/** Unique within a cluster. */
export function logText({pod, container, previous}: ContainerLog): string {
  return `${keyText(pod)}/${container}${previous ? ' previous' : ''}`
}

export function logOf({cluster, key}: Found<kinds.Pod>, container: string, previous = false): LogRef {
  return {cluster, pod: key, container, previous}
}

export const hasEnded = ({status}: kinds.Pod): boolean => /^(Succeeded|Failed)$/.test(status?.phase ?? '')

export function statusOfContainer({status}: kinds.Pod, container: string): kinds.ContainerStatus | undefined {
  const all = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])]
  return all.find(({name}) => name === container)
}

/** The console's container is an init container from KubeVirt 1.6 on. */
export function hasContainer(pod: kinds.Pod, container: string): boolean {
  const all = [...(pod.spec?.containers ?? []), ...(pod.spec?.initContainers ?? [])]
  return all.some(({name}) => name === container) || statusOfContainer(pod, container) !== undefined
}

/** A container has no log before it has run. */
export function hasRun(pod: kinds.Pod, container: string): boolean {
  const {state, lastState} = statusOfContainer(pod, container) ?? {}
  return state ? !state.waiting || Boolean(lastState?.terminated) : pod.status?.phase !== 'Pending'
}

export function vmOf(machine: Found<Machine>, graph: Graph): Found<kinds.VirtualMachine> | undefined {
  const provider = graph.one(RELATIONS.infrastructure, machine)
  return isA(provider, kinds.KubevirtMachines) ? ifFound(graph.one(RELATIONS.vm, provider)) : undefined
}

/** A migration leaves other pods beside the one that holds the guest. */
export function launcherOf(instance: Found<kinds.Instance>, graph: Graph): Found<kinds.Pod> | undefined {
  const host = instance.value.status?.nodeName
  const pods = graph
    .found(RELATIONS.launchers, instance)
    .filter(({value}) => !host || value.spec?.nodeName === host)
  return pods.find(({value}) => !hasEnded(value)) ?? pods[0]
}

/** CDI imports into the claim itself, or into a twin that is named after the claim's UID. */
export function importersOf(vm: Found<kinds.VirtualMachine>, graph: Graph): Found<kinds.Pod>[] {
  const names = graph
    .found(RELATIONS.claims, vm)
    .flatMap(({value: {metadata}}) => [
      metadata.annotations?.[IMPORTER_ANNOTATION],
      `importer-${metadata.name}`,
      `importer-prime-${metadata.uid}`,
    ])
  if (names.length === 0) return []
  const pods = graph.list(vm.cluster, kinds.Pods, {namespace: vm.key.namespace, labels: IMPORTER_LABELS})
  return pods?.filter(({key}) => names.includes(key.name)) ?? []
}

/** A controller's pod may also hold a proxy for its metrics. */
export function controllerContainer(pod: kinds.Pod): string {
  const [first] = pod.spec?.containers ?? pod.status?.containerStatuses ?? []
  return hasContainer(pod, CONTAINERS.controller) || !first ? CONTAINERS.controller : first.name
}
