import type {Manifest} from '../../../apply/input/manifest.js'
import type {Catalog} from '../../../kube/discovery.js'
import {asUnknown} from '../../../kube/errors.js'
import {infraNamespaceIn} from '../../../kube/registry.js'
import type {ObjectRef} from '../../../model/action.js'
import {type ClusterRef, canonicalRef, type InfraRef, MANAGEMENT} from '../../../model/cluster-ref.js'
import {type Secret, Secrets} from '../../../model/core.js'
import type {FieldPath} from '../../../model/fields.js'
import {groupKind, groupKindOf} from '../../../model/group-kind.js'
import {maskText} from '../../../model/masking.js'
import {groupOf, isRecord, type KubeObject, keyOf, keyText, type ObjectKey} from '../../../model/object.js'
import {defineResource, type Resource} from '../../../model/resource.js'
import {type Known, present, type Seen} from '../../../model/seen.js'
import type {Found} from '../../graph.js'
import * as kinds from '../../kinds.js'
import type {Admission, FileLine, ManifestSource} from '../../manifests.js'
import type {FleetSource, ObjectQuery} from '../../source.js'

/** Analyzers tell these apart by their resource. */
const KNOWN: readonly Resource[] = [
  ...kinds.REFERRED_KINDS,
  ...[kinds.MachineDeployments, kinds.MachineSets, kinds.MachinePools, kinds.ClusterClasses, Secrets],
]
/** These are read for what they report, and a manifest reports nothing. */
const REPORTERS: readonly Resource[] = [
  kinds.Leases,
  kinds.Deployments,
  kinds.Pods,
  kinds.Nodes,
  kinds.Machines,
]

export interface Written extends Manifest {
  readonly found: Found
}

/** The objects of the files, each in the namespace that `apply` would put it in. */
export class Manifests {
  readonly all: readonly Written[]
  private readonly byName = new Map<string, Written[]>()

  constructor(manifests: readonly Manifest[], namespace: string, catalog?: Catalog) {
    const served = new Map(catalog?.resources.map((resource) => [groupKind(resource), resource]))
    const resources = new Map(KNOWN.map((resource) => [groupKind(resource), resource]))
    this.all = manifests.map((manifest) => {
      const {apiVersion, kind, metadata, spec} = manifest.object
      const id = groupKindOf(manifest.object)
      const {plural = `${kind.toLowerCase()}s`, namespaced = kind !== 'Namespace'} = served.get(id) ?? {}
      const resource =
        resources.get(id) ??
        defineResource(groupOf(apiVersion), [apiVersion.replace(/.*\//, '')], kind, {plural, namespaced})
      resources.set(id, resource)
      const placed = {...metadata, namespace: namespaced ? (metadata.namespace ?? namespace) : undefined}
      const object = {...manifest.object, metadata: placed}
      const value =
        resource === Secrets
          ? Secrets.decode?.({...object, type: manifest.object.type ?? 'Opaque'})
          : {...object, spec: isRecord(spec) ? spec : undefined, status: undefined}
      const key = keyOf(object)
      const found: Found = {cluster: MANAGEMENT, resource, key, is: 'present', value: value ?? object}
      const written = {...manifest, object, found}
      const name = `${id} ${key.name}`
      this.byName.set(name, [...(this.byName.get(name) ?? []), written])
      return written
    })
  }

  find({cluster, resource, key}: ObjectRef): Written | undefined {
    if (canonicalRef(cluster).role !== 'management') return undefined
    return this.byName
      .get(`${groupKind(resource)} ${key.name}`)
      ?.find(({found}) => !resource.namespaced || found.key.namespace === key.namespace)
  }

  secret(key: ObjectKey): Secret | undefined {
    return this.find({cluster: MANAGEMENT, resource: Secrets, key})?.found.value
  }
}

/** A fleet as it would be once the files are applied to its management cluster. */
export class OverlaySource implements ManifestSource {
  readonly written: readonly Found[]

  constructor(
    private readonly manifests: Manifests,
    private readonly under: FleetSource,
    readonly admission?: Admission,
  ) {
    this.written = manifests.all.map(({found}) => found)
  }

  get<T extends KubeObject>(cluster: ClusterRef, resource: Resource<T>, key: ObjectKey): Seen<T> {
    const written = this.manifests.find({cluster, resource, key})
    return written && !REPORTERS.includes(resource)
      ? present(written.found.value as T)
      : this.under.get(cluster, resource, key)
  }

  list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: ObjectQuery<T>,
  ): Known<readonly T[]> {
    const listed = this.under.list(cluster, resource, query)
    const isLaidOver = canonicalRef(cluster).role === 'management' && !REPORTERS.includes(resource)
    if (listed.is === 'unknown' || !isLaidOver) return listed
    const {namespace, where} = query
    const added = this.written
      .filter((one) => groupKind(one.resource) === groupKind(resource))
      .filter(({key}) => !namespace || key.namespace === namespace)
      .map(({value}) => value as T)
      .filter((object) => !where || [...where[0].valuesOf(object)].includes(where[1]))
    const kept = listed.value.filter(
      (object) => !this.manifests.find({cluster, resource, key: keyOf(object)}),
    )
    return present([...kept, ...added])
  }

  resourceOf(group: string, kind: string): Known<Resource> {
    const written = this.written.find(({resource}) => resource.group === group && resource.kind === kind)
    return written ? present(written.resource) : this.under.resourceOf(group, kind)
  }

  infraNamespace(infra: InfraRef, home: ObjectKey): Known<string> {
    const secret = infra.secret && this.manifests.secret(infra.secret)
    if (!infra.secret || !secret) return this.under.infraNamespace(infra, home)
    try {
      return present(infraNamespaceIn(secret, `Secret ${keyText(infra.secret)}`))
    } catch (error) {
      const problem = asUnknown(error)
      return {...problem, message: maskText(problem.message)}
    }
  }

  stored({cluster, resource, key}: ObjectRef): Seen<KubeObject> {
    return this.under.get(cluster, resource, key)
  }

  locate(object: ObjectRef, path: FieldPath = []): FileLine | undefined {
    const written = this.manifests.find(object)
    return written && {file: written.origin.source, line: written.lineOf?.(path) ?? written.origin.line}
  }

  now: FleetSource['now'] = () => this.under.now()
  readAt: FleetSource['readAt'] = () => this.under.readAt()
  notices: FleetSource['notices'] = () => this.under.notices()
  probe: FleetSource['probe'] = (cluster) => this.under.probe(cluster)
  bootstrap: FleetSource['bootstrap'] = (guest) => this.under.bootstrap(guest)
  log: FleetSource['log'] = (log) => this.under.log(log)
  serverOf = (infra: InfraRef): Known<string> => this.under.serverOf?.(infra) ?? present('')
}
