import type {KubeObject} from '../model/object.js'

/** A comma-separated list of faults, on a VM or on the machine template that it comes from. */
const FAULT_ANNOTATION = 'sandbox.capk.cluster.x-k8s.io/faults'

export const VM_FAULTS = {
  unschedulable: 'no host has room for the VM',
  quota: 'a quota refuses its launcher pod',
  'no-storage-class': 'it has a claim whose storage class does not exist',
  'image-pull': 'its disk image cannot be pulled',
  'import-fails': 'the import of its volume fails',
  'import-image-pull': 'the image to import cannot be pulled',
  'import-slow': 'the import of its volume never ends',
  'crash-loop': 'it crashes whenever it starts',
  'disk-full': 'it is paused, since its volume is full',
  'no-ip': 'it reports no address',
  'bootstrap-hangs': 'its bootstrap never finishes',
  'join-fails': 'kubeadm fails, and says why on the console',
  'no-node': 'its kubelet is down, so its Node never joins or goes silent',
  'not-migratable': 'it cannot be migrated live',
  'api-down': 'its API server refuses connections',
  'api-hangs': 'its API server accepts connections and says nothing',
} as const

/** These last too, but the VM's annotation does not hold them. */
export const OTHER_FAULTS = {
  halted: 'somebody has stopped it',
  'host-down': 'its host is down, with every VM on it',
} as const

/** These happen once, where a fault lasts until it is cleared. */
export const VM_INCIDENTS = {
  evict: 'its host is being drained',
  restart: 'it restarts, at a new address',
} as const

export type VmFault = keyof typeof VM_FAULTS
/** `no-address` is for a Service, whose load balancer never gets one. `host-down` is for a host's Node. */
export type Fault = VmFault | 'no-address' | 'host-down'

export function faultsOf(object: KubeObject | undefined): string[] {
  return object?.metadata.annotations?.[FAULT_ANNOTATION]?.split(/[\s,]+/).filter(Boolean) ?? []
}

export function hasFault(object: KubeObject | undefined, fault: Fault): boolean {
  return faultsOf(object).includes(fault)
}

/** The annotations that stage these faults and no others, in an object or in a merge patch. */
export function staging(...faults: readonly string[]): Record<string, string> {
  return {[FAULT_ANNOTATION]: faults.join(',')}
}
