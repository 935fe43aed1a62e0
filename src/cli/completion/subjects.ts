// What each command's arguments and each flag's values stand for, where the manifest does not say.

import {HostedClusters, NodePools} from '../../fleet/hypershift.js'
import {Instances, MachineDeployments, Nodes, VirtualMachines} from '../../fleet/kinds.js'
import {KubevirtClusters, KubevirtMachines, KubevirtMachineTemplates} from '../../model/capk.js'
import {Clusters, MachinePools, Machines} from '../../model/cluster-api.js'
import {ConfigMaps, Namespaces, Secrets} from '../../model/core.js'
import {Members} from '../../model/kubesphere.js'
import type {Resource} from '../../model/resource.js'
import {VM_FAULTS, VM_INCIDENTS} from '../../sandbox/faults.js'
import {findType, typesOf} from '../../services/arguments.js'
import {VIEWS} from '../../services/top/rows.js'
import type {CommandLine} from '../shared/command-line.js'
import type {Lookup} from './lookup.js'

type Words = readonly string[]
type Subject = (line: CommandLine, typed: string) => Words | Promise<Words>

const BOTH_TAKE = [Clusters, Machines, MachinePools, KubevirtClusters, KubevirtMachines]
const RECONCILED = typesOf([...BOTH_TAKE, KubevirtMachineTemplates])
/** These lie on other clusters, and bear the names of their KubevirtMachines. */
const REMOTE: readonly Resource[] = [VirtualMachines, Instances, Nodes]
const DESCRIBED = typesOf([...BOTH_TAKE, ...REMOTE, MachineDeployments, HostedClusters, NodePools])
const FAMILIAR = typesOf([...BOTH_TAKE, KubevirtMachineTemplates, MachineDeployments])
const RECONCILERS = [
  'kubevirt-cluster',
  'machine-template',
  'kubevirt-machine',
  'machine-node',
  'machine-pool',
]

/** The client is loaded only for a Tab that needs it. */
async function live<T>(line: CommandLine, ask: (lookup: Lookup) => Promise<T[]> | T[]): Promise<T[]> {
  return (await import('./lookup.js')).lookUp(line.flags, ask)
}

const namesOf =
  (resource: Resource): Subject =>
  (line) =>
    live(line, (lookup) => lookup.names(resource))
const entriesOf =
  (section: 'clusters' | 'contexts' | 'users'): Subject =>
  (line) =>
    live(line, (lookup) => lookup.entries(section))

/** The last item of a list with commas. */
export function withinList(values: Words, typed: string): Words {
  const before = typed.split(',').slice(0, -1)
  return values.filter((value) => !before.includes(value)).map((value) => [...before, value].join(','))
}

/** Objects of these types, as `TYPE/NAME…` or `TYPE NAME…`. With `takesAny`, of the server's types too. */
function objects(types: ReturnType<typeof typesOf>, {takesAny = false} = {}): Subject {
  const names = (line: CommandLine, word: string): Promise<string[]> =>
    live(line, async (lookup) => {
      const known = findType(types, word)?.resource
      if (known && REMOTE.includes(known)) return lookup.names(KubevirtMachines)
      const type = known ?? (takesAny ? findType(await lookup.types(), word) : undefined)
      return type ? lookup.names(type) : []
    })
  const typeWords = async (line: CommandLine): Promise<Words> => {
    const served = takesAny ? await live(line, (lookup) => lookup.types()) : []
    const words = served.map((type) => {
      const word = type.kind.toLowerCase()
      return findType([...types, ...served], word)?.group === type.group ? word : `${word}.${type.group}`
    })
    return [...types.map(({kind}) => kind.toLowerCase()), ...words]
  }
  return async (line, typed) => {
    const [first] = line.args
    const [type = '', name] = typed.split('/')
    if (name !== undefined) return (await names(line, type)).map((name) => `${type}/${name}`)
    if (first === undefined) return withinList(await typeWords(line), typed)
    return first.includes('/') ? (await typeWords(line)).map((word) => `${word}/`) : names(line, first)
  }
}

const described = oneOf(DESCRIBED)

const probed: Subject = (line) =>
  live(line, async (lookup) => {
    const sources = line.flags.get('source')?.flatMap((list) => list.split(',')) ?? ['capi', 'kubesphere']
    const everywhere = line.flags.has('all-namespaces')
    const found = await Promise.all([
      sources.includes('capi') ? lookup.names(Clusters, {everywhere}) : [],
      sources.includes('kubesphere') ? lookup.names(Members) : [],
      sources.includes('contexts') ? lookup.entries('contexts') : [],
    ])
    return found.flat()
  })

const hosts: Subject = async (line, typed) => {
  const isBare = /^hosts?$/.test(line.args[0] ?? '')
  if (line.flags.has('filename')) return []
  if (!isBare && !typed.startsWith('host/')) return ['host/']
  const names = await live(line, (lookup) => lookup.hosts(line.flags.get('infra-secret')?.at(-1)))
  return names.map((name) => (isBare ? name : `host/${name}`)).filter((word) => !line.args.includes(word))
}

async function sandboxMachines(line: CommandLine): Promise<Words> {
  const {listFaults} = await import('../../services/sandbox-fault.js')
  const namespace = line.flags.get('namespace')?.at(-1)
  return live(line, async () => (await listFaults(namespace, process.env)).map(({name}) => name))
}

/** One object of these types. */
function oneOf(types: ReturnType<typeof typesOf>): Subject {
  return (line, typed) =>
    line.args.length > 1 || line.args[0]?.includes('/') ? [] : objects(types)(line, typed)
}

/** By the command's ID. */
export const ARGUMENTS: Readonly<Record<string, Subject>> = {
  check: hosts,
  describe: described,
  exec: oneOf(typesOf(BOTH_TAKE)),
  logs: described,
  probe: probed,
  reconcile: objects(RECONCILED),
  'sandbox:fault': (line) =>
    line.args.length === 0 ? sandboxMachines(line) : Object.keys({...VM_FAULTS, ...VM_INCIDENTS}),
  snapshot: described,
  ssh: oneOf(typesOf([Machines, KubevirtMachines])),
  top: ({args}) => (args.length === 0 ? VIEWS : []),
  trace: objects(FAMILIAR, {takesAny: true}),
}

/** By the flag's name. */
export const FLAG_VALUES: Readonly<Record<string, Subject>> = {
  cluster: entriesOf('clusters'),
  context: entriesOf('contexts'),
  'from-configmap': namesOf(ConfigMaps),
  'infra-secret': namesOf(Secrets),
  'lease-namespace': namesOf(Namespaces),
  namespace: namesOf(Namespaces),
  only: () => RECONCILERS,
  user: entriesOf('users'),
}
