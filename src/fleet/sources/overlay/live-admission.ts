import {printable, serverSideApply} from '../../../apply/requests.js'
import {definedKind, locate, servedByKind} from '../../../apply/targets.js'
import type {Client} from '../../../kube/client.js'
import type {Catalog} from '../../../kube/discovery.js'
import {ApiError, asUnknown, isApiError} from '../../../kube/errors.js'
import type {ObjectRef} from '../../../model/action.js'
import {type ClusterRef, clusterText, MANAGEMENT} from '../../../model/cluster-ref.js'
import {CRD, groupKindOf} from '../../../model/group-kind.js'
import {maskText} from '../../../model/masking.js'
import {type AnyObject, type KubeObject, keyText} from '../../../model/object.js'
import {apiVersionOf, type Resource} from '../../../model/resource.js'
import {type Known, present, unknown} from '../../../model/seen.js'
import type {Access, Admission, DryRun} from '../../manifests.js'
import {PENDING} from '../../source.js'
import type {LiveSource} from '../live/live-source.js'
import {objectionsIn} from './objections.js'
import type {Manifests} from './overlay-source.js'

const FIELD_MANAGER = 'kubectl-capk'
/** Every cluster has it. */
const STAND_IN = 'default'

const lacksNamespace = (error: unknown): boolean =>
  isApiError(error, 'not-found') && error.status.details?.kind === 'namespaces'

/** References move along, since Cluster API refuses one that leads to another namespace. */
function movedToStandIn(object: AnyObject): AnyObject {
  return JSON.parse(JSON.stringify(printable(object)), (name, value) =>
    name === 'namespace' && value === object.metadata.namespace ? STAND_IN : value,
  )
}

/** Dry runs and access reviews, through the clients of a live source, which can send no other write. */
export class LiveAdmission implements Admission {
  private readonly answers = new Map<string, Known<unknown>>()
  private readonly asking: Promise<unknown>[] = []

  constructor(
    private readonly live: LiveSource,
    private readonly manifests: Manifests,
    private readonly catalog: Catalog,
    private readonly signal: AbortSignal,
  ) {}

  /** Works something out until it rests on no pending answer, the source's included. */
  async settle<T>(work: () => T): Promise<T> {
    for (;;) {
      const result = await this.live.settle(work)
      if (this.asking.length === 0) return result
      await Promise.all(this.asking.splice(0))
    }
  }

  ofApply(ref: ObjectRef): Known<DryRun> {
    const object = this.manifests.find(ref)?.object
    if (!object) return present({objections: []})
    return this.ask(MANAGEMENT, `apply ${groupKindOf(object)} ${keyText(ref.key)}`, async (client) => {
      const {catalog, signal} = this
      const kind = groupKindOf(object)
      if (
        this.manifests.all.some((one) => groupKindOf(one.object) === CRD && definedKind(one.object) === kind)
      )
        return unknown('not-served', `No ${object.kind} had a dry run, since its CRD is in the files.`)
      const {resource, obstacle} = locate(object, servedByKind(catalog).get(kind) ?? [], catalog)
      if (obstacle && catalog.incompleteGroups.has(resource.group)) return unknown('unreachable', obstacle)
      if (obstacle) return present({objections: [{is: 'not-served', words: obstacle, path: ['apiVersion']}]})
      // Who owns a field is a matter of how the files are applied, and no fault of theirs.
      const options = {dryRun: true, force: true}
      return this.rehearse(client, resource, object, 'Strict', () =>
        serverSideApply({client, signal, fieldManager: FIELD_MANAGER}, {resource, object}, options),
      )
    })
  }

  ofCreate(cluster: ClusterRef, resource: Resource, body: KubeObject): Known<DryRun> {
    const apiVersion = apiVersionOf(resource.group, resource.versions[0])
    const object = printable({apiVersion, kind: resource.kind, ...body})
    return this.ask(cluster, `create ${JSON.stringify(object)}`, (client) =>
      this.rehearse(client, resource, object, 'Ignore', () =>
        this.create(client, resource, object, 'Ignore'),
      ),
    )
  }

  allows(cluster: ClusterRef, access: Access): Known<boolean> {
    const question = `${access.verb} ${access.resource.plural} ${access.namespace}`
    return this.ask(cluster, question, (client) => client.rights.allows(access).then(present))
  }

  private create(
    client: Client,
    resource: Resource,
    object: AnyObject,
    validation: string,
  ): Promise<KubeObject> {
    return client.callForObject(resource, {
      verb: 'create',
      method: 'POST',
      key: {namespace: object.metadata.namespace},
      query: {dryRun: 'All', fieldManager: FIELD_MANAGER, fieldValidation: validation},
      headers: {'content-type': 'application/json'},
      body: JSON.stringify(object),
      signal: this.signal,
    })
  }

  private async rehearse(
    client: Client,
    resource: Resource,
    object: AnyObject,
    validation: string,
    send: () => Promise<KubeObject>,
  ): Promise<Known<DryRun>> {
    const judged = (error: unknown): DryRun => {
      // The name is the last thing that a server looks at.
      if (isApiError(error, 'already-exists')) return {objections: []}
      const objections = error instanceof ApiError ? objectionsIn(error, object) : undefined
      if (!objections) throw error
      return {objections}
    }
    try {
      return present({objections: [], result: await send()})
    } catch (error) {
      if (!lacksNamespace(error)) return present(judged(error))
    }
    const missing = {is: 'no-namespace', words: '', path: ['metadata', 'namespace']} as const
    const elsewhere = await this.create(client, resource, movedToStandIn(object), validation).then(
      (): DryRun => ({objections: [], standIn: STAND_IN}),
      (error): DryRun => {
        // That namespace's quotas, policies and rights are its own.
        if (isApiError(error, 'forbidden')) return {objections: []}
        return {...judged(error), standIn: STAND_IN}
      },
    )
    return present({...elsewhere, objections: [missing, ...elsewhere.objections]})
  }

  private ask<T>(
    cluster: ClusterRef,
    question: string,
    read: (client: Client) => Promise<Known<T>>,
  ): Known<T> {
    const id = `${clusterText(cluster)} ${question}`
    const known = this.answers.get(id)
    if (known) return known as Known<T>
    this.answers.set(id, PENDING)
    const {reachability, cache} = this.live
    const asking = reachability
      .within(cluster, async () => read(await cache.registry.client(cluster)))
      .catch(asUnknown)
      .then((fact) =>
        this.answers.set(id, fact.is === 'unknown' ? {...fact, message: maskText(fact.message)} : fact),
      )
    // `settle` throws it, unless the run has ended.
    asking.catch(() => {})
    this.asking.push(asking)
    return PENDING
  }
}
