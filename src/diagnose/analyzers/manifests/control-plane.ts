import {finding} from '../../analyzer.js'
import type {Blueprint} from '../../manifests/blueprint.js'
import type {Field} from '../../manifests/field.js'
import {mistake, type Outcome} from '../../manifests/mistake.js'
import {MACHINE_SOURCES} from '../../manifests/references.js'

/** The replicas of a hosted control plane are pods, with a store of their own. */
export function runsOnMachines({controlPlane, clusterClass}: Blueprint): boolean {
  return Boolean(
    clusterClass?.at('spec', 'controlPlane', 'machineInfrastructure').isSet ||
      controlPlane?.first(...MACHINE_SOURCES).isSet,
  )
}

export function etcdMembers(blueprint: Blueprint): Outcome[] {
  const group = blueprint.groups.find(({isControlPlane}) => isControlPlane)
  const external = blueprint.controlPlane?.first('spec.kubeadmConfigSpec.clusterConfiguration.etcd.external')
  if (!group || !external || external.isSet || external.isUndecided || !runsOnMachines(blueprint)) return []
  const {wanted, replicas, title} = group
  if (wanted <= 0 || wanted % 2 !== 0) return []
  const values = {count: String(wanted), group: title, fewer: String(wanted - 1)}
  return [mistake(finding('EvenEtcdMembers', replicas.of, values), replicas)]
}

function numbersOf(version: Field): number[] | undefined {
  return /^v?(\d+)\.(\d+)\.(\d+)/
    .exec(version.text ?? '')
    ?.slice(1)
    .map(Number)
}

export function versions({groups}: Blueprint): Outcome[] {
  const controlPlane = groups.find(({isControlPlane}) => isControlPlane)?.version
  const limit = controlPlane && numbersOf(controlPlane)
  if (!controlPlane || !limit) return []
  return groups.map(({title, version}) => {
    const leads = numbersOf(version)?.map((number, at) => number - (limit[at] ?? 0)) ?? []
    const place = leads.findIndex((lead) => lead !== 0)
    if (!((leads[place] ?? 0) > 0)) return undefined
    const values = {version: version.text ?? '', limit: controlPlane.text ?? ''}
    if (place < 2) return mistake(finding('WorkersTooNew', version.of, values), version, controlPlane)
    const notice = `${title} asks for ${values.version}, a later patch than the control plane's ${values.limit}. Its Nodes can join, but the control plane should go first.`
    return {notice, fields: [version, controlPlane]}
  })
}
