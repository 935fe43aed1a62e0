// What the files would have Cluster API build: each cluster, with its groups of like machines.
import {type Found, ifFound} from '../../fleet/graph.js'
import * as kinds from '../../fleet/kinds.js'
import type {ManifestGraph} from '../../fleet/manifests.js'
import {groupOfMachine, RELATIONS} from '../../fleet/relations.js'
import {CAPK_GROUP, KubevirtMachineTemplates} from '../../model/capk.js'
import {CONTROL_PLANE_LABEL, isControlPlaneMachine, type Machine} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {groupKind} from '../../model/group-kind.js'
import {keyText} from '../../model/object.js'
import {objectText} from '../analyzer.js'
import {Field} from './field.js'
import {type Use, type Variables, withPatches} from './patches.js'
import {classOf, follow, MACHINE_SOURCES, templateIn} from './references.js'

const TOPOLOGY_OWNED = 'topology.cluster.x-k8s.io/owned'
const TOPOLOGY_DEPLOYMENT = 'topology.cluster.x-k8s.io/deployment-name'
const WORKER_KINDS = [kinds.MachineDeployments, kinds.MachinePools, kinds.MachineSets, kinds.Machines]

/** A control plane, a deployment or a single Machine. */
export interface Group {
  readonly title: string
  /** What the names of its machines start with. */
  readonly name: string
  readonly isControlPlane: boolean
  /** Where it is defined. */
  readonly root: Field
  readonly replicas: Field
  readonly wanted: number
  /** How many Machines it has already. Nothing, where they cannot be counted. */
  readonly existing?: number
  readonly version: Field
  /** The spec of its KubevirtMachines. */
  readonly machine?: Field
}

export interface Blueprint {
  readonly name: string
  readonly namespace?: string
  /** Missing for a ClusterClass, or a template, that no cluster is known to use. */
  readonly cluster?: Field
  readonly clusterClass?: Field
  /** The KubevirtCluster, or its template's `spec.template`. */
  readonly provider?: Field
  /** The control plane, or its template's `spec.template`. */
  readonly controlPlane?: Field
  readonly groups: readonly Group[]
  /** Those that the cluster has already. Nothing, where they cannot be read. */
  readonly machines?: readonly Machine[]
}

const ifKubevirt = (object: Field | undefined): Field | undefined =>
  object?.of.resource.group === CAPK_GROUP && /^Kubevirt/.test(object.of.resource.kind) ? object : undefined

/** What a template would be cloned into, or the object itself. */
const cloned = (object: Field | undefined): Field | undefined =>
  object?.of.resource.kind.endsWith('Template') ? object.at('spec', 'template') : object

function groupOf(root: Field, graph: ManifestGraph, isControlPlane: boolean): Group {
  const replicas = root.at('spec', 'replicas')
  const isTemplate = root.of.resource === KubevirtMachineTemplates
  const source = isTemplate ? root : follow(root.first(...MACHINE_SOURCES), graph)?.target
  return {
    ...{title: objectText(root.of), name: root.of.key.name, root, replicas},
    isControlPlane: isControlPlane || root.at('metadata', 'labels', CONTROL_PLANE_LABEL).isSet,
    wanted: isTemplate ? 0 : (replicas.count ?? 1),
    version: root.first('spec.version', 'spec.template.spec.version'),
    machine: cloned(ifKubevirt(source))?.at('spec'),
  }
}

/** Without a Cluster, no variable is known. */
function variablesOf(cluster: Field | undefined, clusterClass: Field, part: Field): Variables {
  return (path) => {
    const [name, ...inner] = path.split('.')
    if (!cluster) return undefined
    if (path === 'builtin.cluster.name') return cluster.at('metadata', 'name')
    if (path === 'builtin.cluster.namespace') return cluster.at('metadata', 'namespace')
    if (/^builtin\.(cluster\.topology|controlPlane|machineDeployment)\.version$/.test(path))
      return cluster.at('spec', 'topology', 'version')
    const named = (list: readonly Field[]): Field | undefined =>
      list.find((one) => one.at('name').text === name)
    const given = named([...part.all('variables.overrides.*'), ...cluster.all('spec.topology.variables.*')])
    const schema = named(clusterClass.all('spec.variables.*'))?.at('schema', 'openAPIV3Schema')
    const value = (given?.at('value') ?? schema?.at('default'))?.at(...inner)
    const fallback = schema?.at(...inner.flatMap((step) => ['properties', step]), 'default')
    // A field's default counts only within a variable that has a value.
    return !value?.isSet && given && fallback?.isSet ? fallback : value
  }
}

function fromClass(
  clusterClass: Field,
  cluster: Field | undefined,
  graph: ManifestGraph,
  machines: Blueprint['machines'],
): Blueprint {
  const spec = clusterClass.at('spec')
  const {name, namespace} = (cluster ?? clusterClass).of.key
  const topology = (cluster ?? clusterClass).at('spec', 'topology')
  const templateAt = (reference: Field, use: Use, part: Field): Field | undefined => {
    const template = follow(reference, graph)?.target
    return template && withPatches(template, clusterClass, use, variablesOf(cluster, clusterClass, part))
  }
  const group = (root: Field, label: string | undefined, reference: Field, use: Use): Group => ({
    title: `${label ? `the workers ${label}` : 'the control plane'} of ${objectText(root.of)}`,
    name: label ? `${name}-${label}` : name,
    isControlPlane: !label,
    root,
    replicas: root.at('replicas'),
    wanted: cluster ? (root.at('replicas').count ?? 1) : 0,
    existing: machines?.filter((machine) =>
      label ? machine.metadata.labels?.[TOPOLOGY_DEPLOYMENT] === label : isControlPlaneMachine(machine),
    ).length,
    version: topology.at('version'),
    machine: cloned(ifKubevirt(templateAt(reference, use, root)))?.at('spec'),
  })
  const classes = spec.all('workers.machineDeployments.*')
  const workers = (cluster ? topology.all('workers.machineDeployments.*') : classes).flatMap((root) => {
    const workerClass = root.at('class').text ?? ''
    const defined = classes.find((one) => one.at('class').text === workerClass)
    const label = root.at('name').text ?? workerClass
    return defined && label ? group(root, label, templateIn(defined, 'infrastructure'), {workerClass}) : []
  })
  const own = cluster ? topology.at('controlPlane') : spec.at('controlPlane')
  return {
    ...{name, namespace, cluster, clusterClass, machines},
    provider: cloned(
      ifKubevirt(templateAt(templateIn(spec, 'infrastructure'), 'infrastructureCluster', topology)),
    ),
    controlPlane: cloned(templateAt(templateIn(spec, 'controlPlane'), 'controlPlane', own)),
    groups: [
      group(own, undefined, templateIn(spec.at('controlPlane'), 'machineInfrastructure'), 'controlPlane'),
      ...workers,
    ],
  }
}

function fromCluster(found: Found<kinds.Cluster>, graph: ManifestGraph): Blueprint {
  const cluster = new Field(found)
  const {name, namespace} = found.key
  const stored = graph.source.stored(found)
  // A new cluster has no members but those in the files, so nothing is listed for it.
  const machines =
    stored.is === 'present'
      ? graph.all(RELATIONS.machines, found)?.flatMap((machine) => ifFound(machine)?.value ?? [])
      : stored.is === 'absent'
        ? []
        : undefined
  const written = graph.source.written.filter(
    (one) =>
      WORKER_KINDS.some((kind) => kind === one.resource) &&
      one.key.namespace === namespace &&
      new Field(one).at('spec', 'clusterName').text === name,
  )
  const live = stored.is === 'present' ? graph.found(RELATIONS.deployments, found) : []
  const members = [...written, ...live.filter((one) => !graph.source.locate(one))].filter(
    // What another object makes is counted with that object.
    ({value: {metadata}}) =>
      metadata.labels?.[TOPOLOGY_OWNED] === undefined &&
      !metadata.ownerReferences?.some(({controller}) => controller),
  )
  const counted = (group: Group): Group => {
    const {resource, key} = group.root.of
    const isMember = (machine: Machine): boolean => {
      if (resource === kinds.Machines) return machine.metadata.name === key.name
      if (group.isControlPlane) return isControlPlaneMachine(machine)
      const holder = groupOfMachine(machine, undefined)
      return holder?.kind === resource.kind && holder.name === key.name
    }
    return {...group, existing: machines?.filter(isMember).length}
  }
  const workers = members.map((member) => counted(groupOf(new Field(member), graph, false)))
  const clusterClass = classOf(cluster, graph)?.target
  if (clusterClass) {
    const blueprint = fromClass(clusterClass, cluster, graph, machines)
    return {...blueprint, groups: [...blueprint.groups, ...workers]}
  }
  const controlPlane = follow(cluster.at('spec', 'controlPlaneRef'), graph)?.target
  return {
    ...{name, namespace, cluster, controlPlane, machines},
    provider: ifKubevirt(follow(cluster.at('spec', 'infrastructureRef'), graph)?.target),
    groups: [...(controlPlane ? [counted(groupOf(controlPlane, graph, true))] : []), ...workers],
  }
}

const idOf = ({resource, key}: Found): string => `${groupKind(resource)} ${keyText(key)}`
const isControlPlane = ({resource}: Found): boolean =>
  resource.group === kinds.KubeadmControlPlanes.group && !resource.kind.endsWith('Template')

function partsOf({cluster, clusterClass, provider, controlPlane, groups}: Blueprint): Found[] {
  const fields = [
    cluster,
    clusterClass,
    provider,
    controlPlane,
    ...groups.flatMap((one) => [one.root, one.machine]),
  ]
  return fields.flatMap((field) => field?.of ?? [])
}

/** Whether the files hold any of these fields, or a reference on the way to one. */
export function isWritten(graph: ManifestGraph, ...fields: readonly (Field | undefined)[]): boolean {
  return fields.some((field) => field?.origins.some(({of}) => graph.source.locate(of)))
}

/** Every cluster that the files define or change, and then what they hold for no known cluster. */
export function blueprintsOf(graph: ManifestGraph): Blueprint[] {
  const {written} = graph.source
  const blueprints: Blueprint[] = []
  const used = new Set<string>()
  const add = (blueprint: Blueprint): void => {
    blueprints.push(blueprint)
    for (const part of partsOf(blueprint)) used.add(idOf(part))
  }
  const isLoose = (object: Found): boolean => !used.has(idOf(object))
  const looseOf = (...resources: readonly unknown[]): Found[] =>
    written.filter((one) => resources.includes(one.resource) && isLoose(one))

  for (const object of written) {
    const field = new Field(object)
    const name = object.resource === kinds.Clusters ? object.key.name : field.at('spec', 'clusterName').text
    const isMember =
      object.resource === kinds.Clusters || WORKER_KINDS.some((kind) => kind === object.resource)
    const cluster = name && isMember && ifFound(graph.get(MANAGEMENT, kinds.Clusters, {...object.key, name}))
    if (cluster && isLoose(cluster)) add(fromCluster(cluster, graph))
  }

  // These do not name their cluster, so the namespace's clusters are asked whether they use them.
  const unnamed = [
    ...looseOf(kinds.KubevirtClusters, KubevirtMachineTemplates, kinds.ClusterClasses),
    ...written.filter((one) => isControlPlane(one) && isLoose(one)),
  ]
  const wanted = new Set(unnamed.map(idOf))
  for (const namespace of new Set(unnamed.map(({key}) => key.namespace)))
    for (const cluster of graph.list(MANAGEMENT, kinds.Clusters, {namespace})?.filter(isLoose) ?? []) {
      const blueprint = fromCluster(cluster, graph)
      if (partsOf(blueprint).some((part) => wanted.has(idOf(part)))) add(blueprint)
    }

  // A class is also judged alone, for the worker classes that no cluster uses yet.
  for (const object of written.filter(({resource}) => resource === kinds.ClusterClasses)) {
    const alone = fromClass(new Field(object), undefined, graph, [])
    const groups = alone.groups.filter(({machine}) => machine && isLoose(machine.of))
    if (isLoose(object) || groups.length > 0) add({...alone, groups})
  }
  const addAlone = (object: Found): void => {
    const root = new Field(object)
    const controlPlane = isControlPlane(object) ? root : undefined
    add({...object.key, controlPlane, groups: [groupOf(root, graph, Boolean(controlPlane))]})
  }
  for (const object of written.filter((one) => isControlPlane(one) && isLoose(one))) addAlone(object)
  for (const object of looseOf(...WORKER_KINDS)) addAlone(object)
  for (const object of looseOf(KubevirtMachineTemplates)) addAlone(object)
  for (const object of looseOf(kinds.KubevirtClusters))
    add({...object.key, provider: new Field(object), groups: []})
  return blueprints
}
