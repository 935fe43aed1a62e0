import {KubevirtClusters, KubevirtMachines, KubevirtMachineTemplates} from '../../model/capk.js'
import {Clusters, MachinePools, Machines} from '../../model/cluster-api.js'
import {ConfigMaps, Pods, Secrets, Services} from '../../model/core.js'
import {
  beside,
  groupOf,
  hasFinalizer,
  isDeleting,
  type KubeObject,
  type OwnerReference,
} from '../../model/object.js'
import {qualifiedName, type Resource} from '../../model/resource.js'
import {allFinished} from '../until.js'
import {
  BootstrapConfigs,
  BootstrapTemplates,
  Claims,
  ControlPlanes,
  Dvs,
  MachineDeployments,
  MachineSets,
  Vmis,
  Vms,
} from './kinds.js'
import type {Simulator} from './simulator.js'
import type {Site, Table} from './site.js'

const FOREGROUND = 'foregroundDeletion'
const ORPHAN = 'orphan'

const COLLECTED: readonly Resource[] = [
  ...[Secrets, ConfigMaps, Services, Pods],
  ...[
    Clusters,
    Machines,
    MachinePools,
    MachineDeployments,
    MachineSets,
    ControlPlanes,
    BootstrapConfigs,
    BootstrapTemplates,
  ],
  ...[KubevirtClusters, KubevirtMachines, KubevirtMachineTemplates],
  ...[Vms, Vmis, Dvs, Claims],
]

type Tables = readonly Table<KubeObject>[]

function tableOf(tables: Tables, {apiVersion, kind}: OwnerReference): Table<KubeObject> | undefined {
  return tables.find(({resource}) => resource.kind === kind && resource.group === groupOf(apiVersion))
}

/** An owner of a kind that we do not follow counts as alive. */
async function isKeptBy(tables: Tables, object: KubeObject, owner: OwnerReference): Promise<boolean> {
  const table = tableOf(tables, owner)
  if (!table) return true
  const key = beside(object, owner.name)
  const keeps = (found: KubeObject | undefined): boolean =>
    found?.metadata.uid === owner.uid && !(isDeleting(found) && hasFinalizer(found, FOREGROUND))
  return keeps(table.get(key)) || keeps(await table.client.get(table.resource, key))
}

async function collect(tables: Tables, table: Table<KubeObject>, object: KubeObject): Promise<void> {
  if (!isDeleting(object)) {
    const owners = object.metadata.ownerReferences ?? []
    const kept = await Promise.all(owners.map((owner) => isKeptBy(tables, object, owner)))
    if (owners.length > 0 && !kept.includes(true)) await table.delete(object)
    return
  }
  const dependents = tables.flatMap((home) => home.ownedBy(object).map((dependent) => ({home, dependent})))
  const isOurs = ({uid}: OwnerReference): boolean => uid === object.metadata.uid
  if (hasFinalizer(object, ORPHAN)) {
    for (const {home, dependent} of dependents) {
      const ownerReferences = dependent.metadata.ownerReferences?.filter((owner) => !isOurs(owner))
      await home.patch(dependent, {metadata: {ownerReferences}})
    }
    return table.release(object, ORPHAN)
  }
  const isBlocked = dependents.some(
    ({dependent}) => dependent.metadata.ownerReferences?.find(isOurs)?.blockOwnerDeletion,
  )
  if (!isBlocked) await table.release(object, FOREGROUND)
}

/** Deletes objects whose owners are gone, among the kinds of a fleet that are served when it starts. */
export async function simulateGarbageCollector(simulator: Simulator, site: Site): Promise<void> {
  const served = new Set((await site.client.schemas.discovery.refresh()).resources.map(qualifiedName))
  const tables = await allFinished(
    COLLECTED.filter((kind) => served.has(qualifiedName(kind))).map((kind) => site.table(kind)),
  )
  const wakers = new Map(
    tables.map((table) => [
      table,
      simulator.loop(`collecting ${table.resource.kind}`, async (key) => {
        const object = table.get(key)
        if (object) await collect(tables, table, object)
      }),
    ]),
  )
  for (const [table, wake] of wakers) {
    table.onChange(simulator.signal, (object, {before, after}) => {
      wake(object.metadata)
      if (after && !isDeleting(after)) return
      for (const [home, wakeThere] of wakers)
        for (const dependent of home.ownedBy(object)) wakeThere(dependent.metadata)
      for (const owner of before?.metadata.ownerReferences ?? []) {
        const home = tableOf(tables, owner)
        if (home) wakers.get(home)?.(beside(object, owner.name))
      }
    })
  }
}
