import {childController} from '../kube/abort.js'
import {KubevirtClusters, KubevirtMachines} from '../model/capk.js'
import {
  Clusters,
  clusterNameOf,
  type Machine,
  MachinePools,
  Machines,
  referredName,
} from '../model/cluster-api.js'
import {MANAGEMENT} from '../model/cluster-ref.js'
import {BadInput, Failure} from '../model/failure.js'
import {beside, type KubeObject, keyOf, keyText, type ObjectKey, ownerOf} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {ifPresent} from '../model/seen.js'
import type {Selector} from '../model/selector.js'
import {getBeside} from '../reconcilers/shared/observe.js'
import type {ClusterCache} from '../watch/cluster-cache.js'
import {clusterBranch, DEPLOYMENT_LABEL, type Members, noMembers, POOL_LABEL} from './cluster-branch.js'
import {Inquiry, type InquiryOptions} from './inquiry.js'
import {MachineDeployments} from './kinds.js'
import {type Description, WORST_FIRST} from './tree.js'

export const DESCRIBED = {
  Cluster: Clusters,
  Machine: Machines,
  KubevirtCluster: KubevirtClusters,
  KubevirtMachine: KubevirtMachines,
  MachineDeployment: MachineDeployments,
  MachinePool: MachinePools,
} as const

interface ObjectFocus extends Required<ObjectKey> {
  readonly kind: keyof typeof DESCRIBED
}

/** One object, or every Cluster of a namespace. Without a namespace, those of all. */
export type Focus =
  ObjectFocus | {readonly kind: 'Namespace'; readonly namespace?: string; readonly selector?: Selector}

const NO_CLUSTER = '(none)'

async function mustGet<T extends KubeObject>(
  {lookout, commands}: Inquiry,
  resource: Resource<T>,
  {namespace, name}: ObjectFocus,
): Promise<T> {
  const seen = await lookout.get(MANAGEMENT, resource, {namespace, name})
  if (seen.is === 'present') return seen.value
  if (seen.is === 'unknown') throw new Failure(seen.message)
  throw new BadInput(
    `${resource.kind} ${namespace}/${name} does not exist on the management cluster.`,
    `See what does with \`${commands.kubectl('get', `${resource.plural}.${resource.group}`, '-A')}\`.`,
  )
}

function clusterKeyOf(object: KubeObject): ObjectKey {
  return beside(object, clusterNameOf(object) ?? NO_CLUSTER)
}

/** One list for each kind, sorted into Clusters. Only Machines are indispensable. */
async function listMembers(inquiry: Inquiry, namespace: string | undefined): Promise<Map<string, Members>> {
  const list = async <T extends KubeObject>(
    resource: Resource<T>,
    isNeeded = false,
  ): Promise<readonly T[]> => {
    const listed = await inquiry.lookout.list(MANAGEMENT, resource, {namespace})
    if (listed.is === 'present') return listed.value
    if (isNeeded) throw new Failure(listed.message)
    if (listed.why !== 'not-served')
      inquiry.noteGap(`${resource.kind}s may be missing here. ${listed.message}`)
    return []
  }
  const [clusters, machines, deployments, pools, kubevirtMachines, providers] = await Promise.all([
    list(Clusters, inquiry.breadth === 'namespace'),
    list(Machines, true),
    list(MachineDeployments),
    list(MachinePools),
    list(KubevirtMachines),
    list(KubevirtClusters),
  ])
  const all = new Map<string, Members>()
  const membersOf = (key: ObjectKey): Members => {
    const members = all.get(keyText(key)) ?? noMembers(key, true)
    all.set(keyText(key), members)
    return members
  }
  const referred = (
    resource: Resource,
    holders: readonly (Pick<Machine, 'metadata'> & {spec?: Pick<Machine['spec'], 'infrastructureRef'>})[],
  ): Set<string> =>
    new Set(
      holders.map((holder) =>
        keyText(beside(holder, referredName(holder.spec?.infrastructureRef, resource) ?? '')),
      ),
    )
  const [ownedMachines, ownedClusters] = [
    referred(KubevirtMachines, machines),
    referred(KubevirtClusters, clusters),
  ]
  for (const cluster of clusters) membersOf(keyOf(cluster))
  for (const machine of machines) membersOf(clusterKeyOf(machine)).machines.push(machine)
  for (const deployment of deployments) membersOf(clusterKeyOf(deployment)).deployments.push(deployment)
  for (const pool of pools) membersOf(clusterKeyOf(pool)).pools.push(pool)
  for (const stray of kubevirtMachines)
    if (!ownedMachines.has(keyText(stray.metadata))) membersOf(clusterKeyOf(stray)).strays.push(stray)
  for (const provider of providers)
    if (!ownedClusters.has(keyText(provider.metadata)))
      membersOf(clusterKeyOf(provider)).providers.push(provider)
  return all
}

async function aroundMachine({lookout}: Inquiry, machine: Machine): Promise<Members> {
  const name = machine.metadata.labels?.[DEPLOYMENT_LABEL]
  const key = clusterKeyOf(machine)
  // The Cluster is read now only so that it is not read after.
  const [seen] = await Promise.all([
    getBeside(lookout, MachineDeployments, machine, name),
    lookout.get(MANAGEMENT, Clusters, key),
  ])
  const deployment = ifPresent(seen)
  return {...noMembers(key, false), machines: [machine], deployments: deployment ? [deployment] : []}
}

async function membersFor(inquiry: Inquiry, focus: Focus): Promise<Members[]> {
  const {lookout} = inquiry
  if (focus.kind === 'Namespace') {
    const all = [...(await listMembers(inquiry, focus.namespace))].sort(([a], [b]) => (a < b ? -1 : 1))
    const chosen = await Promise.all(
      all.map(async ([, members]) => {
        const labels = ifPresent(await lookout.get(MANAGEMENT, Clusters, members.key))?.metadata.labels
        return (focus.selector?.(labels) ?? true) ? [members] : []
      }),
    )
    return chosen.flat()
  }
  if (focus.kind === 'Machine') return [await aroundMachine(inquiry, await mustGet(inquiry, Machines, focus))]
  if (focus.kind === 'KubevirtMachine') {
    const provider = await mustGet(inquiry, KubevirtMachines, focus)
    const machine = ifPresent(await getBeside(lookout, Machines, provider, ownerOf(provider, Machines)?.name))
    return [
      machine
        ? await aroundMachine(inquiry, machine)
        : {...noMembers(clusterKeyOf(provider), false), strays: [provider]},
    ]
  }
  const [object, all] = await Promise.all([
    mustGet<KubeObject>(inquiry, DESCRIBED[focus.kind], focus),
    listMembers(inquiry, focus.namespace),
  ])
  const key = focus.kind === 'Cluster' ? keyOf(object) : clusterKeyOf(object)
  const members = all.get(keyText(key)) ?? noMembers(key, true)
  if (focus.kind === 'Cluster' || focus.kind === 'KubevirtCluster') return [members]
  const isPool = focus.kind === 'MachinePool'
  const isIt = ({metadata}: KubeObject): boolean => metadata.name === focus.name
  return [
    {
      ...noMembers(key, false),
      machines: members.machines.filter(
        ({metadata}) => metadata.labels?.[isPool ? POOL_LABEL : DEPLOYMENT_LABEL] === focus.name,
      ),
      ...(isPool ? {pools: members.pools.filter(isIt)} : {deployments: members.deployments.filter(isIt)}),
    },
  ]
}

/** The tree and the blockers of an object or a namespace, across the management, infra and workload clusters. */
export async function describeFleet(
  cache: ClusterCache,
  focus: Focus,
  options: InquiryOptions,
): Promise<Description> {
  const ending = childController(options.signal)
  const isMachine = focus.kind === 'Machine' || focus.kind === 'KubevirtMachine'
  const breadth = focus.kind === 'Namespace' ? 'namespace' : isMachine ? 'machine' : 'cluster'
  const inquiry = new Inquiry(cache, {...options, signal: ending.signal}, breadth)
  try {
    const branches = await Promise.all(
      (await membersFor(inquiry, focus)).map((members) => clusterBranch(inquiry, members)),
    )
    const blockers = branches.flatMap((branch) => branch.blockers)
    blockers.sort((a, b) => WORST_FIRST.indexOf(a.severity) - WORST_FIRST.indexOf(b.severity))
    return {tree: branches.map(({node}) => node), blockers, notices: await inquiry.notices()}
  } finally {
    ending.abort()
  }
}
