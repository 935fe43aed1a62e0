import {type Graph, ifFound, isA, type Vertex} from '../fleet/graph.js'
import * as kinds from '../fleet/kinds.js'
import type {ObjectRef} from '../model/action.js'
import type {KubevirtCluster} from '../model/capk.js'
import {clusterNameOf, isControlPlaneMachine, PAUSED_ANNOTATION} from '../model/cluster-api.js'
import {type ClusterRef, clusterText, kubeconfigSecretOf, MANAGEMENT} from '../model/cluster-ref.js'
import {placeOfService} from '../model/infra-place.js'
import {runStrategyOf} from '../model/kubevirt.js'
import {isDeleting} from '../model/object.js'
import {qualifiedName} from '../model/resource.js'
import type {Named} from './analyzer.js'
import {clusterKeyOf} from './assessment.js'
import {CATALOGUE, type Step} from './catalogue.js'
import type {Verdict} from './ranking.js'

const UNPAUSED = {metadata: {annotations: {[PAUSED_ANNOTATION]: null}}, spec: {paused: false}}
const UNTIL_NOW = {spec: {pausedUntil: null}}
/** Other kinds are paused by an annotation alone. */
const RESUMED: Readonly<Record<string, object>> = {
  Cluster: UNPAUSED,
  MachineDeployment: UNPAUSED,
  HostedCluster: UNTIL_NOW,
  NodePool: UNTIL_NOW,
}
const OURS = /^(Kubevirt)?(Cluster|Machine)$/

/** Names come from clusters, and the command goes into somebody's shell. */
function quoted(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`
}

function inNamespace(namespace: string | undefined): string[] {
  return namespace ? ['-n', namespace] : []
}

function named({resource, key}: ObjectRef): string[] {
  return [`${qualifiedName(resource)}/${key.name}`, ...inNamespace(key.namespace)]
}

/** Writes commands for the management cluster that the user chose, and for the clusters behind it. */
export class Commands {
  constructor(private readonly kubectlFlags: readonly string[]) {}

  kubectl(...words: readonly string[]): string {
    return ['kubectl', ...words, ...this.kubectlFlags].map(quoted).join(' ')
  }

  /** Runs a command against an infra or workload cluster, which `via` leads to. */
  private exec(
    via: string,
    namespace: string | undefined,
    {role}: ClusterRef,
    command: readonly string[],
  ): string {
    const which = role === 'infra' ? ['--infra'] : []
    const lend = this.kubectl('capk', 'exec', via, ...which, ...inNamespace(namespace))
    return `${lend} -- ${command.map(quoted).join(' ')}`
  }

  /** For an object that is no Cluster's. Any of `providers` that uses its infra cluster leads there. */
  describeStray(object: ObjectRef, providers: readonly KubevirtCluster[]): string {
    const secret = kubeconfigSecretOf(object.cluster)
    if (!secret) return this.kubectl('describe', ...named(object))
    const describe = ['kubectl', 'describe', ...named(object)]
    const {name, namespace} =
      providers.find(
        (one) =>
          clusterText(placeOfService(one).infra) === clusterText(object.cluster) &&
          clusterNameOf(one) &&
          !isDeleting(one),
      )?.metadata ?? {}
    if (name) return this.exec(`kubevirtcluster/${name}`, namespace, object.cluster, describe)
    // Only the Secret is left. This needs bash or zsh, and a route to that cluster.
    const template = 'go-template={{.data.kubeconfig|base64decode}}'
    const kubeconfig = this.kubectl(
      'get',
      `secret/${secret.name}`,
      ...inNamespace(secret.namespace),
      '-o',
      template,
    )
    return `${describe.map(quoted).join(' ')} --kubeconfig <(${kubeconfig})`
  }

  /** The command that ends a wait where one safely can, and else the one that tells most about it. */
  after(verdict: Verdict, subject: Vertex, graph: Graph): string {
    const found = ifFound(subject)
    const isCluster = subject.resource === kinds.Clusters
    const clusterName = found && !isCluster ? clusterKeyOf(found).name : subject.key.name
    const here = inNamespace(subject.key.namespace)
    const cluster = `cluster/${clusterName}`
    const isOurs = OURS.test(subject.resource.kind)
    const target =
      isOurs || subject.resource === kinds.MachinePools
        ? `${subject.resource.kind.toLowerCase()}/${subject.key.name}`
        : cluster
    const at: Named = verdict.inspect ?? verdict.at
    const secret = kubeconfigSecretOf(at.cluster)

    const on = (where: ClusterRef, program: string, ...words: readonly string[]): string => {
      if (!kubeconfigSecretOf(where)) return [program, ...words, ...this.kubectlFlags].map(quoted).join(' ')
      const provider = found && !isCluster ? graph.infrastructureOf(found) : undefined
      const usual = isA(provider, kinds.KubevirtClusters) ? placeOfService(provider.value).infra : where
      // A machine can name an infra cluster of its own.
      const via = where.role === 'infra' && clusterText(usual) !== clusterText(where) ? target : cluster
      return this.exec(via, subject.key.namespace, where, [program, ...words])
    }
    const there = (...words: readonly string[]): string => on(at.cluster, 'kubectl', ...words)
    const capk = (...words: readonly string[]): string => this.kubectl('capk', ...words, ...here)
    const list = (): string => there('get', qualifiedName(at.resource), ...inNamespace(at.key.namespace))
    // What is missing cannot be described. Its siblings show what is there instead.
    const describe = (): string =>
      'is' in at && at.is === 'absent' ? list() : there('describe', ...named(at))
    const virtctl = (...words: readonly string[]): string =>
      on(at.cluster, 'virtctl', ...words, at.key.name, ...inNamespace(at.key.namespace))

    const steps: Record<Step, () => string> = {
      describe,
      list,
      'pod-logs': () =>
        'is' in at && at.is === 'absent'
          ? list()
          : there('logs', ...named(at), ...(verdict.container ? ['-c', verdict.container] : []), '--tail=50'),
      console: () => (subject.resource === kinds.Machines ? capk('logs', target, '--tail=100') : describe()),
      start: () =>
        // KubeVirt refuses a start request under Once.
        'is' in at && isA(at, kinds.VirtualMachines) && /^(Halted|Once)$/.test(runStrategyOf(at.value))
          ? there(
              'patch',
              ...named(at),
              '--type=merge',
              '-p',
              '{"spec":{"running":null,"runStrategy":"Always"}}',
            )
          : virtctl('start'),
      'unpause-vm': () => (verdict.inspect ? describe() : virtctl('unpause', 'vm')),
      resume: () => {
        const patch = RESUMED[at.resource.kind]
        return patch
          ? there('patch', ...named(at), '--type=merge', '-p', JSON.stringify(patch))
          : there('annotate', ...named(at), `${PAUSED_ANNOTATION}-`)
      },
      // Nothing replaces a Machine without an owner, and a control plane's may be its last.
      replace: () =>
        isA(subject, kinds.Machines) &&
        !isControlPlaneMachine(subject.value) &&
        subject.value.metadata.ownerReferences?.some(({kind}) => kind === kinds.MachineSets.kind)
          ? this.kubectl('delete', ...named(subject))
          : describe(),
      reconcile: () => {
        const pods = this.kubectl('get', 'pods', ...inNamespace(at.key.namespace))
        return verdict.turnOf === 'provider' || verdict.turnOf === 'core'
          ? `${pods}; ${capk('reconcile', cluster)}`
          : pods
      },
      plan: () => capk('reconcile', target, '--dry-run'),
      probe: () => capk('probe', ...(at.cluster.role === 'infra' ? [] : [clusterName])),
      follow: () => capk('trace', isOurs ? target : cluster, '--related', '--until-ready'),
      cluster: () => (isCluster ? describe() : capk('describe', cluster)),
      credentials: () => {
        const key = secret ?? {...subject.key, name: `${clusterName}-kubeconfig`}
        const isMissing = 'is' in at && at.is === 'unknown' && at.why === 'no-credentials'
        return isMissing
          ? this.kubectl('get', 'secrets', ...inNamespace(key.namespace))
          : this.kubectl('describe', ...named({cluster: MANAGEMENT, resource: kinds.Secrets, key}))
      },
      // The refusal may be of the kubeconfig Secret, on the way to the object.
      rights: () =>
        secret && graph.source.get(MANAGEMENT, kinds.Secrets, secret).is === 'unknown'
          ? this.kubectl('auth', 'can-i', '--list', ...inNamespace(secret.namespace))
          : there('auth', 'can-i', '--list', ...inNamespace(at.key.namespace)),
    }
    return steps[CATALOGUE[verdict.reason].next ?? 'describe']()
  }
}
