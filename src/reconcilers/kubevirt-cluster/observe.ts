import type {Observer} from '../../engine/reconciler.js'
import {isExternallyManaged, type KubevirtCluster, KubevirtClusters, serviceKey} from '../../model/capk.js'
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
import {isDeleting, type KubeObject, type ObjectKey} from '../../model/object.js'
import type {Resource} from '../../model/resource.js'
import {absent, absentIfNotServed, type Known, present, type Seen} from '../../model/seen.js'
import {isLabelValue} from '../../model/selector.js'
import {getBeside, getCluster, statusShape} from '../shared/observe.js'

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
  readonly infra: InfraRef
  readonly serviceKey: ObjectKey
  readonly service: Seen<Service>
  readonly keySecret: Seen<Secret>
  /** What templates put beside the cluster, which goes with it. Read only when asked for. */
  readonly extras?: Known<readonly Extra[]>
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

export async function observeCluster(
  observer: Observer,
  subject: KubevirtCluster,
  asked: ReadonlySet<string>,
): Promise<ClusterFacts> {
  const {namespace = '', name} = subject.metadata
  const clusterName = clusterNameOf(subject) ?? name
  const infra = infraRef(subject, subject.spec?.infraClusterSecretRef)
  const isOurs = !isExternallyManaged(subject)
  const keySecretName = subject.spec?.sshKeys?.dataSecretName || defaultKeySecretName(subject)
  const [shape, cluster, infraNamespace, keySecret] = await Promise.all([
    statusShape(observer, KubevirtClusters),
    getCluster(observer, subject, clusterName),
    observer.infraNamespace(infra, namespace),
    isOurs && !isDeleting(subject) ? getBeside(observer, Secrets, subject, keySecretName) : absent,
  ])
  const key = serviceKey(subject, clusterName, infraNamespace.is === 'present' ? infraNamespace.value : '')
  const service =
    infraNamespace.is === 'unknown'
      ? infraNamespace
      : isOurs
        ? await observer.get(infra, Services, key)
        : absent
  return {
    subject,
    shape,
    clusterName,
    cluster: isDeleting(subject) ? absentIfNotServed(cluster) : cluster,
    infra,
    serviceKey: key,
    service,
    keySecret,
    extras: asked.has(EXTRAS) ? await observeExtras(observer, namespace, clusterName) : undefined,
  }
}
