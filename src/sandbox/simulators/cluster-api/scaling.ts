import {randomInt} from 'node:crypto'
import {
  CONTROL_PLANE_LABEL,
  type ContractReference,
  isInfrastructureReady,
  isV1beta1,
} from '../../../model/cluster-api.js'
import {beside, groupOf, isDeleting, type KubeObject, keyOf, type Labels} from '../../../model/object.js'
import {qualifiedName} from '../../../model/resource.js'
import type {ControlPlane, MachineGroup, MachineSpec, Template} from '../kinds.js'
import {controlledBy, referenceTo} from '../site.js'
import {adopt, clusterLabel, referred, type Turn} from './core.js'
import {machineSpecOf} from './group-status.js'
import {CLEANUP_HOOK, MACHINE_FINALIZER} from './machine-deletion.js'
import {asCoreKind} from './status.js'

const NAME_LETTERS = 'bcdfghjklmnpqrstvwxz2456789'
const LONGEST_PREFIX = 57

function generatedName({metadata}: KubeObject): string {
  const suffix = Array.from({length: 5}, () => NAME_LETTERS[randomInt(NAME_LETTERS.length)]).join('')
  return `${metadata.name.slice(0, LONGEST_PREFIX)}-${suffix}`
}

/** What each Machine of one owner is made from. */
interface Mould {
  readonly owner: KubeObject
  readonly labels: Labels
  readonly annotations?: Labels
  readonly spec: MachineSpec
  /** A control plane carries its KubeadmConfig, where a MachineSet names a template. */
  readonly config?: object
}

function contractReference(from: KubeObject, to: KubeObject): ContractReference {
  const {apiVersion = '', kind} = to
  return isV1beta1(asCoreKind(from))
    ? {apiVersion, kind, ...keyOf(to)}
    : {apiGroup: groupOf(apiVersion), kind, name: to.metadata.name}
}

async function addMachine(turn: Turn, {owner, labels, annotations, spec, config}: Mould): Promise<void> {
  const {cluster, unfinished} = turn
  const infraTemplate = referred(turn.infraTemplates, owner, spec.infrastructureRef)
  const configTemplate = referred(turn.configTemplates, owner, spec.bootstrap?.configRef)
  if (!infraTemplate || (spec.bootstrap?.configRef && !configTemplate)) return

  const ownerId = owner.metadata.uid ?? ''
  const name = unfinished.get(ownerId) ?? generatedName(owner)
  unfinished.set(ownerId, name)
  const metadata = {
    ...beside(owner, name),
    labels: {...labels, ...clusterLabel(cluster)},
    ownerReferences: [referenceTo(owner)],
  }
  const cloneOf = (source: KubeObject & {readonly spec?: {readonly template?: Template}}) => {
    const {metadata: own, spec: cloned = {}} = source.spec?.template ?? {}
    const origin = {
      ...own?.annotations,
      'cluster.x-k8s.io/cloned-from-name': source.metadata.name,
      'cluster.x-k8s.io/cloned-from-groupkind': qualifiedName({
        plural: source.kind ?? '',
        group: groupOf(source.apiVersion ?? ''),
      }),
    }
    return {
      metadata: {...metadata, labels: {...own?.labels, ...metadata.labels}, annotations: origin},
      spec: cloned,
    }
  }
  const provider = await turn.infraMachines.ensure(cloneOf(infraTemplate))
  const configBody = configTemplate ? cloneOf(configTemplate) : config && {metadata, spec: config}
  const configRef =
    configBody && contractReference(owner, await turn.configs.ensure(withoutEmptySpec(configBody)))
  await turn.machines.ensure({
    metadata: {
      ...metadata,
      annotations,
      finalizers: [MACHINE_FINALIZER],
      ownerReferences: [controlledBy(owner)],
    },
    spec: {
      ...spec,
      clusterName: cluster.metadata.name,
      infrastructureRef: contractReference(owner, provider),
      bootstrap: {...spec.bootstrap, configRef},
    },
  })
  unfinished.delete(ownerId)
}

/** v1beta2 refuses an empty one. */
function withoutEmptySpec({metadata, spec}: KubeObject & {readonly spec: object}) {
  return {metadata, spec: Object.keys(spec).length > 0 ? spec : undefined}
}

/** Moves one Machine towards the wanted number. Its event brings the next turn. */
async function scale(turn: Turn, mould: Mould, wanted: number, mayAdd: boolean): Promise<void> {
  const owned = turn.machines.ownedBy(mould.owner)
  const staying = owned.filter((machine) => !isDeleting(machine))
  const surplus = staying[wanted]
  if (surplus) await turn.machines.delete(surplus)
  else if (staying.length < wanted && mayAdd) await addMachine(turn, mould)
}

export async function tendControlPlane(turn: Turn, found: ControlPlane): Promise<void> {
  const {cluster, controlPlanes, machines} = turn
  const owner = await adopt(controlPlanes, found, cluster, controlledBy(cluster))
  const {replicas = 1, kubeadmConfigSpec = {}, machineTemplate} = owner.spec
  const labels = {
    ...machineTemplate.metadata?.labels,
    [CONTROL_PLANE_LABEL]: '',
    'cluster.x-k8s.io/control-plane-name': owner.metadata.name,
  }
  const annotations = {[CLEANUP_HOOK]: ''}
  const mayAdd = isInfrastructureReady(cluster) && machines.ownedBy(owner).every(isInfrastructureReady)
  await scale(
    turn,
    {owner, labels, annotations, spec: machineSpecOf(owner), config: kubeadmConfigSpec},
    replicas,
    mayAdd,
  )
}

export async function tendSet(turn: Turn, owner: MachineGroup): Promise<void> {
  const {replicas = 1, template} = owner.spec
  const labels = {...template?.metadata?.labels, 'cluster.x-k8s.io/set-name': owner.metadata.name}
  await scale(turn, {owner, labels, spec: template?.spec ?? {}}, replicas, true)
}

/** One MachineSet each: a changed template reaches new Machines only, with no rollout. */
export async function tendDeployment(turn: Turn, found: MachineGroup): Promise<void> {
  const {cluster, deployments, sets} = turn
  const owner = await adopt(deployments, found, cluster, referenceTo(cluster))
  const {replicas = 1, clusterName, template} = owner.spec
  const labels = {
    ...template?.metadata?.labels,
    ...clusterLabel(cluster),
    'cluster.x-k8s.io/deployment-name': owner.metadata.name,
  }
  const spec = {
    clusterName,
    replicas,
    selector: {matchLabels: labels},
    template: {...template, metadata: {labels}},
  }
  const [set] = sets.ownedBy(owner)
  if (!set) {
    await sets.ensure({
      metadata: {...beside(owner, generatedName(owner)), labels, ownerReferences: [controlledBy(owner)]},
      spec,
    })
    return
  }
  await sets.patch(set, {spec})
}
