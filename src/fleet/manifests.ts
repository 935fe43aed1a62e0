// Manifests laid over a fleet: what `check -f` asks of its source, beyond what any source gives.
import type {ObjectRef} from '../model/action.js'
import type {ClusterRef} from '../model/cluster-ref.js'
import type {FieldPath} from '../model/fields.js'
import type {KubeObject} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import type {Known, Seen} from '../model/seen.js'
import {type Found, Graph} from './graph.js'
import type {FleetSource} from './source.js'

export interface FileLine {
  readonly file: string
  readonly line?: number
}

/** One thing that a server holds against an object. Its words are masked. */
export interface Objection {
  /** `webhook`: one that could not be called. */
  readonly is: 'invalid' | 'not-served' | 'webhook' | 'no-namespace'
  readonly words: string
  readonly path: FieldPath
}

export interface DryRun {
  readonly objections: readonly Objection[]
  /** What the server would store, where it was asked in the object's own namespace. */
  readonly result?: KubeObject
  /** The namespace that stood in for one that does not exist yet. */
  readonly standIn?: string
}

export interface Access {
  readonly verb: string
  readonly resource: Resource
  readonly namespace: string
}

/** The questions that only a server can answer. Like a source's, none waits, and none stores anything. */
export interface Admission {
  /** The dry run of applying an object of the files. */
  ofApply(object: ObjectRef): Known<DryRun>
  /** The dry run of what a controller would create. */
  ofCreate(cluster: ClusterRef, resource: Resource, object: KubeObject): Known<DryRun>
  allows(cluster: ClusterRef, access: Access): Known<boolean>
}

/** No server has validated the files' objects, so any of their fields may hold anything. */
export interface ManifestSource extends FleetSource {
  /** In the order of the files. */
  readonly written: readonly Found[]
  /** Missing where no server is asked. */
  readonly admission?: Admission
  /** The object that is there before the files are applied. */
  stored(object: ObjectRef): Seen<KubeObject>
  /** Nothing, for an object that is not in the files. */
  locate(object: ObjectRef, path?: FieldPath): FileLine | undefined
}

export class ManifestGraph extends Graph {
  constructor(override readonly source: ManifestSource) {
    super(source)
  }
}
