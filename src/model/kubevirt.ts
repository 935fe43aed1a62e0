import type {Condition} from './conditions.js'
import type {KubeObject, Labels} from './object.js'
import {defineResource, slim} from './resource.js'

export interface TemplateMetadata {
  readonly name?: string
  readonly namespace?: string
  readonly labels?: Labels
  readonly annotations?: Labels
}

export interface Volume {
  readonly name: string
  readonly dataVolume?: {readonly name: string}
  readonly persistentVolumeClaim?: {readonly claimName: string}
  readonly cloudInitNoCloud?: object
  readonly cloudInitConfigDrive?: {readonly secretRef?: {readonly name?: string}}
}

type Quantity = string | number
type Quantities = {readonly cpu?: Quantity; readonly memory?: Quantity}

export interface Domain {
  readonly cpu?: {readonly cores?: number; readonly sockets?: number; readonly threads?: number}
  readonly memory?: {readonly guest?: Quantity}
  readonly resources?: {readonly requests?: Quantities; readonly limits?: Quantities}
  readonly devices?: {
    readonly autoattachSerialConsole?: boolean
    readonly logSerialConsole?: boolean
    readonly disks?: readonly {readonly name: string; readonly disk?: object}[]
  }
}

export interface InstanceSpec {
  readonly domain?: Domain
  readonly evictionStrategy?: string
  readonly volumes?: readonly Volume[]
}

export interface VirtualMachineSpec {
  readonly running?: boolean
  readonly runStrategy?: string
  readonly dataVolumeTemplates?: readonly {readonly metadata?: TemplateMetadata}[]
  readonly template?: {readonly metadata?: TemplateMetadata; readonly spec?: InstanceSpec}
}

/** A `Stop`, which names a VMI, or a `Start` that KubeVirt has accepted and not yet carried out. */
export interface StateChangeRequest {
  readonly action: string
  readonly uid?: string
}

export interface VirtualMachine extends KubeObject {
  readonly spec: VirtualMachineSpec
  readonly status?: {
    readonly printableStatus?: string
    readonly conditions?: readonly Condition[]
    readonly stateChangeRequests?: readonly StateChangeRequest[]
  }
}

export interface VirtualMachineInstance extends KubeObject {
  readonly spec: Pick<InstanceSpec, 'evictionStrategy'>
  readonly status?: {
    readonly phase?: string
    readonly nodeName?: string
    readonly evacuationNodeName?: string
    readonly conditions?: readonly Condition[]
    readonly interfaces?: readonly {
      /** The VM's network. An interface without one is the guest's own, which its agent reports. */
      readonly name?: string
      readonly ipAddress?: string
      readonly ipAddresses?: readonly string[]
    }[]
  }
}

export interface DataVolume extends KubeObject {
  readonly status?: {
    readonly phase?: string
    readonly progress?: string
    readonly conditions?: readonly Condition[]
  }
}

export const VirtualMachines = defineResource<VirtualMachine>('kubevirt.io', ['v1'], 'VirtualMachine')

export const VirtualMachineInstances = defineResource<VirtualMachineInstance>(
  'kubevirt.io',
  ['v1'],
  'VirtualMachineInstance',
  {
    decode(wire) {
      const instance = slim<VirtualMachineInstance>(wire)
      return {...instance, spec: {evictionStrategy: instance.spec?.evictionStrategy}}
    },
  },
)

/** Where KubeVirt takes requests about a VM, such as `restart`. It stores no objects. */
export const VirtualMachineRequests = defineResource('subresources.kubevirt.io', ['v1'], 'VirtualMachine')

export const DataVolumes = defineResource<DataVolume>('cdi.kubevirt.io', ['v1beta1'], 'DataVolume')

/** The address that KubeVirt's port-forward dials. */
export function primaryAddress(instance: VirtualMachineInstance): string | undefined {
  return instance.status?.interfaces?.[0]?.ipAddress || undefined
}

/** Also for a VM that sets the older `running`. */
export function runStrategyOf({spec}: VirtualMachine): string {
  return spec.runStrategy ?? (spec.running ? 'Always' : 'Halted')
}

export function dataVolumeNamesOf(vm: VirtualMachine | undefined): string[] {
  return vm?.spec.dataVolumeTemplates?.flatMap(({metadata}) => metadata?.name || []) ?? []
}
