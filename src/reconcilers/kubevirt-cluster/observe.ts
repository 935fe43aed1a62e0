import type {Observer} from '../../engine/reconciler.js'
import {OWNER_ANNOTATION} from '../../model/annotations.js'
import {
  isExternallyManaged,
  type KubevirtCluster,
  KubevirtClusters,
  type KubevirtMachine,
  KubevirtMachines,
  MACHINE_NAMESPACE_LABEL,
  serviceKey,
} from '../../model/capk.js'
import {CLUSTER_LABEL, type Cluster, clusterNameOf} from '../../model/cluster-api.js'
import {type InfraRef, infraRef, MANAGEMENT} from '../../model/cluster-ref.js'
import type {ConditionShape} from '../../model/conditions.js'
import {
  ConfigMaps,
  Deployments,
  RoleBindings,
  Roles,
  type Secret,
  Secrets,
  type Service,
  ServiceAccounts,
  Services,
} from '../../model/core.js'
import {VirtualMachines} from '../../model/kubevirt.js'
import {type Location, recordedServiceLocation} from '../../model/location.js'
import {isDeleting, type KubeObject, keyText, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {absent, absentIfNotServed, ifPresent, type Known, present, type Seen} from '../../model/seen.js'
import {isLabelValue} from '../../model/selector.js'
import {byCluster} from '../shared/indexes.js'
import {getBeside, getCluster, statusShape} from '../shared/observe.js'
import {otherOwnerOfService, type Tenant} from '../shared/ownership.js'
import {findSite, goesWithNamespace, type Site} from '../shared/site.js'

const EXTRA_KINDS = [ConfigMaps, ServiceAccounts, Deployments, Roles, RoleBindings]
const EXTRA_LABEL = 'capk.cluster.x-k8s.io/template-kind=extra-resource'

export const EXTRAS = 'extra resources'

export interface Extra {
  readonly resource: Resource
  readonly object: KubeObject
}

export interface ClusterFacts {
  readonly subject: KubevirtCluster
  readonly shape: Known<ConditionShape>
  /** Its owner's name; for an orphan, the best guess that is left. */
  readonly clusterName: string
  readonly cluster: Seen<Cluster>
  readonly site: Site
  readonly infra: InfraRef
  readonly serviceKey: ObjectKey
  readonly service: Seen<Service>
  /** Whose that Service is, if it is not this cluster's. */
  readonly otherOwner?: string
  /** Where the Service is not found and the site is not on record: whether other signs say that it was there. */
  readonly isSiteConfirmed?: boolean
  readonly keySecret: Seen<Secret>
  /** What templates put beside the cluster, which goes with it. Read only when asked for. */
  readonly extras?: Known<readonly Extra[]>
}

/** `clusterctl move` drops a status, and then only the spec shows it. */
export function hasHadService({spec, status}: KubevirtCluster): boolean {
  return Boolean(status?.ready || (spec?.controlPlaneEndpoint?.host && spec.sshKeys?.configRef))
}

export function defaultKeySecretName({metadata}: KubevirtCluster): string {
  return `${metadata.name}-ssh-keys`
}

async function observeExtras(
  observer: Observer,
  namespace: string | undefined,
  clusterName: string,
): Promise<Known<Extra[]>> {
  if (!isLabelValue(clusterName)) return present([])
  const scope = {namespace, labelSelector: `${CLUSTER_LABEL}=${clusterName},${EXTRA_LABEL}`}
  const extras: Extra[] = []
  for (const resource of EXTRA_KINDS) {
    const listed = await observer.select(MANAGEMENT, resource, scope)
    if (listed.is === 'unknown') return listed
    extras.push(...listed.value.map((object) => ({resource, object})))
  }
  return present(extras)
}

/** A Service is beside the VMs that it selects. A cluster with no machine that is up gives no sign either way. */
async function hasVmsIn(
  observer: Observer,
  {infra, namespace}: Location,
  tenant: Tenant,
): Promise<boolean | undefined> {
  const {cluster: name = ''} = tenant
  if (!isLabelValue(name)) return undefined
  const labelSelector = `${CLUSTER_LABEL}=${name},${MACHINE_NAMESPACE_LABEL}=${tenant.namespace}`
  const vms = await observer.select(infra, VirtualMachines, {namespace, labelSelector})
  if (ifPresent(vms)?.length) return true
  const machines = await observer.list<KubevirtMachine>(MANAGEMENT, KubevirtMachines, {
    namespace: tenant.namespace,
    where: [byCluster, keyText({namespace: tenant.namespace, name})],
  })
  return machines.is === 'unknown' || machines.value.some(({spec}) => spec?.providerID) ? false : undefined
}

/** Upstream's Service tells only its Cluster's name, which tenants can share. The VMs that it selects tell the rest. */
async function otherOwnerOf(
  observer: Observer,
  subject: KubevirtCluster,
  {infra, namespace}: Location,
  service: Service,
  tenant: Tenant,
): Promise<Known<string | undefined>> {
  const owner = otherOwnerOfService(service, tenant)
  if (owner || service.metadata.annotations?.[OWNER_ANNOTATION] || subject.status?.ready)
    return present(owner)
  const labelSelector = `${CLUSTER_LABEL}=${tenant.cluster}`
  const vms = await observer.select(infra, VirtualMachines, {namespace, labelSelector})
  if (vms.is === 'unknown')
    return vms.why === 'forbidden' || vms.why === 'not-served' ? present(undefined) : vms
  const homes = vms.value.flatMap(({metadata}) => metadata.labels?.[MACHINE_NAMESPACE_LABEL] ?? [])
  const isAnothers = homes.length > 0 && !homes.includes(tenant.namespace)
  return present(isAnothers ? `Cluster ${homes[0]}/${tenant.cluster}` : undefined)
}

export async function observeCluster(
  observer: Observer,
  subject: KubevirtCluster,
  asked: ReadonlySet<string>,
): Promise<ClusterFacts> {
  const {namespace = '', name} = subject.metadata
  const clusterName = clusterNameOf(subject) ?? name
  const tenant = {namespace, cluster: clusterName}
  const isManaged = !isExternallyManaged(subject)
  const keySecretName = subject.spec?.sshKeys?.dataSecretName || defaultKeySecretName(subject)
  const keyAt = (location: Location): ObjectKey => ({
    ...serviceKey(subject, clusterName, ''),
    namespace: location.namespace,
  })
  const [shape, cluster, {site, seen: service}, keySecret] = await Promise.all([
    statusShape(observer, KubevirtClusters),
    getCluster(observer, subject, clusterName),
    findSite<Service>(observer, {
      holder: subject,
      recorded: recordedServiceLocation(subject),
      infra: infraRef(subject, subject.spec?.infraClusterSecretRef),
      keyIn: (infraNamespace) => serviceKey(subject, clusterName, infraNamespace),
      read: async (location) =>
        isManaged ? observer.get(location.infra, Services, keyAt(location)) : absent,
      isOurs: (found) => !otherOwnerOfService(found, tenant),
    }),
    isManaged && !isDeleting(subject) ? getBeside(observer, Secrets, subject, keySecretName) : absent,
  ])
  const {location} = site
  const owner =
    service.is === 'present' ? await otherOwnerOf(observer, subject, location, service.value, tenant) : absent
  const otherOwner = ifPresent(owner)
  const isMissing = service.is === 'absent' || otherOwner
  const isInDoubt = isManaged && isMissing && !site.isRecorded && hasHadService(subject)
  return {
    subject,
    shape,
    clusterName,
    cluster: isDeleting(subject) ? absentIfNotServed(cluster) : cluster,
    site,
    infra: location.infra,
    serviceKey: keyAt(location),
    service: owner.is === 'unknown' ? owner : service,
    otherOwner,
    isSiteConfirmed: isInDoubt
      ? (await goesWithNamespace(observer, subject, location)) || (await hasVmsIn(observer, location, tenant))
      : undefined,
    keySecret,
    extras: asked.has(EXTRAS) ? await observeExtras(observer, namespace, clusterName) : undefined,
  }
}
