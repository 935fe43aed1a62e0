import {randomBytes} from 'node:crypto'
import {type Condition, conditionOf, isTrue} from '../../../model/conditions.js'
import {Events, type Pod} from '../../../model/core.js'
import {beside, type KubeObject, timestamp} from '../../../model/object.js'
import type {Claim, Computer, Dv, Vm, Vmi} from '../kinds.js'
import type {Pace} from '../simulator.js'
import {referenceTo, type Site, type Table} from '../site.js'

export const VM_FINALIZER = 'kubevirt.io/virtualMachineControllerFinalize'

/** What one turn at one VM works with. */
export interface Turn {
  readonly vms: Table<Vm>
  readonly vmis: Table<Vmi>
  readonly dvs: Table<Dv>
  readonly pods: Table<Pod>
  readonly claims: Table<Claim>
  readonly hosts: Table<Computer>
  readonly site: Site
  readonly pace: Pace
  /** A guest address that no VM has had. */
  nextAddress(): string
  /** The hosts that could take the VMI take turns. */
  nextHost(vmi: Vmi): string | undefined
  wakeIn(ms: number): void
}

/** Whether a stage that began at this time has lasted long enough. If not, asks for a turn when it has. */
export function hasLasted({wakeIn}: Pick<Turn, 'wakeIn'>, since: string | undefined, ms: number): boolean {
  const left = Date.parse(since ?? '') + ms - Date.now()
  if (left > 0) wakeIn(left)
  return !(left > 0)
}

export function phaseSince(vmi: Vmi): string | undefined {
  return vmi.status?.phaseTransitionTimestamps?.at(-1)?.phaseTransitionTimestamp
}

export function isFinal(vmi: Vmi): boolean {
  return vmi.status?.phase === 'Succeeded' || vmi.status?.phase === 'Failed'
}

/** KubeVirt still calls it running, but its guest does nothing: it is paused, or its host has gone silent. */
export function isFrozen(vmi: Vmi): boolean {
  return isTrue(vmi, 'Paused') || conditionOf(vmi, 'Ready')?.reason === POD_TERMINATING.reason
}

export const yes = (type: string, reason?: string, message?: string): Condition => ({
  type,
  status: 'True',
  reason,
  message,
})
export const no = (type: string, reason?: string, message?: string): Condition => ({
  type,
  status: 'False',
  reason,
  message,
})

export const POD_TERMINATING = no('Ready', 'PodTerminating', 'virt-launcher pod is terminating')

/** Sets conditions as KubeVirt does, with no severity. A bare type removes that condition. */
export function withConditions(
  current: readonly Condition[] | undefined,
  ...updates: (Condition | string)[]
): Condition[] {
  const byType = new Map(current?.map((condition) => [condition.type, condition]))
  for (const update of updates) {
    if (typeof update === 'string') {
      byType.delete(update)
      continue
    }
    const before = byType.get(update.type)
    const since = before?.status === update.status ? before.lastTransitionTime : undefined
    byType.set(update.type, {...update, lastTransitionTime: since ?? timestamp(new Date())})
  }
  return [...byType.values()]
}

export async function record(
  {site}: Pick<Turn, 'site'>,
  about: KubeObject,
  component: string,
  [type, reason, message]: readonly ['Normal' | 'Warning', string, string],
): Promise<void> {
  const now = timestamp(new Date())
  const event = {
    metadata: beside(about, `${about.metadata.name}.${randomBytes(8).toString('hex')}`),
    involvedObject: {...referenceTo(about), namespace: about.metadata.namespace},
    source: {component},
    reportingComponent: component,
    ...{type, reason, message, count: 1, firstTimestamp: now, lastTimestamp: now},
  }
  await site.client.create(Events, event, {fieldManager: component})
}
