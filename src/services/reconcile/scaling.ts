import type {Reconciler} from '../../engine/reconciler.js'
import {trigger} from '../../engine/trigger.js'
import {KubeadmControlPlanes, MachineDeployments, type MachineGroup} from '../../fleet/kinds.js'
import {DEPLOYMENT_LABEL} from '../../fleet/relations.js'
import {KubevirtClusters, KubevirtMachines} from '../../model/capk.js'
import {
  Clusters,
  clusterNameOf,
  hasPausedAnnotation,
  isControlPlaneMachine,
  type Machine,
  Machines,
  referredName,
} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {isDeleting, type KubeObject} from '../../model/object.js'
import {type Next, type Plan, waiting} from '../../model/plan.js'
import type {Reader} from '../../model/reader.js'
import type {Resource} from '../../model/resource.js'
import {ifPresent} from '../../model/seen.js'
import {byCluster, within} from '../../reconcilers/shared/indexes.js'
import {getBeside, getCluster} from '../../reconcilers/shared/observe.js'
import {membersOf} from '../../reconcilers/shared/triggers.js'
import {rolloutOf} from './rollout.js'
import type {Targets} from './targets.js'

/** Which Machines Cluster API still owes a cluster. What cannot be read holds nothing up. */
async function shortfallOf(reader: Reader, subject: KubeObject): Promise<Next | undefined> {
  const clusterName = clusterNameOf(subject)
  const query = {
    namespace: subject.metadata.namespace,
    where: [byCluster, within(subject, clusterName)],
  } as const
  const members = async <T extends KubeObject>(resource: Resource<T>): Promise<readonly T[] | undefined> =>
    ifPresent(await reader.list<T>(MANAGEMENT, resource, query))
  const cluster = ifPresent(await getCluster(reader, subject, clusterName))
  const controlPlaneName = referredName(cluster?.spec?.controlPlaneRef, KubeadmControlPlanes)
  const [machines, provided, deployments = [], controlPlane] = await Promise.all([
    members(Machines),
    members(KubevirtMachines),
    members(MachineDeployments),
    getBeside(reader, KubeadmControlPlanes, subject, controlPlaneName).then(ifPresent),
  ])
  // A machine that is not ready keeps the run going by itself, or is the reason why no more will come.
  if (!machines || !provided?.every(({status}) => status?.ready)) return undefined

  const names = new Set(provided.map(({metadata}) => metadata.name))
  const arrived = machines.filter((machine) => {
    const name = referredName(machine.spec.infrastructureRef, KubevirtMachines)
    return !isDeleting(machine) && (name === undefined || names.has(name))
  })
  const isIn = (group: MachineGroup, machine: Machine): boolean =>
    group === controlPlane
      ? isControlPlaneMachine(machine)
      : machine.metadata.labels?.[DEPLOYMENT_LABEL] === group.metadata.name
  for (const group of controlPlane ? [controlPlane, ...deployments] : deployments) {
    const {replicas = 1, paused} = group.spec ?? {}
    if (paused || isDeleting(group) || hasPausedAnnotation(group)) continue
    const count = arrived.filter((machine) => isIn(group, machine)).length
    const title = `${group.kind} ${group.metadata.name}`
    const message =
      count < replicas
        ? `Cluster API has made ${count} of the ${replicas} Machines of ${title}.`
        : rolloutOf(
            group,
            machines.filter((machine) => isIn(group, machine)),
          )
    if (message) return waiting('WaitingForMachines', message)
  }
  return undefined
}

function awaiting(
  inner: Reconciler,
): Reconciler<KubeObject, {facts: unknown; shortfall?: Next}, Plan & {readonly own: Plan}> {
  const growth = [Machines, KubevirtMachines, MachineDeployments, KubeadmControlPlanes].map((resource) =>
    trigger<KubeObject>({
      role: 'management',
      resource,
      via: byCluster.name,
      keys: (object, memory) => membersOf(KubevirtClusters)(within(object, clusterNameOf(object)), memory),
    }),
  )
  return {
    ...inner,
    triggers: [...inner.triggers, ...growth],
    async observe(observer, subject, asked) {
      const [facts, shortfall] = await Promise.all([
        inner.observe(observer, subject, asked),
        isDeleting(subject) ? undefined : shortfallOf(observer, subject),
      ])
      return {facts, shortfall}
    },
    plan({facts, shortfall}, now) {
      const own = inner.plan(facts, now)
      return {...own, own, next: (own.next.is === 'settled' && shortfall) || own.next}
    },
    report: ({facts}, {own}, outcomes, now) => inner.report(facts, own, outcomes, now),
  }
}

/** For `--wait` on whole clusters: a KubevirtCluster is not settled while Machines are still to come or go. */
export function awaitingMachines({reconcilers, targets, selector}: Targets): readonly Reconciler[] {
  const isWhole = targets.length > 0 ? targets.every(({resource}) => resource === Clusters) : !selector
  if (!isWhole || !reconcilers.some(({resource}) => resource === KubevirtMachines)) return reconcilers
  return reconcilers.map((each) => (each.resource === KubevirtClusters ? awaiting(each) : each))
}
