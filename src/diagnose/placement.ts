// Which hosts a VM may run on, by the scheduler's rules that need no other pod.
import type {V1NodeSelector, V1Toleration} from '@kubernetes/client-node'
import {type HostNode, type PlacedInstance, SCHEDULABLE_LABEL} from '../fleet/host-kinds.js'
import {isTrue} from '../model/conditions.js'
import type {Taint} from '../model/core.js'
import type {FieldPath} from '../model/fields.js'
import {selectorOf} from '../model/selector.js'

/** One thing that a VM asks of a host. */
export interface HostDemand {
  /** It follows "no host". */
  readonly lack: string
  /** Where a VMI's spec asks for it. */
  readonly path: FieldPath
  isMet(host: HostNode): boolean
}

export const gibibytes = (bytes: number): string => `${Number((bytes / 2 ** 30).toFixed(1))}Gi`

export function takesVms(host: HostNode): boolean {
  const {spec, metadata} = host
  return isTrue(host, 'Ready') && !spec?.unschedulable && metadata.labels?.[SCHEDULABLE_LABEL] !== 'false'
}

export function matches({nodeSelectorTerms}: V1NodeSelector, {metadata: {name, labels}}: HostNode): boolean {
  return nodeSelectorTerms.some(
    ({matchExpressions, matchFields}) =>
      selectorOf({matchExpressions: matchFields})({'metadata.name': name}) &&
      (matchExpressions ?? []).every((one) => {
        const excess = Number(labels?.[one.key]) - Number(one.values?.[0])
        if (one.operator === 'Gt') return excess > 0
        return one.operator === 'Lt' ? excess < 0 : selectorOf({matchExpressions: [one]})(labels)
      }),
  )
}

function tolerates(tolerations: readonly V1Toleration[], taint: Taint): boolean {
  return (
    taint.effect === 'PreferNoSchedule' ||
    tolerations.some(
      ({key, operator, value, effect}) =>
        (!effect || effect === taint.effect) &&
        (!key || key === taint.key) &&
        (operator === 'Exists' || (value ?? '') === (taint.value ?? '')),
    )
  )
}

export function hostDemands(instance: PlacedInstance['spec'] | undefined): HostDemand[] {
  const {nodeSelector, affinity, tolerations, architecture} = instance ?? {}
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution
  return [
    ...Object.entries(nodeSelector ?? {}).map(
      ([key, value]): HostDemand => ({
        lack: `has the label ${key}=${value}`,
        path: ['nodeSelector', key],
        isMet: ({metadata}) => metadata.labels?.[key] === value,
      }),
    ),
    {
      lack: `has the architecture ${architecture}`,
      path: ['architecture'],
      isMet: ({metadata}) =>
        !architecture || (metadata.labels?.['kubernetes.io/arch'] ?? architecture) === architecture,
    },
    {
      lack: 'matches the node affinity',
      path: ['affinity', 'nodeAffinity'],
      isMet: (host) => !required || matches(required, host),
    },
    {
      lack: 'is free of taints that are not tolerated',
      path: ['tolerations'],
      isMet: ({spec}) => (spec?.taints ?? []).every((taint) => tolerates(tolerations ?? [], taint)),
    },
  ]
}
