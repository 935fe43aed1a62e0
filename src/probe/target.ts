import type {Endpoint} from '../kube/endpoint.js'
import type {Dialer} from '../kube/http/dial.js'
import type {ClusterRef} from '../model/cluster-ref.js'
import type {Condition} from '../model/conditions.js'
import type {Member} from '../model/kubesphere.js'
import {keyText, type ObjectKey} from '../model/object.js'

export const SOURCES = ['capi', 'infra', 'kubesphere', 'contexts'] as const
export type SourceName = (typeof SOURCES)[number]

/** The way to a cluster's API server. */
export interface Access {
  readonly endpoint: Endpoint
  readonly tunnel?: Dialer
  /** The server that the tunnel goes through. */
  readonly infraServer?: string
  /** Where credentials that are confined to one namespace are meant to work. */
  readonly vmNamespace?: string
}

/** A cluster to probe. An infra cluster goes by the name of its kubeconfig Secret. */
export interface ProbeTarget extends ObjectKey {
  readonly source: SourceName
  /** The address that its object states, for when its kubeconfig yields none. */
  readonly statedServer?: string
  /** What its controller last recorded about reaching it. */
  readonly stored?: Condition
  /** The Secret of the external infra cluster that runs its VMs. */
  readonly infra?: ObjectKey
  /** Set where the kubeconfig is in a Secret. */
  readonly ref?: ClusterRef
  readonly member?: Member
  /** Reads what the management cluster holds. That time is not the cluster's fault, so it is not counted. */
  prepare?(): Promise<unknown>
  /** Throws a `Failure` where there are no safe credentials or no known route. */
  access(): Promise<Access>
}

export function targetId(target: Pick<ProbeTarget, 'source' | 'namespace' | 'name'>): string {
  return `${target.source} ${keyText(target)}`
}
