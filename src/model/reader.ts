import type {ClusterRef, InfraRef} from './cluster-ref.js'
import type {KubeObject, ObjectKey} from './object.js'
import type {Resource} from './resource.js'
import type {Known, Seen} from './seen.js'

/** Files each object under any number of values. A store builds an index the first time it is asked for. */
export interface Index<T extends KubeObject> {
  readonly name: string
  valuesOf(object: T): readonly (string | undefined)[]
}

export interface Query<T extends KubeObject> {
  /** Left out for cluster-scoped kinds, and for all namespaces. */
  readonly namespace?: string
  /** The objects that an index files under any of these values. */
  readonly where?: readonly [index: Index<T>, values: string | readonly string[]]
}

/** How facts are learned. A cluster that cannot be read is an answer, never an exception. */
export interface Reader {
  get<T extends KubeObject>(cluster: ClusterRef, resource: Resource<T>, key: ObjectKey): Promise<Seen<T>>
  list<T extends KubeObject>(
    cluster: ClusterRef,
    resource: Resource<T>,
    query: Query<T>,
  ): Promise<Known<readonly T[]>>
  /** Where an object in `ownNamespace` keeps its VMs and Services, unless it says otherwise. */
  infraNamespace(infra: InfraRef, ownNamespace: string): Promise<Known<string>>
}
