import type {ObjectRef} from '../model/action.js'
import {Clusters, PAUSED_ANNOTATION} from '../model/cluster-api.js'
import {type ClusterRef, clusterText, kubeconfigSecretOf, MANAGEMENT} from '../model/cluster-ref.js'
import {Secrets} from '../model/core.js'
import {qualifiedName} from '../model/resource.js'
import type {Wait} from './tree.js'

type Step =
  'unpause' | 'pods' | 'credentials' | 'rights' | 'probe' | 'cluster' | 'plan' | 'follow' | 'inspect'

const STEPS: Readonly<Record<string, Step>> = {
  Paused: 'unpause',
  ControllerDown: 'pods',
  BadInfraCredentials: 'credentials',
  BadWorkloadCredentials: 'credentials',
  Forbidden: 'rights',
  InfraUnreachable: 'probe',
  WorkloadUnreachable: 'probe',
  WaitingForKubeconfig: 'probe',
  WaitingForControlPlaneAvailable: 'cluster',
  ControllerAbsent: 'plan',
  TaintLeftOn: 'plan',
  WaitingForVM: 'plan',
  WaitingForProvider: 'plan',
  WaitingForLoadBalancer: 'inspect',
  NodeNotReady: 'inspect',
  NodeReadyUnknown: 'inspect',
  DeletionHook: 'inspect',
  DrainBlocked: 'inspect',
  FinalizerHeld: 'inspect',
}
const TRACEABLE = /^(Kubevirt)?(Cluster|Machine)$/
const UNPAUSED = {metadata: {annotations: {[PAUSED_ANNOTATION]: null}}, spec: {paused: false}}

/** Names come from clusters, and the command goes into somebody's shell. */
function quoted(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`
}

function inNamespace(namespace: string | undefined): string[] {
  return namespace ? ['-n', namespace] : []
}

/** Writes commands for the management cluster that the user chose, and for the clusters behind it. */
export class Commands {
  constructor(private readonly kubectlFlags: readonly string[]) {}

  kubectl(...words: readonly string[]): string {
    return ['kubectl', ...words, ...this.kubectlFlags].map(quoted).join(' ')
  }

  on({cluster, resource, key}: ObjectRef, verb: string, ...rest: readonly string[]): string {
    return this.within(
      cluster,
      verb,
      `${qualifiedName(resource)}/${key.name}`,
      ...inNamespace(key.namespace),
      ...rest,
    )
  }

  /** Runs kubectl with the kubeconfig that the management cluster keeps for another. */
  private within(cluster: ClusterRef, ...words: readonly string[]): string {
    const secret = kubeconfigSecretOf(cluster)
    if (!secret) return this.kubectl(...words)
    const template = `go-template={{.data.${cluster.role === 'infra' ? 'kubeconfig' : 'value'}|base64decode}}`
    const kubeconfig = this.kubectl(
      'get',
      `secret/${secret.name}`,
      ...inNamespace(secret.namespace),
      '-o',
      template,
    )
    return `kubectl ${words.map(quoted).join(' ')} --kubeconfig <(${kubeconfig})`
  }

  /** The command that ends the wait where one safely can, and else the one that tells most about it. */
  after({reason, message, severity, on}: Wait, subject: ObjectRef, clusterName: string): string {
    const here = inNamespace(subject.key.namespace)
    const {kind} = subject.resource
    const target = `${kind.toLowerCase()}/${subject.key.name}`
    const secret = kubeconfigSecretOf(on.cluster)
    const fallback =
      severity === 'blocked'
        ? 'inspect'
        : kind === 'MachinePool'
          ? 'plan'
          : TRACEABLE.test(kind)
            ? 'follow'
            : 'inspect'
    switch (STEPS[reason] ?? fallback) {
      case 'unpause':
        return on.resource === Clusters
          ? this.on(on, 'patch', '--type=merge', '-p', JSON.stringify(UNPAUSED))
          : this.on(on, 'annotate', `${PAUSED_ANNOTATION}-`)
      case 'pods':
        return this.kubectl('get', 'pods', ...inNamespace(on.key.namespace))
      case 'credentials':
        return secret
          ? this.on({cluster: MANAGEMENT, resource: Secrets, key: secret}, 'describe')
          : this.on(on, 'get')
      case 'rights':
        // The refusal may be of the kubeconfig Secret, on the way to the object.
        return message.includes(clusterText(MANAGEMENT))
          ? this.kubectl(
              'auth',
              'can-i',
              '--list',
              ...inNamespace(secret?.namespace ?? subject.key.namespace),
            )
          : this.within(on.cluster, 'auth', 'can-i', '--list', ...inNamespace(on.key.namespace))
      case 'probe':
        return this.kubectl(
          'capk',
          'probe',
          ...(on.cluster.role === 'workload' ? [clusterName] : []),
          ...here,
        )
      case 'cluster':
        return this.kubectl('capk', 'describe', `cluster/${clusterName}`, ...here)
      case 'plan':
        return this.kubectl('capk', 'reconcile', target, '--dry-run', ...here)
      case 'follow':
        return this.kubectl('capk', 'trace', target, '--related', '--until-ready', ...here)
      default:
        return this.on(on, 'describe')
    }
  }
}
