// The kinds that a cluster's manifests lean on, and that only `check -f` reads.
import {defineResource, type Resource} from '../model/resource.js'

const GLOBAL = {namespaced: false}
const ofInstancetypes = (kind: string): Resource =>
  defineResource('instancetype.kubevirt.io', ['v1beta1'], kind, {namespaced: !kind.includes('Cluster')})

/** For each of a VM's two matchers, the kind that it names by default, and its namespaced twin. */
export const MATCHED_KINDS = {
  instancetype: ['VirtualMachineClusterInstancetype', 'VirtualMachineInstancetype'].map(ofInstancetypes),
  preference: ['VirtualMachineClusterPreference', 'VirtualMachinePreference'].map(ofInstancetypes),
} as const

export const NetworkAttachments = defineResource('k8s.cni.cncf.io', ['v1'], 'NetworkAttachmentDefinition', {
  plural: 'network-attachment-definitions',
})
export const ServiceCIDRs = defineResource('networking.k8s.io', ['v1'], 'ServiceCIDR', GLOBAL)
export const ValidatingWebhooks = defineResource(
  'admissionregistration.k8s.io',
  ['v1'],
  'ValidatingWebhookConfiguration',
  GLOBAL,
)
