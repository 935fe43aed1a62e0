import {KubevirtMachines} from '../../model/capk.js'
import {Machines} from '../../model/cluster-api.js'
import type {Condition} from '../../model/conditions.js'
import {VirtualMachineInstances, VirtualMachines} from '../../model/kubevirt.js'
import {type AnyObject, isRecord, type KubeObject} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'

/** What becomes of a field: it is dropped, or shared with every other object that has the same value. */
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
      status: {conditions, nodeInfo: 'drop', v1beta2: legacy, deprecated: {v1beta1: legacy}},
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
      status: {guestOSInfo: 'drop', volumeStatus: 'drop', memory: 'drop'},
    },
  ],
])

const AMISS_WHEN_TRUE = /Paused|Deleting|Updating|Failure|Required/

/** Beyond this the table starts over, so that values which are gone do not pile up. */
const MOST_SHARED = 5000

/** Machines of one pool are nearly alike, and objects are never changed in place, so they can share their parts. */
export class Compactor {
  private readonly shared = new Map<string, unknown>()
  private readonly resources = new Map<Resource, Resource>()

  /** The same kind, read into less memory. */
  of<T extends KubeObject>(resource: Resource<T>): Resource<T> {
    const treatment = TREATMENTS.get(resource)
    if (!treatment) return resource
    const decode = (wire: AnyObject): T => this.treat(resource.decode?.(wire) ?? wire, treatment) as T
    const compact = this.resources.get(resource) ?? {...resource, decode}
    this.resources.set(resource, compact)
    return compact as Resource<T>
  }

  /** Works in place, on an object that has just been parsed. */
  private treat(value: unknown, treatment: Treatment): unknown {
    if (treatment === 'drop') return undefined
    if (treatment === 'share') return this.share(value)
    if (treatment === 'conditions')
      return Array.isArray(value) ? value.map((item) => this.condition(item)) : value
    if (!isRecord(value)) return value
    for (const [field, inner] of Object.entries(treatment))
      if (value[field] !== undefined) value[field] = this.treat(value[field], inner)
    return value
  }

  /** Only the time of a condition that is amiss is ever shown, and without theirs the others are all alike. */
  private condition(condition: Condition): unknown {
    const {type, status, reason, message} = condition
    const isAtRest = !message && status === (AMISS_WHEN_TRUE.test(type) ? 'False' : 'True')
    return isAtRest ? this.share({type, status, reason}) : condition
  }

  private share(value: unknown): unknown {
    const text = JSON.stringify(value)
    const known = this.shared.get(text)
    if (known !== undefined) return known
    if (this.shared.size >= MOST_SHARED) this.shared.clear()
    this.shared.set(text, value)
    return value
  }
}
