import {KubevirtMachines} from '../../../model/capk.js'
import {Machines} from '../../../model/cluster-api.js'
import type {Condition} from '../../../model/conditions.js'
import {VirtualMachineInstances, VirtualMachines} from '../../../model/kubevirt.js'
import {isRecord, type KubeObject} from '../../../model/object.js'
import {stateOfCondition} from '../../../model/polarity.js'
import type {Resource} from '../../../model/resource.js'
import {KubeadmConfigs, Nodes, Pods} from '../../kinds.js'

/** What becomes of a field: it is dropped, or shared with every other object that has the same value. `''` is the field itself, afterwards. */
type Treatment = 'drop' | 'share' | 'conditions' | {readonly [field: string]: Treatment}

const metadata: Treatment = {finalizers: 'share', namespace: 'share'}
const conditions = 'conditions'
const legacy: Treatment = {conditions}

/** The kinds of which there is one for each machine. Whatever is not named here stays as it is. */
const TREATMENTS = new Map<Resource, Treatment>([
  [
    Machines,
    {
      metadata: {...metadata, labels: 'share', annotations: 'share', ownerReferences: 'share'},
      status: {
        conditions,
        nodeInfo: {bootID: 'drop', machineID: 'drop', systemUUID: 'drop', '': 'share'},
        v1beta2: legacy,
        deprecated: {v1beta1: legacy},
      },
    },
  ],
  [
    KubevirtMachines,
    {
      metadata: {...metadata, labels: 'share', annotations: 'share'},
      spec: {virtualMachineTemplate: 'share', infraClusterSecretRef: 'share'},
      status: {conditions},
    },
  ],
  [
    VirtualMachines,
    {
      metadata,
      spec: {template: {metadata: 'drop', spec: {domain: 'share', networks: 'drop', affinity: 'drop'}}},
      status: {conditions, volumeSnapshotStatuses: 'drop'},
    },
  ],
  [
    VirtualMachineInstances,
    {
      metadata: {...metadata, annotations: 'share'},
      spec: {domain: 'drop', volumes: 'drop', networks: 'drop', affinity: 'drop', tolerations: 'drop'},
      status: {conditions, guestOSInfo: 'drop', volumeStatus: 'drop', memory: 'drop'},
    },
  ],
  [
    KubeadmConfigs,
    {
      metadata: {...metadata, labels: 'share', annotations: 'share', ownerReferences: 'drop'},
      spec: 'drop',
      status: {conditions, v1beta2: legacy, deprecated: {v1beta1: legacy}},
    },
  ],
  [
    Nodes,
    {
      metadata: {annotations: 'share'},
      status: {
        conditions,
        images: 'drop',
        capacity: 'drop',
        allocatable: 'drop',
        daemonEndpoints: 'drop',
        runtimeHandlers: 'drop',
      },
    },
  ],
  [
    Pods,
    {
      metadata: {annotations: 'share'},
      spec: {containers: 'drop', initContainers: 'drop', volumes: 'drop', affinity: 'drop'},
    },
  ],
])

/** A diagnosis counts from these even while they hold. */
const MILESTONES = /^(Ready|BootstrapExecSucceeded)$/

/** Beyond this the table starts over, so that values which are gone do not pile up. */
const MOST_SHARED = 5000

/** Machines of one pool are nearly alike, and objects are never changed in place, so they can share their parts. */
export class Compactor {
  private readonly shared = new Map<string, unknown>()

  /** The same object, in less memory. */
  compact<T extends KubeObject>(resource: Resource, object: T): T {
    const treatment = TREATMENTS.get(resource)
    return treatment ? (this.treat(object, treatment) as T) : object
  }

  /** Works in place, on an object that has just been parsed. */
  private treat(value: unknown, treatment: Treatment): unknown {
    if (treatment === 'drop') return undefined
    if (treatment === 'share') return this.share(value)
    if (treatment === 'conditions')
      return Array.isArray(value) ? value.map((item) => this.condition(item)) : value
    if (!isRecord(value)) return value
    for (const field in treatment)
      if (value[field] !== undefined) value[field] = this.treat(value[field], treatment[field] as Treatment)
    return treatment[''] ? this.treat(value, treatment['']) : value
  }

  /** Only the time of a condition that is amiss is ever shown, and without theirs the others are all alike. */
  private condition(condition: Condition): unknown {
    const {type, status, reason, message} = condition
    const isAtRest = !message && !MILESTONES.test(type) && stateOfCondition(condition) === 'well'
    return isAtRest ? this.share({type, status, reason}, `${type} ${status} ${reason}`) : condition
  }

  private share(value: unknown, text = JSON.stringify(value)): unknown {
    const known = this.shared.get(text)
    if (known !== undefined) return known
    if (this.shared.size >= MOST_SHARED) this.shared.clear()
    this.shared.set(text, value)
    return value
  }
}
