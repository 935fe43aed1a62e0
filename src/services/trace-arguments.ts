import {ROOT_KINDS} from '../fleet/related.js'
import type {ServedResource} from '../kube/discovery.js'
import {segment} from '../kube/paths.js'
import {KubevirtMachineTemplates} from '../model/capk.js'
import {CLUSTER_API_GROUP, MachinePools} from '../model/cluster-api.js'
import {BadInput} from '../model/failure.js'
import {DataVolumes, VirtualMachineInstances, VirtualMachines} from '../model/kubevirt.js'
import {type Kind, kindOf} from '../trace/kinds.js'
import {findType, type NamedType} from './arguments.js'

/** Kinds that can be named, and waited for, where they are not installed. */
const FAMILIAR: readonly NamedType[] = [
  ...ROOT_KINDS,
  MachinePools,
  KubevirtMachineTemplates,
  {...VirtualMachines, shortNames: ['vm', 'vms']},
  {...VirtualMachineInstances, shortNames: ['vmi', 'vmis']},
  {...DataVolumes, shortNames: ['dv', 'dvs']},
]
/** A name and the group of a CRD, which always has a dot of its own. */
const CUSTOM_TYPE = /^[a-z][a-z0-9-]*(\.[a-z0-9][a-z0-9-]*){2,}$/i

export interface Subject {
  readonly kind: Kind
  readonly name?: string
}

function knownKind(word: string, served: readonly ServedResource[]): Kind | undefined {
  const type = findType(served, word)
  const familiar = findType(FAMILIAR, word)
  // Other projects have clusters too, but the bare word is Cluster API's.
  if (!type || (familiar?.group === CLUSTER_API_GROUP && !word.includes('.')))
    return familiar && kindOf(familiar)
  if (!type.verbs.includes('list'))
    throw new BadInput(`The server cannot list "${word}", so it cannot be traced.`, 'Name another type.')
  const isPinned = word.toLowerCase().split('.')[1] === type.versions[0]
  const understood = FAMILIAR.find(({group, plural}) => group === type.group && plural === type.plural)
  return kindOf({...type, versions: isPinned ? type.versions : understood?.versions})
}

function kindNamed(word: string, served: readonly ServedResource[]): Kind {
  const kind = knownKind(word, served)
  if (kind) return kind
  if (CUSTOM_TYPE.test(word)) return {name: word.toLowerCase(), find: (later) => findType(later, word)}
  throw new BadInput(
    `The management cluster has no type "${word}".`,
    'See `kubectl api-resources`. To wait for a CRD, give its group too, as in widgets.example.com.',
  )
}

/** Reads `TYPE`, `TYPE,TYPE`, `TYPE/NAME` and `TYPE NAME…` in any mix: a later word that is no type is a name. */
export function parseSubjects(words: readonly string[], served: readonly ServedResource[]): Subject[] {
  const groups: {kinds: Kind[]; names: string[]; isOpen: boolean}[] = []
  for (const word of words) {
    const [types = '', name, ...rest] = word.split('/')
    if (rest.length > 0 || name === '')
      throw new BadInput(`"${word}" is not of the form TYPE/NAME.`, 'Give the namespace with -n.')
    const last = groups.at(-1)
    if (last?.isOpen && !/[/,]/.test(word) && !findType([...served, ...FAMILIAR], word)) last.names.push(word)
    else {
      const kinds = types.split(',').map((type) => kindNamed(type, served))
      groups.push({kinds, names: name ? [name] : [], isOpen: !name})
    }
  }
  const subjects = groups.flatMap(({kinds, names}) =>
    kinds.flatMap((kind): Subject[] => (names.length > 0 ? names.map((name) => ({kind, name})) : [{kind}])),
  )
  for (const {name} of subjects) if (name !== undefined) segment(name)
  // An object that is named twice must still have each change told once.
  return subjects.filter(
    (subject, at) =>
      !subjects.some(
        ({kind, name}, other) =>
          kind.name === subject.kind.name && (name === subject.name ? other < at : name === undefined),
      ),
  )
}
