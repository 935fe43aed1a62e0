// What the servers themselves say to a dry run, and whether the controllers behind them are up.
import type {Found} from '../../../fleet/graph.js'
import * as kinds from '../../../fleet/kinds.js'
import {ValidatingWebhooks} from '../../../fleet/manifest-kinds.js'
import type {DryRun, ManifestGraph} from '../../../fleet/manifests.js'
import {KubevirtMachineTemplates} from '../../../model/capk.js'
import {CONTROL_PLANE_LABEL} from '../../../model/cluster-api.js'
import {type ClusterRef, MANAGEMENT} from '../../../model/cluster-ref.js'
import {differences} from '../../../model/field-diff.js'
import {type KubeObject, keyOf} from '../../../model/object.js'
import type {Resource} from '../../../model/resource.js'
import {ifPresent, type Known} from '../../../model/seen.js'
import {desiredVm, rivalCloudInitVolume} from '../../../reconcilers/kubevirt-machine/virtual-machine.js'
import {type Finding, finding, objectText} from '../../analyzer.js'
import {CONTROLLERS, controllerBehindWebhook, controllerOf, outagesOf} from '../../controllers.js'
import {Field} from '../../manifests/field.js'
import {doubt, mistake, type Outcome} from '../../manifests/mistake.js'
import {classOf} from '../../manifests/references.js'
import type {Site} from '../../manifests/sites.js'
import type {PlacedGroup} from '../../manifests/vm.js'
import {machineOf} from './template.js'

interface Trial {
  readonly resource: Resource
  readonly object: KubeObject
  /** The field that is to the object what its root is. */
  readonly template: Field
  refusal(words: string): Finding
}

function outcomesOf(graph: ManifestGraph, cluster: ClusterRef, trial: Trial, run: Known<DryRun>): Outcome[] {
  const {resource, object, template, refusal} = trial
  const at = {cluster, resource, key: keyOf(object)}
  if (run.is === 'unknown') {
    // A refusal of our rights would be the same for each object of a kind.
    const message =
      run.why === 'forbidden'
        ? `You may not dry-run ${resource.plural} on the ${cluster.role} cluster.`
        : run.message
    return [doubt(message)]
  }
  return run.value.objections.map(({is, words, path}) => {
    const field = template.at(...path)
    if (is === 'invalid') return {...mistake(refusal(words), field), isEcho: true}
    if (is === 'not-served') return mistake(finding('NotServed', at, {problem: words}), field)
    if (is === 'webhook') {
      // The analyzer of controllers speaks for those that we know.
      const isOurs = cluster.role === 'management' && controllerBehindWebhook(words)
      return !isOurs && mistake(finding('WebhookDown', at, {words}), field)
    }
    const name = object.metadata.namespace ?? ''
    const namespace = graph.source.get(cluster, kinds.Namespaces, {name})
    if (namespace.is !== 'present') {
      const missing = {cluster, resource: kinds.Namespaces, key: {name}}
      return mistake(finding('NamespaceNotFound', missing, {role: cluster.role}), field)
    }
    const {standIn} = run.value
    const notice = `Namespace ${name} does not exist yet, so its objects had`
    return standIn ? {notice: `${notice} their dry run in ${standIn}.`} : doubt(`${notice} no dry run.`)
  })
}

/** The infra cluster's word on what the reconciler would create there. */
export function ofCreation(graph: ManifestGraph, {infra}: Site, trial: Trial): Outcome[] {
  const run = graph.source.admission?.ofCreate(infra, trial.resource, trial.object)
  // An infra kubeconfig that may not create has its own finding.
  if (!run || (run.is === 'unknown' && run.why === 'forbidden' && infra.secret)) return []
  if (run.is === 'unknown' && run.why === 'not-served') {
    const at = {cluster: infra, resource: trial.resource, key: keyOf(trial.object)}
    const problem = `The VMs would be made on ${infra.secret ? 'an infra cluster' : 'the management cluster'}, which does not serve KubeVirt's ${trial.resource.plural}`
    return [mistake(finding('NotServed', at, {problem}), trial.template)]
  }
  return outcomesOf(graph, infra, trial, run)
}

export function virtualMachine(group: PlacedGroup, graph: ManifestGraph): Outcome[] {
  const {blueprint, site, isControlPlane} = group
  const subject = machineOf(group)
  const template = group.machine.at('virtualMachineTemplate')
  // The reconciler would build none, and the volume may hold secrets.
  if (template.isUndecided || rivalCloudInitVolume(subject)) return []
  const {name} = subject.metadata
  const labels: Record<string, string> = isControlPlane ? {[CONTROL_PLANE_LABEL]: ''} : {}
  const object = desiredVm({
    subject,
    machine: {metadata: {name, labels}, spec: {clusterName: blueprint.name}},
    clusterName: blueprint.name,
    key: {namespace: site.namespace, name},
    userDataName: `${name}-userdata`,
  })
  const refusal = (words: string): Finding => finding('VMCreateFailed', template.of, {words})
  return object ? ofCreation(graph, site, {resource: kinds.VirtualMachines, object, template, refusal}) : []
}

/** The webhook that stands before a kind's objects, and refuses them while it cannot be called. */
function webhookOf({plural, group}: Resource, graph: ManifestGraph): string | undefined {
  const has = (rule: Field, list: string, value: string): boolean =>
    rule.all(`${list}.*`).some(({text}) => text === value)
  // This only adds to a verdict, so a refusal to show it is no gap.
  return ifPresent(graph.source.list(MANAGEMENT, ValidatingWebhooks, {}))
    ?.flatMap((value) =>
      new Field({
        cluster: MANAGEMENT,
        resource: ValidatingWebhooks,
        key: keyOf(value),
        is: 'present',
        value,
      }).all('webhooks.*'),
    )
    .filter((webhook) => webhook.at('failurePolicy').text !== 'Ignore')
    .find((webhook) =>
      webhook.all('rules.*').some((rule) => has(rule, 'apiGroups', group) && has(rule, 'resources', plural)),
    )
    ?.at('name').text
}

/** Upstream's webhook lets a dry run change a template, and then refuses the real thing. */
function immutability(found: Found, {result}: DryRun, graph: ManifestGraph): Outcome {
  const stored =
    found.resource === KubevirtMachineTemplates && result && ifPresent(graph.source.stored(found))
  if (!stored) return undefined
  const [before, after] = [stored, result].map((object) => ({spec: Reflect.get(object, 'spec')}))
  const [change] = differences(before, after)
  if (!change || !webhookOf(found.resource, graph)) return undefined
  const field = change.steps.reduce<Field>((holder, step) => {
    if (typeof step === 'string') return holder.at(step)
    const isMeant = (item: Field): boolean =>
      item.keys.some((key) => `${key}=${item.at(key).text}` === step.place)
    return holder.items.find(isMeant) ?? holder.at(step.place)
  }, new Field(found))
  return mistake(finding('TemplateImmutable', found, {}), field)
}

export function dryRuns(graph: ManifestGraph): Outcome[] {
  const {admission, written} = graph.source
  return written.flatMap((found) => {
    const run = admission?.ofApply(found)
    if (!run) return []
    const clusterClass = found.resource === kinds.Clusters ? classOf(new Field(found), graph) : undefined
    const isStale = clusterClass && graph.source.locate(clusterClass.vertex)
    const objection = ifPresent(run)?.objections.find(({path}) => path[1] === 'topology')
    // The webhook holds the topology against the class that is stored, which the files would replace.
    if (isStale && objection && graph.source.stored(clusterClass.vertex).is === 'present') {
      const notice = `The stored ClusterClass does not allow this, so apply the new one first: ${objection.words}`
      return [doubt(notice, new Field(found).at(...objection.path))]
    }
    const refusal = (words: string): Finding => finding('DryRunRefused', found, {words})
    const trial = {resource: found.resource, object: found.value, template: new Field(found), refusal}
    return [
      ...outcomesOf(graph, MANAGEMENT, trial, run),
      run.is === 'present' && immutability(found, run.value, graph),
    ]
  })
}

export function controllers(graph: ManifestGraph): Outcome[] {
  const {admission, written} = graph.source
  const refusals = written.flatMap(
    (found) =>
      ifPresent(admission?.ofApply(found))?.objections.flatMap(({is, words}) =>
        is === 'webhook' ? {found, words} : [],
      ) ?? [],
  )
  return CONTROLLERS.map((controller) => {
    const refusal = refusals.find(({words}) => controllerBehindWebhook(words) === controller)
    const own = written.filter(({resource}) => controllerOf(resource) === controller)
    const first = refusal?.found ?? own[0]
    if (!first) return undefined
    const [outage] = outagesOf(controller, graph, undefined, first.key.namespace)
    if (outage?.is !== 'down') {
      if (refusal) return mistake(finding('WebhookDown', first, {words: refusal.words}), new Field(first))
      return controller === 'provider' && !!outage && {notice: outage.message}
    }
    const guarded = refusal?.found ?? own.find(({resource}) => webhookOf(resource, graph))
    const wait = guarded
      ? `Its controller's webhook would refuse ${objectText(guarded)}.`
      : `Nothing would act on ${objectText(first)}.`

    return mistake(
      finding('ControllerDown', outage.lease, {wait, state: outage.message}),
      new Field(guarded ?? first),
    )
  })
}
