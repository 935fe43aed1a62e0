import type {Condition} from '../../../model/conditions.js'
import {type Pod, Pods} from '../../../model/core.js'
import {beside, keyOf} from '../../../model/object.js'
import type {Vmi} from '../kinds.js'
import {controlledBy} from '../site.js'
import {record, type Turn, withConditions} from './host.js'

const IMAGE = 'localhost/virt-launcher'

/** The pod that a VMI runs in. */
export async function ensureLauncher(turn: Turn, vmi: Vmi): Promise<Pod> {
  const [existing] = turn.pods.ownedBy(vmi)
  if (existing) return existing
  const {name, uid = '', labels} = vmi.metadata
  const pod = await turn.pods.ensure({
    metadata: {
      ...beside(vmi, `virt-launcher-${name}-${uid.slice(0, 5)}`),
      labels: {
        ...labels,
        'kubevirt.io': 'virt-launcher',
        'kubevirt.io/created-by': uid,
        'vm.kubevirt.io/name': name.slice(0, 63),
      },
      annotations: {'kubevirt.io/domain': name},
      ownerReferences: [controlledBy(vmi)],
    },
    spec: {restartPolicy: 'Never', containers: [{name: 'compute', image: IMAGE}]},
  })
  await record(turn, vmi, 'virtualmachine-controller', [
    'Normal',
    'SuccessfulCreate',
    `Created virtual machine pod ${pod.metadata.name}`,
  ])
  return pod
}

/** As a scheduler does. */
export async function bindLauncher(turn: Turn, pod: Pod, host: string): Promise<void> {
  await turn.pods.client.call(Pods, {
    verb: 'create',
    method: 'POST',
    key: keyOf(pod),
    subresource: 'binding',
    headers: {'content-type': 'application/json'},
    body: JSON.stringify({apiVersion: 'v1', kind: 'Binding', metadata: keyOf(pod), target: {name: host}}),
  })
  await turn.pods.reread(keyOf(pod))
}

export function setLauncherStatus(
  turn: Turn,
  pod: Pod,
  phase: string,
  condition: Condition,
  state?: object,
): Promise<Pod> {
  const container = {
    name: 'compute',
    image: IMAGE,
    imageID: '',
    ready: phase === 'Running',
    restartCount: 0,
    state,
  }
  return turn.pods.setStatus(pod, {
    phase,
    conditions: withConditions(pod.status?.conditions, condition),
    containerStatuses: state && [container],
  })
}

export async function removeLaunchers(turn: Turn, vmi: Vmi): Promise<void> {
  for (const pod of turn.pods.ownedBy(vmi)) await turn.pods.deleteNow(pod)
}
