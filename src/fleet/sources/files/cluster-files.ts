import {kubeconfigSecretName} from '../../../model/cluster-api.js'
import {fieldAt, recordsIn, textAt} from '../../../model/fields.js'
import {groupKind, groupKindOf} from '../../../model/group-kind.js'
import {keyText} from '../../../model/object.js'
import {qualifiedName, type Resource} from '../../../model/resource.js'
import type {Dumped} from './documents.js'
import {ANY, type DumpFile, type Scope} from './dump.js'
import {Table} from './table.js'

/** Dumps take these from some namespaces only. */
const TAKEN_IN_PART = new Set(['', 'apps', 'coordination.k8s.io', 'policy'])

export function kindOf(object: Dumped): string {
  return object.kind === 'Event' && object.apiVersion.startsWith('events.') ? 'Event' : groupKindOf(object)
}

export function byKind(files: readonly DumpFile[]): Map<string, Dumped[]> {
  const kinds = new Map<string, Dumped[]>()
  for (const {objects} of files) for (const object of objects) append(kinds, kindOf(object), object)
  return kinds
}

export function append<K, V>(map: Map<K, V[]>, key: K, value: V): void {
  const values = map.get(key)
  if (values) values.push(value)
  else map.set(key, [value])
}

function secretsNamedBy(object: Dumped): (string | undefined)[] {
  if (object.kind === 'Cluster') return [kubeconfigSecretName(object.metadata.name)]
  if (object.kind === 'Machine') return [textAt(object, 'spec', 'bootstrap', 'dataSecretName')]
  if (object.kind === 'KubevirtCluster') return [textAt(object, 'spec', 'sshKeys', 'dataSecretName')]
  if (object.kind !== 'VirtualMachine') return []
  const volumes = recordsIn(fieldAt(object, 'spec', 'template', 'spec', 'volumes'))
  return volumes.map((volume) => textAt(volume, 'cloudInitConfigDrive', 'secretRef', 'name'))
}

/** People add single Secrets to a dump. A namespace has all of its own only if it has most that are named in it. */
function namespacesWithAllSecrets(files: readonly DumpFile[], secrets: Table): Set<string | undefined> {
  const balance = new Map<string | undefined, number>()
  const seen = new Set<string>()
  for (const object of files.flatMap(({objects}) => objects)) {
    const {namespace} = object.metadata
    for (const name of secretsNamedBy(object)) {
      if (!name || seen.has(keyText({namespace, name}))) continue
      seen.add(keyText({namespace, name}))
      balance.set(namespace, (balance.get(namespace) ?? 0) + (secrets.get({namespace, name}) ? 1 : -1))
    }
  }
  return new Set([...balance].filter(([, lead]) => lead > 0).map(([namespace]) => namespace))
}

/** One kind of one cluster, and how far the lack of an object means anything. */
export interface Holding {
  readonly table: Table
  /** Whether the files hold all that there were in a namespace or, without one, in the cluster. */
  isComplete(namespace: string | undefined): boolean
  /** Whether they show that none was left out. A list does not record its namespace or its selector. */
  readonly isClusterWide: boolean
  /** Whether some were lost to a fault. */
  isDamaged(namespace: string | undefined): boolean
}

/** The files that came from one cluster. */
export class ClusterFiles {
  readonly kinds: ReadonlyMap<string, readonly Dumped[]>
  private readonly holdings = new Map<Resource, Holding>()
  private readonly namespaces = new Set<string | undefined>()

  constructor(
    private readonly files: readonly DumpFile[],
    /** A snapshot's files hold only what was needed, so they prove no absence. */
    private readonly saved: readonly DumpFile[],
    private readonly onMalformed: (what: string) => void,
  ) {
    this.kinds = byKind([...files, ...saved])
    for (const {objects} of files) for (const {metadata} of objects) this.namespaces.add(metadata.namespace)
  }

  holding(resource: Resource): Holding {
    const holding = this.holdings.get(resource) ?? this.open(resource)
    this.holdings.set(resource, holding)
    return holding
  }

  private open(resource: Resource): Holding {
    const id = groupKind(resource)
    const table = new Table(resource, this.kinds.get(id) ?? [])
    const names = [ANY, resource.kind.toLowerCase(), qualifiedName(resource)]
    const namespacesOf = (scopes: readonly Scope[]): Set<string | undefined> =>
      new Set(scopes.filter(({kind}) => names.includes(kind.toLowerCase())).map(({namespace}) => namespace))
    const asked = namespacesOf(this.files.flatMap((file) => file.asked))
    const lost = namespacesOf([...this.files, ...this.saved].flatMap((file) => file.lost))
    for (const [name, {key, field}] of table.malformed) {
      lost.add(key.namespace)
      this.onMalformed(`${resource.kind} ${name} (${field})`)
    }
    const dumped = this.saved.length > 0 ? new Table(resource, byKind(this.files).get(id) ?? []) : table
    const held = id === 'Secret' ? namespacesWithAllSecrets(this.files, dumped) : dumped.namespaces
    const isInPart = resource.namespaced && TAKEN_IN_PART.has(resource.group)
    const isDamaged: Holding['isDamaged'] = (namespace) =>
      namespace === undefined ? lost.size > 0 : lost.has(ANY) || lost.has(namespace)
    return {
      table,
      isDamaged,
      isClusterWide: asked.has(ANY),
      isComplete: (namespace) => {
        if (isDamaged(namespace)) return false
        if (asked.has(ANY) || asked.has(namespace) || held.has(namespace)) return true
        if (isInPart) return false
        // A kind that was taken from several namespaces was taken from all that the dump covers.
        return namespace === undefined
          ? held.size + asked.size > 0
          : held.size > 1 && this.namespaces.has(namespace)
      },
    }
  }
}
