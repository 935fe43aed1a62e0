// No API server vouches for what a file holds. Kubernetes gives a field's name one type nearly everywhere, so
// one table of names checks every kind.
import {isRecord} from '../../../model/object.js'

type Type = 'text' | 'time' | 'number' | 'flag' | 'map' | 'texts' | 'map of texts' | 'list of maps'

const NAMES: Readonly<Record<Type, string>> = {
  text: `apiVersion apiGroup kind name namespace uid resourceVersion type reason message note phase severity
    clusterName providerID dataSecretName nodeName printableStatus runStrategy evictionStrategy evacuationNodeName
    failureReason failureMessage holderIdentity ipAddress clusterIP claimName storageClassName checkStrategy key
    effect operator kubeletVersion networkName vmiName sourceNode targetNode progress component
    reportingComponent secretName hostname ip address host`,
  time: `creationTimestamp deletionTimestamp lastTransitionTime renewTime acquireTime firstTimestamp lastTimestamp
    eventTime lastObservedTime startTimestamp endTimestamp retryAfterTimestamp`,
  number: `generation observedGeneration replicas readyReplicas availableReplicas upToDateReplicas updatedReplicas
    leaseDurationSeconds disruptionsAllowed currentHealthy desiredHealthy`,
  flag: 'paused unschedulable',
  map: `metadata spec template infrastructureRef controlPlaneRef configRef nodeRef bootstrap involvedObject regarding
    infraClusterSecretRef virtualMachineTemplate controlPlaneServiceTemplate sshKeys initialization deprecated
    v1beta1 v1beta2 nodeInfo loadBalancer migrationState dataVolume persistentVolumeClaim secretRef series`,
  texts: 'finalizers ipAddresses clusterIPs providerIDList',
  'map of texts': 'labels annotations matchLabels',
  'list of maps': `conditions ownerReferences taints volumes interfaces networks dataVolumeTemplates addresses nodeRefs
    containerStatuses initContainerStatuses containers initContainers stateChangeRequests matchExpressions ports
    ingress disks volumeStatus phaseTransitionTimestamps volumesAttached readinessGates`,
}
const TYPES = new Map(
  Object.entries(NAMES).flatMap(([type, names]) => names.split(/\s+/).map((name) => [name, type as Type])),
)
/** What the items of these lists cannot do without. */
const REQUIRED = new Map([
  ['conditions', ['type', 'status']],
  ['ownerReferences', ['apiVersion', 'kind', 'name']],
  ['taints', ['key']],
])
/** Maps whose keys are the user's own, and parts that no diagnosis reads. */
const UNCHECKED = new Set(
  `data stringData nodeSelector parameters capacity allocatable requests limits hard used activePods variables
  kubeadmConfigSpec clusterConfiguration initConfiguration joinConfiguration users files devices features firmware
  affinity volumeAttributes options dataVolumeSource`.split(/\s+/),
)

const isText = (value: unknown): boolean => typeof value === 'string'

function fits(name: string, type: Type, value: unknown): boolean {
  switch (type) {
    case 'text':
      return isText(value)
    case 'time':
      return typeof value === 'string' && !Number.isNaN(Date.parse(value))
    case 'number':
      return typeof value === 'number'
    case 'flag':
      return typeof value === 'boolean'
    case 'map':
      return isRecord(value)
    case 'texts':
      return Array.isArray(value) && value.every(isText)
    case 'map of texts':
      return isRecord(value) && Object.values(value).every(isText)
    case 'list of maps':
      return (
        Array.isArray(value) &&
        value.every(
          (item) => isRecord(item) && (REQUIRED.get(name)?.every((key) => isText(item[key])) ?? true),
        )
      )
  }
}

/** Thrown with the name of a field that does not hold what it should. */
export class Malformed extends Error {}

function sanitizedList(list: readonly unknown[], isChecked: boolean): readonly unknown[] {
  const items = list.map((item) => sanitized(item, isChecked))
  return items.every((item, at) => item !== null && item === list[at])
    ? list
    : items.filter((item) => item !== null)
}

/** Whether the names within a field are Kubernetes' own. */
function holdsFields(name: string, type: Type | undefined, value: object): boolean {
  if (name === 'selector') return isRecord(value) && !Object.values(value).some(isText)
  return type !== 'map of texts' && !UNCHECKED.has(name)
}

/** Without its nulls, which Kubernetes takes for missing fields. What has none is given back as it is. */
export function sanitized(value: unknown, isChecked = true): unknown {
  if (typeof value !== 'object' || value === null) return value
  if (Array.isArray(value)) return sanitizedList(value, isChecked)
  const record = value as Record<string, unknown>
  let copy: Record<string, unknown> | undefined
  for (const name in record) {
    const given = record[name]
    const type = isChecked ? TYPES.get(name) : undefined
    const isNested = typeof given === 'object' && given !== null
    const field = isNested ? sanitized(given, isChecked && holdsFields(name, type, given)) : given
    if (type && field !== null && field !== undefined && !fits(name, type, field)) throw new Malformed(name)
    if (field === given && field !== null) continue
    copy ??= {...record}
    if (field === null) delete copy[name]
    else copy[name] = field
  }
  return copy ?? record
}
