import type {ObjectRef} from '../model/action.js'
import {Clusters, PAUSED_ANNOTATION} from '../model/cluster-api.js'
import {kubeconfigSecretOf} from '../model/cluster-ref.js'
import {qualifiedName} from '../model/resource.js'
import type {Wait} from './tree.js'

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

  /** Runs a verb on an object, with the kubeconfig of whichever cluster holds it. */
  on({cluster, resource, key}: ObjectRef, verb: string, ...rest: readonly string[]): string {
    const words = [verb, `${qualifiedName(resource)}/${key.name}`, ...inNamespace(key.namespace), ...rest]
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
  after({reason, severity, on}: Wait, subject: ObjectRef, clusterName: string): string {
    const here = inNamespace(subject.key.namespace)
    const isGroup = /Deployment$|ControlPlane$/.test(subject.resource.kind)
    const target = `${subject.resource.kind.toLowerCase()}/${subject.key.name}`
    const secret = kubeconfigSecretOf(on.cluster)
    if (reason === 'Paused') {
      return on.resource === Clusters || isGroup
        ? this.on(
            on,
            'patch',
            '--type=merge',
            '-p',
            JSON.stringify({
              metadata: {annotations: {[PAUSED_ANNOTATION]: null}},
              ...(on.resource.kind.endsWith('ControlPlane') ? {} : {spec: {paused: false}}),
            }),
          )
        : this.on(on, 'annotate', `${PAUSED_ANNOTATION}-`)
    }
    if (reason === 'ControllerDown') return this.kubectl('get', 'pods', ...inNamespace(on.key.namespace))
    if (secret && /^Bad\w+Credentials$/.test(reason))
      return this.kubectl('describe', `secret/${secret.name}`, ...inNamespace(secret.namespace))
    if (reason === 'Forbidden') return this.kubectl('auth', 'can-i', '--list', ...here)
    if (/Unreachable$|^NotServed$|^WaitingForKubeconfig$/.test(reason))
      return this.kubectl('capk', 'probe', ...(on.cluster.role === 'workload' ? [clusterName] : []), ...here)
    if (
      isGroup ||
      severity === 'blocked' ||
      /^(FinalizerHeld|DrainBlocked|DeletionHook|NodeNotReady|NodeReadyUnknown|WaitingForLoadBalancer)$/.test(
        reason,
      )
    )
      return this.on(on, 'describe')
    if (
      /^(ControllerAbsent|TaintLeftOn|RetiringNodes|WaitingForVM|WaitingForProvider|BootstrapUnverified)$/.test(
        reason,
      ) ||
      subject.resource.kind === 'MachinePool'
    )
      return this.kubectl('capk', 'reconcile', target, '--dry-run', ...here)
    return this.kubectl('capk', 'trace', target, '--related', '--until-ready', ...here)
  }
}
