import {groupOf, type KubeObject} from './object.js'
import type {Resource} from './resource.js'

export const RBAC_GROUP = 'rbac.authorization.k8s.io'
export const CRD = 'CustomResourceDefinition.apiextensions.k8s.io'
export const ROLES = [`ClusterRole.${RBAC_GROUP}`, `Role.${RBAC_GROUP}`]
export const BINDINGS = [`ClusterRoleBinding.${RBAC_GROUP}`, `RoleBinding.${RBAC_GROUP}`]
export const WEBHOOK_CONFIGURATIONS = [
  'MutatingWebhookConfiguration.admissionregistration.k8s.io',
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
]

/** `Deployment.apps`, or `Secret`: a kind as an ApplySet records it. */
export function groupKind({kind, group}: Pick<Resource, 'kind' | 'group'>): string {
  return group ? `${kind}.${group}` : kind
}

export function groupKindOf({apiVersion = '', kind = ''}: KubeObject): string {
  return groupKind({kind, group: groupOf(apiVersion)})
}

/** Each stage needs only what the earlier ones hold. `*` is every other kind. */
const STAGES: readonly (readonly string[])[] = [
  ['Namespace', CRD, `ClusterRole.${RBAC_GROUP}`],
  ['*Class', 'ResourceQuota', 'LimitRange', 'ServiceAccount', 'ConfigMap', 'Secret', `Role.${RBAC_GROUP}`],
  [...BINDINGS, 'Service', 'PersistentVolumeClaim', 'Issuer.cert-manager.io', 'Certificate.cert-manager.io'],
  ['*'],
  // These put something in the way of other requests, so they wait for what serves them.
  [
    'APIService.apiregistration.k8s.io',
    'ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io',
    'MutatingAdmissionPolicyBinding.admissionregistration.k8s.io',
  ],
  WEBHOOK_CONFIGURATIONS,
]

function stageOf(object: KubeObject): number {
  const names = [groupKindOf(object), object.kind?.endsWith('Class') ? '*Class' : '*']
  return (
    names.map((name) => STAGES.findIndex((kinds) => kinds.includes(name))).find((stage) => stage >= 0) ?? 0
  )
}

/** The items by stage, in the order in which they are applied. */
export function inStages<T>(items: readonly T[], objectOf: (item: T) => KubeObject): T[][] {
  const stages = STAGES.map((): T[] => [])
  for (const item of items) stages[stageOf(objectOf(item))]?.push(item)
  return stages.filter((stage) => stage.length > 0)
}
