import type {Scope} from '../kube/client.js'
import type {Action, Outcome} from '../model/action.js'
import type {ContractReference} from '../model/cluster-api.js'
import type {ClusterRef, InfraRef} from '../model/cluster-ref.js'
import type {KubeObject, ObjectKey} from '../model/object.js'
import type {Plan} from '../model/plan.js'
import type {Reader} from '../model/reader.js'
import type {Resource} from '../model/resource.js'
import type {Known, Seen} from '../model/seen.js'
import type {Sensitive} from '../model/sensitive.js'
import type {BootstrapVerdict} from '../ssh/bootstrap-check.js'
import type {Companions} from '../watch/bulk-read.js'
import type {Trigger} from './trigger.js'

/** All the ways in which a reconciler learns facts. None of them writes. */
export interface Observer extends Reader {
  /** A Secret's data is not listed with its name. That of its companions is fetched along with it. */
  get<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    key: ObjectKey,
    companions?: Companions,
  ): Promise<Seen<T>>
  /** A list that the server filters. It is read live each time, so it suits costly facts only. */
  select<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    scope: Scope,
  ): Promise<Known<readonly T[]>>
  /** Reads, live, an object of any provider's kind that `holder` refers to. */
  getReferred(holder: KubeObject, reference: ContractReference): Promise<Seen<KubeObject>>
  /** The address that an infra cluster's kubeconfig names. The management cluster's own varies with who asks, so it gives none. */
  infraServer(infra: InfraRef): Promise<Known<string | undefined>>
  /** The fields that the installed CRD lets a status hold. */
  statusFields(resource: Resource): Promise<Known<ReadonlySet<string>>>
  checkBootstrap(
    infra: InfraRef,
    vm: ObjectKey & {readonly address: string},
    privateKey: Sensitive,
  ): Promise<BootstrapVerdict>
}

/** Whose controller does the same job inside the cluster. */
export type RivalName = 'provider' | 'core'

/** Observe, plan, act, report. Only `observe` may look at the world, and only the engine acts. */
export interface Reconciler<Subject extends KubeObject = KubeObject, Facts = unknown, P extends Plan = Plan> {
  readonly name: string
  /** The kind that it looks after, in the management cluster. */
  readonly resource: Resource<Subject>
  /** Left out where nothing in the cluster does this job. */
  readonly rival?: RivalName
  readonly triggers: readonly Trigger[]
  /** `asked` holds the costly facts that this pass's plans have asked for. */
  observe(observer: Observer, subject: Subject, asked: ReadonlySet<string>): Promise<Facts>
  plan(facts: Facts, now: Date): P
  /** The status write, if one is needed. `outcomes` are those of the plan's actions that were not done. */
  report(facts: Facts, plan: P, outcomes: readonly Outcome[], now: Date): Action | undefined
  /** For a disruption that outlasts a pass: whether an object's metadata shows one under way. */
  isDisrupted?(subject: Subject): boolean
}

/** One object for one reconciler. */
export interface Job {
  readonly reconciler: Reconciler
  readonly key: ObjectKey
}

export function jobId({reconciler, key}: Job): string {
  return `${reconciler.name} ${key.namespace ?? ''}/${key.name}`
}
