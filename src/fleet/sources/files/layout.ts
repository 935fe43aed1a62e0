// What the tools that write dumps say through their paths. Everything else is read from the content.
import type {ContainerLog} from '../../../kube/pod-logs.js'
import type {ClusterRole} from '../../../model/cluster-ref.js'
import {CONTAINERS} from '../../logs.js'

/** The part of a dump that one cluster gave. */
export interface Root {
  readonly path: string
  readonly role: ClusterRole
  /** What the dump calls a workload cluster: the name of a Cluster or a HostedCluster. */
  readonly name?: string
}

/** What a file is meant to hold, even where it is empty or broken. */
export interface Subject {
  /** `Pod`, `Machine.cluster.x-k8s.io` or `machines.cluster.x-k8s.io`. */
  readonly kind?: string
  readonly namespace?: string
  /** The file holds all that there are. */
  readonly isList: boolean
  /** For items that do not name their kind. */
  readonly type?: {readonly apiVersion: string; readonly kind: string}
}

const INSPECTED = '(?=/(?:namespaces|cluster-scoped-resources)/)'
const ROOTS: readonly [RegExp, ClusterRole][] = [
  [new RegExp(`^(?:.*/)?hostedcluster-([^/]+)${INSPECTED}`), 'workload'],
  [new RegExp(`^(?:.*/)?external-infra-clusters/[^/]+${INSPECTED}`), 'infra'],
  // In Cluster API's e2e artifacts, only its objects tell the management cluster from the others.
  [/^(?:.*\/)?clusters(?:-afterDeletionTimedOut)?\/([^/]+)(?=\/resources\/)/, 'workload'],
]

export function rootOf(path: string): Root | undefined {
  for (const [pattern, role] of ROOTS) {
    const found = pattern.exec(path)
    if (found) return {path: found[0], role, name: found[1]}
  }
  return undefined
}

/** A support bundle's names for the built-in kinds that a diagnosis reads. */
const BUNDLED = new Map(
  Object.entries({
    pods: 'v1 Pod',
    events: 'v1 Event',
    services: 'v1 Service',
    pvcs: 'v1 PersistentVolumeClaim',
    pvs: 'v1 PersistentVolume',
    nodes: 'v1 Node',
    namespaces: 'v1 Namespace',
    'resource-quota': 'v1 ResourceQuota',
    leases: 'coordination.k8s.io/v1 Lease',
    deployments: 'apps/v1 Deployment',
    'pod-disruption-budgets': 'policy/v1 PodDisruptionBudget',
    'storage-classes': 'storage.k8s.io/v1 StorageClass',
    volumeattachments: 'storage.k8s.io/v1 VolumeAttachment',
    'custom-resource-definitions': 'apiextensions.k8s.io/v1 CustomResourceDefinition',
  }).map(([folder, type]) => {
    const [apiVersion = '', kind = ''] = type.split(' ')
    return [folder, {apiVersion, kind}]
  }),
)

const CUSTOM = /(?:^|\/)cluster-resources\/custom-resources\/([^/]+\.[^/]+?)(?:\/([^/]+))?\.(?:json|yaml)$/
const BUILT_IN = /(?:^|\/)cluster-resources\/([^/]+?)(?:\/([^/]+))?\.json$/
const INSPECT =
  /(?:^|\/)(?:namespaces\/([^/]+)|cluster-scoped-resources)\/(core|apps|policy|batch|[^/]+\.[a-z]+)\/([a-z\d]+)(\/[^/]+)?\.yaml$/
const CRUST = /(?:^|\/)(?:namespaces\/([^/]+)|cluster)\/(?:[^/]+-)?v\d\w*\/([a-z\d]+)\/[^/]+\.yaml$/
const E2E = /\/resources\/(?:([^/]+)\/)?([A-Z]\w+)\/[^/]+\.yaml$/

export function subjectOf(path: string): Subject | undefined {
  let found = CUSTOM.exec(path)
  if (found) return {kind: found[1], namespace: found[2], isList: true}
  found = BUILT_IN.exec(path)
  if (found) {
    const type = BUNDLED.get(found[1] ?? '')
    return type && {kind: type.kind, namespace: found[2], isList: true, type}
  }
  found = INSPECT.exec(path)
  if (found) {
    const [, namespace, group, plural, name] = found
    return {kind: group === 'core' ? plural : `${plural}.${group}`, namespace, isList: !name}
  }
  found = CRUST.exec(path) ?? E2E.exec(path)
  return found ? {kind: found[2], namespace: found[1], isList: false} : undefined
}

/** For a support bundle's `<kind>-errors.json`: the kind, or `custom` where its content names the kinds. */
export function failedKindOf(path: string): string | undefined {
  const [, name] = /(?:^|\/)cluster-resources\/(?:custom-resources\/)?([^/]+)-errors\.json$/.exec(path) ?? []
  return name === 'custom-resources' ? 'custom' : name && BUNDLED.get(name)?.kind
}

/** The folder of the support bundle's objects that a file lies in. */
export function bundleOf(path: string): string | undefined {
  return /^(?:.*\/)?cluster-resources(?=\/)/.exec(path)?.[0]
}

/** A support bundle holds each list of custom resources twice. Its redactor breaks only the YAML. */
export function jsonTwinOf(path: string): string | undefined {
  return path.endsWith('.yaml') && CUSTOM.test(path) ? path.replace(/yaml$/, 'json') : undefined
}

export function holdsTime(path: string): boolean {
  return /(?:^|\/)(?:collected\.)?timestamp$/.test(path)
}

const [NAMESPACE, POD] = ['(?<namespace>[^/]+)', '(?<name>[^/]+)']
const CONTAINER = `(?<container>${Object.values(CONTAINERS).join('|')})`
const BY_FOLDER = '/(?:current|(?<previous>previous))'
const BY_SUFFIX = '(?<previous>-previous)?'
const LOGS = [
  // `oc adm inspect`, crust-gather and `hypershift dump`.
  `namespaces/${NAMESPACE}/pods/${POD}/[^/]+/${CONTAINER}/logs${BY_FOLDER}`,
  `namespaces/${NAMESPACE}/v1/pod/${POD}/${CONTAINER}${BY_FOLDER}`,
  `namespaces/${NAMESPACE}/core/pods/logs/${POD}-${CONTAINER}${BY_SUFFIX}`,
  // A support bundle, Cluster API's e2e artifacts and a snapshot.
  `pods/logs/${NAMESPACE}/${POD}/${CONTAINER}${BY_SUFFIX}`,
  `clusters/[^/]+/logs/${NAMESPACE}/[^/]+/${POD}/${CONTAINER}`,
  `${NAMESPACE}/_logs/${POD}/(?<container>[^/]+)${BY_FOLDER}`,
].map((pattern) => new RegExp(`(?:^|/)${pattern}\\.log$`))

/** Only the containers that `logs` can name. */
export function logAt(path: string): ContainerLog | undefined {
  const found = path.endsWith('.log') ? LOGS.map((pattern) => pattern.exec(path)).find(Boolean) : undefined
  const {namespace, name, container, previous} = found?.groups ?? {}
  return name && container ? {pod: {namespace, name}, container, previous: Boolean(previous)} : undefined
}

/** Logs, crust-gather's recorded changes, and the attributes that macOS packs beside each file. */
export function holdsNoObjects(path: string): boolean {
  return /\.log(?:[.-][\w.-]*)?(?<!\.ya?ml|\.json|\.tar|\.tar\.gz|\.tgz)$|\.patch$|\/\._[^/]*$/.test(path)
}
