import type {Catalog} from '../kube/discovery.js'
import {ApiError} from '../kube/errors.js'
import {Deployments} from '../model/core.js'
import {textAt} from '../model/fields.js'
import {sameJson} from '../model/merge-patch.js'
import {type AnyObject, type KubeObject, keyOf} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import type {Context} from './context.js'
import {containersIn} from './input/images.js'
import type {Input} from './input/load.js'
import {identityOf, type Manifest, objectText, PROVIDER_LABEL} from './input/manifest.js'
import {
  CLUSTERCTL_LABEL,
  clusterctlName,
  isController,
  PROVIDER_TYPES,
  type Provider,
  type ProviderName,
  providerLabelOf,
  providerType,
} from './input/providers.js'
import {hasSetLabel, PART_OF} from './inventory.js'
import {asRefusal} from './survey.js'
import {servedByKind} from './targets.js'

/** clusterctl's record of an installed provider. `clusterctl move` and `upgrade` go by it. */
export const PROVIDER_RECORD = 'Provider.clusterctl.cluster.x-k8s.io'
const OPERATOR_GROUP = 'operator.cluster.x-k8s.io'

/** The input as clusterctl would install it, and what stands in the way. */
export interface Installation {
  readonly manifests: Manifest[]
  readonly refusals: string[]
  readonly notices: string[]
}

interface Controller {
  readonly namespace: string
  readonly wanted: AnyObject
  readonly live?: AnyObject
}

function withLabels({object, origin}: Manifest, provider: ProviderName): Manifest {
  const labels = {
    ...object.metadata.labels,
    [CLUSTERCTL_LABEL]: '',
    [PROVIDER_LABEL]: clusterctlName(provider),
  }
  return {origin, object: {...object, metadata: {...object.metadata, labels}}}
}

const imagesOf = (object: AnyObject | undefined): unknown[] => containersIn(object).map(({image}) => image)

class Planner {
  readonly labelled = new Map<Manifest, Manifest>()
  readonly records: Manifest[] = []
  readonly refusals: string[] = []
  readonly notices: string[] = []
  private readonly served: Map<string, Resource<AnyObject>[]>

  constructor(
    private readonly context: Context,
    catalog: Catalog,
  ) {
    this.served = servedByKind(catalog)
  }

  async add(provider: Provider): Promise<void> {
    const deployment = provider.manifests.find(({object}) => isController(object))
    const named = deployment ? await this.register(provider, deployment) : provider
    for (const manifest of provider.manifests) this.labelled.set(manifest, withLabels(manifest, named))
  }

  /** Gives the name under which the cluster is to know the provider. */
  private async register(provider: Provider, {object: wanted, origin}: Manifest): Promise<ProviderName> {
    const {client, set, signal} = this.context
    const {namespace = set.inventory.namespace, name} = keyOf(wanted)
    const [resource] = this.served.get(PROVIDER_RECORD) ?? []
    const [found, records] = await Promise.all([
      client.get(Deployments, {namespace, name}, {signal}).catch(asRefusal),
      this.list(resource, namespace),
    ])
    const live = found instanceof ApiError ? undefined : (found as AnyObject | undefined)
    const controller = {namespace, wanted, live}
    const recordOf = (label: string | undefined): AnyObject | undefined =>
      records?.find(({metadata}) => metadata.namespace === namespace && metadata.name === label)
    // clusterctl names a provider as its user's configuration does, whatever the file says.
    const record = recordOf(live && providerLabelOf(live)) ?? recordOf(clusterctlName(provider))
    const named = record
      ? {
          name: textAt(record, 'providerName') ?? provider.name,
          type: providerType(textAt(record, 'type')) ?? provider.type,
        }
      : provider
    const isRecordedElsewhere = await this.checkRivals(named, controller, records ?? [])
    // clusterctl stops working once it has two records of one provider.
    if (!resource || !records || (isRecordedElsewhere && !record)) return named
    const object = this.record({...provider, ...named}, controller, resource, record)
    if (object) this.records.push({object, origin})
    return named
  }

  private record(
    provider: Provider,
    {namespace, wanted, live}: Controller,
    {group, kind, versions}: Resource,
    stored: AnyObject | undefined,
  ): Manifest['object'] | undefined {
    const name = clusterctlName(provider)
    const recorded = textAt(stored, 'version')
    const version = provider.version ?? recorded
    if (!provider.version && stored && !sameJson(imagesOf(wanted), imagesOf(live))) {
      this.refusals.push(
        `clusterctl's record says that ${name} is at ${recorded}. The input changes its image, and does not tell its version. Give --provider-version VERSION.`,
      )
    }
    if (!version || !provider.type) {
      const cause = provider.type
        ? 'version. --provider-version gives it'
        : `type. A label such as ${PROVIDER_LABEL}: bootstrap-${name} gives it`
      this.notices.push(
        `clusterctl gets no Provider record of ${name}, because the input does not tell its ${cause}.`,
      )
      return undefined
    }
    const labels = {[PROVIDER_LABEL]: name, [CLUSTERCTL_LABEL]: '', [`${CLUSTERCTL_LABEL}/core`]: 'inventory'}
    return {
      apiVersion: `${group}/${versions[0]}`,
      kind,
      metadata: {namespace, name, labels},
      providerName: provider.name,
      type: provider.type.kind,
      version,
    }
  }

  /** Says whether clusterctl has a record of the provider in another namespace. */
  private async checkRivals(
    {name, type}: ProviderName,
    {namespace, live}: Controller,
    records: readonly AnyObject[],
  ): Promise<boolean> {
    const {set, allowSecondController} = this.context
    const types = type ? [type] : PROVIDER_TYPES
    const labels = types.map((each) => clusterctlName({name, type: each}))
    const labelSelector = `${CLUSTERCTL_LABEL},${PROVIDER_LABEL} in (${labels.join()}),!${PART_OF}`
    const [controllers = [], ...requests] = await Promise.all([
      live ? [] : this.list(Deployments, undefined, labelSelector),
      ...types.map(({kind}) => this.list(this.served.get(`${kind}.${OPERATOR_GROUP}`)?.[0], namespace)),
    ])
    const isElsewhere = (object: KubeObject): boolean =>
      object.metadata.namespace !== namespace && !hasSetLabel(set, object)
    const managed = requests.flatMap((items) => items ?? []).filter(({metadata}) => metadata.name === name)
    const operated = managed.find(isElsewhere)
    const recorded = records.find((record) => labels.includes(record.metadata.name) && isElsewhere(record))
    const rival = operated ?? recorded ?? controllers.find(isElsewhere)
    const label = clusterctlName({name, type})
    if (rival) {
      const who = operated
        ? 'The Cluster API operator'
        : recorded
          ? 'clusterctl'
          : 'clusterctl or the Cluster API operator'
      const fact = `${who} runs ${label} in namespace ${rival.metadata.namespace} (${objectText(rival)})`
      if (live || allowSecondController)
        this.notices.push(`${fact}, beside this set's controller in ${namespace}.`)
      else
        this.refusals.push(
          `${fact}, and this input would start a second controller in ${namespace}. Upgrade it with the tool that installed it, or give --allow-second-controller.`,
        )
    } else if (managed[0])
      this.notices.push(
        `The Cluster API operator also manages ${label} (${objectText(managed[0])}), and may undo this set's changes.`,
      )
    return recorded !== undefined
  }

  /** Looks everywhere, or at least in one namespace. Gives nothing where it may not look at all. */
  private async list<T extends KubeObject>(
    resource: Resource<T> | undefined,
    fallback?: string,
    labelSelector?: string,
  ): Promise<T[] | undefined> {
    if (!resource) return []
    const {client, signal} = this.context
    const all = await client.list(resource, {labelSelector, signal}).catch(asRefusal)
    if (!(all instanceof ApiError)) return all.items
    this.notices.push(
      `An install of this provider by clusterctl or the operator could go unnoticed. ${all.message}`,
    )
    const near = fallback ? await client.list(resource, {namespace: fallback, signal}).catch(asRefusal) : all
    return near instanceof ApiError ? undefined : near.items
  }
}

/** Labels each provider's objects as clusterctl does, adds its record, and looks for another install of it. */
export async function planInstallation(
  context: Context,
  {manifests, providers}: Input,
  catalog: Catalog,
): Promise<Installation> {
  const planner = new Planner(context, catalog)
  for (const provider of providers) await planner.add(provider)
  const {labelled, refusals, notices} = planner
  const written = new Set(planner.records.length > 0 ? manifests.map(({object}) => identityOf(object)) : [])
  const records = planner.records.filter(({object}) => !written.has(identityOf(object)))
  return {
    manifests: [...manifests.map((manifest) => labelled.get(manifest) ?? manifest), ...records],
    refusals,
    notices,
  }
}
