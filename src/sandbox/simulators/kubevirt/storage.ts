import type {InstanceSpec} from '../../../model/kubevirt.js'
import {beside, isDeleting, type KubeObject, keyText} from '../../../model/object.js'
import type {Index} from '../../../model/reader.js'
import {hasFault} from '../../faults.js'
import {type Claim, Claims, StorageClasses, type Vm} from '../kinds.js'
import type {Simulator} from '../simulator.js'
import {controlledBy, type Site, type Table} from '../site.js'
import {record, type Turn} from './host.js'

const DEFAULT_CLASS = 'standard'
const MISSING_CLASS = 'fast'
const STRAY_VOLUME = 'sandbox-data'
const PROTECTION = 'kubernetes.io/pvc-protection'

export const isBound = (claim: Claim | undefined): boolean => claim?.status?.phase === 'Bound'

/** The claims that a launcher pod mounts. A DataVolume's claim has its name. */
export function claimNamesOf({volumes = []}: InstanceSpec = {}): string[] {
  return volumes.flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? volume.dataVolume?.name ?? [])
}

export const byClaim: Index<Vm> = {
  name: 'claim',
  valuesOf: (vm) =>
    [
      ...claimNamesOf(vm.spec.template?.spec),
      ...(vm.spec.dataVolumeTemplates?.flatMap(({metadata}) => metadata?.name ?? []) ?? []),
    ].map((name) => keyText(beside(vm, name))),
}

export function ensureClaim(
  {claims}: Turn,
  owner: KubeObject,
  name: string,
  spec?: Claim['spec'],
): Promise<Claim> {
  return claims.ensure({
    metadata: {...beside(owner, name), ownerReferences: [controlledBy(owner)]},
    spec: {
      accessModes: ['ReadWriteMany'],
      storageClassName: spec?.storageClassName ?? DEFAULT_CLASS,
      resources: spec?.resources ?? {requests: {storage: '1Gi'}},
    },
  })
}

/** For as long as it has the fault `no-storage-class`, a VM has one more volume, on a claim of a missing class. */
export async function keepStrayClaim(turn: Turn, vm: Vm): Promise<Vm> {
  const volumes = vm.spec.template?.spec?.volumes ?? []
  const others = volumes.filter(({name}) => name !== STRAY_VOLUME)
  const claimName = `${vm.metadata.name}-data`
  const withVolumes = (wanted: readonly object[]): Promise<Vm> =>
    turn.vms.patch(vm, {spec: {template: {spec: {volumes: wanted}}}})
  if (isDeleting(vm)) return vm
  if (hasFault(vm, 'no-storage-class')) {
    await ensureClaim(turn, vm, claimName, {storageClassName: MISSING_CLASS})
    return withVolumes([...others, {name: STRAY_VOLUME, persistentVolumeClaim: {claimName}}])
  }
  if (others.length === volumes.length) return vm
  const [claim, vmi] = [turn.claims.get(beside(vm, claimName)), turn.vmis.get(vm.metadata)]
  if (claim) await turn.claims.delete(claim)
  if (vmi) await turn.vmis.delete(vmi)
  return withVolumes(others)
}

/** One default storage class, and a provisioner that binds each claim whose class exists. */
export async function simulateStorage(simulator: Simulator, site: Site): Promise<Table<Claim>> {
  const [claims, classes] = await Promise.all([site.table(Claims), site.table(StorageClasses)])
  await classes.ensure({
    metadata: {name: DEFAULT_CLASS, annotations: {'storageclass.kubernetes.io/is-default-class': 'true'}},
    provisioner: 'sandbox.capk.cluster.x-k8s.io',
  })
  const refused = new Set<string | undefined>()
  const wake = simulator.loop('PersistentVolumeClaim', async (key) => {
    const claim = claims.get(key)
    if (claim && isDeleting(claim)) return claims.release(claim, PROTECTION)
    if (!claim || isBound(claim)) return undefined
    const name = claim.spec.storageClassName ?? DEFAULT_CLASS
    if (classes.get({name})) return claims.setStatus(claim, {phase: 'Bound'})
    if (refused.has(claim.metadata.uid)) return undefined
    const message = `storageclass.storage.k8s.io "${name}" not found`
    await record({site}, claim, 'persistentvolume-controller', ['Warning', 'ProvisioningFailed', message])
    return refused.add(claim.metadata.uid)
  })
  claims.onChange(simulator.signal, ({metadata}) => wake(metadata))
  classes.onChange(simulator.signal, () => {
    for (const {metadata} of claims.store.all()) wake(metadata)
  })
  return claims
}
