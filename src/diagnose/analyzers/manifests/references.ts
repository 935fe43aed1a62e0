import * as kinds from '../../../fleet/kinds.js'
import type {ManifestGraph} from '../../../fleet/manifests.js'
import {CLUSTER_API_GROUP} from '../../../model/cluster-api.js'
import {groupKind} from '../../../model/group-kind.js'
import {someOf} from '../../../model/text.js'
import {defaultKeySecretName} from '../../../reconcilers/kubevirt-cluster/observe.js'
import {finding, objectText} from '../../analyzer.js'
import type {Blueprint} from '../../manifests/blueprint.js'
import {Field} from '../../manifests/field.js'
import {doubt, mistake, type Outcome} from '../../manifests/mistake.js'
import {classOf, follow, type Link, MACHINE_SOURCES, templateIn} from '../../manifests/references.js'

const OBJECTS = [
  ...MACHINE_SOURCES,
  'spec.controlPlaneRef',
  'spec.bootstrap.configRef',
  'spec.template.spec.bootstrap.configRef',
  'spec.remediationTemplate',
  'spec.remediation.templateRef',
]
/** An object's own spec, or its template's. */
const SPECS = ['spec', 'spec.template.spec']
const SECRETS = ['infraClusterSecretRef', 'bootstrap.dataSecretName', 'sshKeys.dataSecretName']
const SECRET_KEYS = ['files.*.contentFrom.secret', 'users.*.passwdFrom.secret'].flatMap((path) => [
  path,
  `kubeadmConfigSpec.${path}`,
])
/** Controllers make these for each cluster, before its machines need them. */
const GENERATED = ['ca', 'etcd', 'sa', 'proxy', 'kubeconfig', 'ssh-keys']

/** What the files have instead, which is most often what was meant. */
function nearMiss({vertex: {resource, key}}: Link, graph: ManifestGraph): string | undefined {
  const alike = graph.source.written.filter((one) => groupKind(one.resource) === groupKind(resource))
  const elsewhere = alike.find((one) => one.key.name === key.name)
  if (elsewhere) return `the files have it in namespace ${elsewhere.key.namespace}, not in ${key.namespace}`
  if (alike.length > 0) return `the files have ${someOf(alike.map((one) => one.key.name))}`
  const twin = graph.source.written.find(
    (one) => one.resource.kind.toLowerCase() === resource.kind.toLowerCase(),
  )
  return twin && `the files have the kind ${twin.resource.kind}, in the group ${twin.resource.group}`
}

function dangling(link: Link | undefined, graph: ManifestGraph): Outcome {
  if (!link || link.vertex.is === 'present') return undefined
  const {field, vertex} = link
  const words = nearMiss(link, graph)
  if (vertex.is === 'unknown') {
    if (vertex.why === 'not-served')
      return mistake(finding('NotServed', vertex, {problem: vertex.message, words}), field)
    const notice = `Cannot tell whether ${objectText(vertex)} exists${words ? `; ${words}` : ''}.`
    // Secrets are seldom kept with manifests. Where one could not be read, the graph has noted that.
    return {...doubt(notice, field), isDoubt: vertex.resource !== kinds.Secrets}
  }
  const reason =
    vertex.resource === kinds.ClusterClasses
      ? 'ClusterClassNotFound'
      : vertex.resource === kinds.KubevirtClusters
        ? 'KubevirtClusterNotFound'
        : field.path.includes('controlPlaneRef')
          ? 'ControlPlaneNotFound'
          : 'ReferenceNotFound'
  return mistake(finding(reason, vertex, {holder: objectText(field.of), words}), field)
}

function templatesOfClass(spec: Field): Field[] {
  const workers = ['machineDeployments', 'machinePools'].flatMap((list) => spec.all(`workers.${list}.*`))
  return [
    templateIn(spec, 'infrastructure'),
    templateIn(spec, 'controlPlane'),
    templateIn(spec.at('controlPlane'), 'machineInfrastructure'),
    ...workers.flatMap((worker) => [templateIn(worker, 'bootstrap'), templateIn(worker, 'infrastructure')]),
  ]
}

function secrets(object: Field, graph: ManifestGraph): Outcome[] {
  const within = (paths: readonly string[]): Field[] =>
    SPECS.flatMap((spec) => paths.flatMap((path) => object.all(`${spec}.${path}`)))
  // An exported KubevirtCluster names the keys that its controller makes.
  const ownKeys =
    object.of.resource === kinds.KubevirtClusters && defaultKeySecretName({metadata: object.of.key})
  const clusters = graph.source.written.filter(({resource}) => resource === kinds.Clusters)
  const isGenerated = (name?: string): boolean =>
    clusters.some(({key}) => GENERATED.some((suffix) => name === `${key.name}-${suffix}`))
  return [
    ...within(SECRETS)
      .filter(({text}) => !text || text !== ownKeys)
      .map((field) => dangling(follow(field, graph, kinds.Secrets), graph)),
    ...within(SECRET_KEYS).map((field) => {
      const link = isGenerated(field.at('name').text) ? undefined : follow(field, graph, kinds.Secrets)
      const [data, key] = [link?.target?.at('data'), field.at('key').text]
      if (!data?.isSet || !key || data.keys.includes(key)) return dangling(link, graph)
      return mistake(
        finding('SecretKeyNotFound', data.of, {key, holder: objectText(object.of)}),
        field.at('key'),
      )
    }),
  ]
}

/** Whatever an object of Cluster API or of a provider names, and nothing holds. */
export function references(graph: ManifestGraph): Outcome[] {
  return graph.source.written
    .filter(({resource}) => resource.group.endsWith(CLUSTER_API_GROUP))
    .flatMap((found) => {
      const object = new Field(found)
      const ofClass = found.resource === kinds.ClusterClasses ? templatesOfClass(object.at('spec')) : []
      const links = [
        ...[...OBJECTS.flatMap((path) => object.all(path)), ...ofClass].map((field) => follow(field, graph)),
        follow(object.at('spec', 'clusterName'), graph, kinds.Clusters),
        classOf(object, graph),
      ]
      return [...links.map((link) => dangling(link, graph)), ...secrets(object, graph)]
    })
}

/** Cluster API's webhook checks these only against a ClusterClass that is stored already. */
export function topology({cluster, clusterClass}: Blueprint): Outcome[] {
  if (!cluster || !clusterClass) return []
  const [given, spec] = [cluster.at('spec', 'topology'), clusterClass.at('spec')]
  const invalid = (field: Field, why: string, ...others: Field[]): Outcome =>
    mistake(
      finding('TopologyInvalid', cluster.of, {class: objectText(clusterClass.of), why}),
      field,
      ...others,
    )
  const undefinedIn = (used: readonly Field[], defined: readonly Field[], what: string): Outcome[] => {
    const names = defined.flatMap(({text}) => text ?? [])
    const known = names.length > 0 ? `, only ${someOf(names, 5)}` : ''
    return used.map(
      (one) =>
        !!one.text &&
        !names.includes(one.text) &&
        invalid(one, `it has no ${what} ${one.text}${known}`, spec),
    )
  }
  const set = given.all('variables.*.name')
  const overridden = ['controlPlane', 'workers.machineDeployments.*'].flatMap((part) =>
    given.all(`${part}.variables.overrides.*.name`),
  )
  // An extension may define more variables.
  const isOpenEnded = spec.all('patches.*.external').length > 0
  return [
    ...['machineDeployments', 'machinePools'].flatMap((list) =>
      undefinedIn(given.all(`workers.${list}.*.class`), spec.all(`workers.${list}.*.class`), 'worker class'),
    ),
    ...(isOpenEnded ? [] : undefinedIn([...set, ...overridden], spec.all('variables.*.name'), 'variable')),
    ...spec.all('variables.*').map((variable) => {
      const {text: name} = variable.at('name')
      const isNeeded =
        variable.at('required').value === true && !variable.at('schema', 'openAPIV3Schema', 'default').isSet
      const isMissing = isNeeded && !set.some(({text}) => text === name)
      return isMissing && invalid(given.at('variables'), `it requires the variable ${name}`, variable)
    }),
  ]
}
