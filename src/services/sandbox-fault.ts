import {existsSync} from 'node:fs'
import {delimiter} from 'node:path'
import {Client} from '../kube/client.js'
import {type Endpoint, hostPortOf} from '../kube/endpoint.js'
import {KubeconfigError} from '../kube/errors.js'
import {resolveKubeconfig} from '../kube/kubeconfig/local.js'
import {MACHINE_NAMESPACE_LABEL, ROLE_LABEL} from '../model/capk.js'
import {Nodes} from '../model/core.js'
import {BadInput} from '../model/failure.js'
import {
  runStrategyOf,
  type VirtualMachine,
  VirtualMachineInstances,
  VirtualMachines,
} from '../model/kubevirt.js'
import {keyOf, keyText} from '../model/object.js'
import {faultsOf, hasFault, OTHER_FAULTS, VM_FAULTS, VM_INCIDENTS, type VmFault} from '../sandbox/faults.js'
import {CONTEXTS} from '../sandbox/kubeconfig.js'
import {LOOPBACK} from '../sandbox/servers/ports.js'
import {Dvs} from '../sandbox/simulators/kinds.js'
import {checkRunning, evict, restart, setHalted, setHostDown, stageFaults} from '../sandbox/vm-controls.js'
import {sandboxKubeconfig} from './sandbox.js'

const AT_BOOT: readonly string[] = [
  'unschedulable',
  'quota',
  'no-storage-class',
  'image-pull',
  'bootstrap-hangs',
] satisfies VmFault[]
const isImportFault = (fault: string): boolean => fault.startsWith('import-')

export interface FaultRow {
  readonly namespace?: string
  readonly name: string
  readonly status?: string
  readonly faults: readonly string[]
  readonly host?: string
}

export interface Injection extends FaultRow {
  readonly restarted: boolean
  readonly evicted: boolean
}

interface FaultRequest {
  readonly machine: string
  /** The machine's. By default, any. */
  readonly namespace?: string
  /** Faults and incidents. */
  readonly troubles: readonly string[]
  readonly clear: boolean
}

/** A `demo --keep` is known only by the KUBECONFIG that it printed. Nothing off loopback is ever a sandbox. */
function infraEndpoint(env: NodeJS.ProcessEnv): Endpoint {
  const endpointIn = (kubeconfig: string): Endpoint =>
    resolveKubeconfig({kubeconfig, context: CONTEXTS.infra}, {env: {}}).endpoint
  for (const path of env.KUBECONFIG?.split(delimiter).filter(existsSync) ?? []) {
    try {
      const endpoint = endpointIn(path)
      if (hostPortOf(new URL(endpoint.server)).host === LOOPBACK && !endpoint.proxyUrl) return endpoint
    } catch (error) {
      if (!(error instanceof KubeconfigError)) throw error
    }
  }
  return endpointIn(sandboxKubeconfig(env))
}

async function withVms<T>(
  env: NodeJS.ProcessEnv,
  namespace: string | undefined,
  use: (vms: VirtualMachine[], infra: Client) => Promise<T>,
): Promise<T> {
  const infra = new Client(infraEndpoint(env), {name: "the sandbox's infra cluster", env: {}})
  try {
    const {items} = await infra.list(VirtualMachines)
    return await use(
      items.filter((vm) => !namespace || vm.metadata.labels?.[MACHINE_NAMESPACE_LABEL] === namespace),
      infra,
    )
  } finally {
    infra.close()
  }
}

/** Gives the way to describe a VM, with its host. */
async function rowsFrom(infra: Client): Promise<(vm: VirtualMachine) => FaultRow> {
  const [instances, nodes] = await Promise.all([infra.list(VirtualMachineInstances), infra.list(Nodes)])
  const hosts = new Map(instances.items.map(({metadata, status}) => [keyText(metadata), status?.nodeName]))
  const down = nodes.items.filter((node) => hasFault(node, 'host-down')).map(({metadata}) => metadata.name)
  return (vm) => {
    const {name, labels} = vm.metadata
    const host = hosts.get(keyText(vm.metadata))
    const faults = [
      ...faultsOf(vm),
      ...(runStrategyOf(vm) === 'Halted' ? ['halted'] : []),
      ...(host && down.includes(host) ? ['host-down'] : []),
    ]
    return {
      namespace: labels?.[MACHINE_NAMESPACE_LABEL],
      name,
      status: vm.status?.printableStatus,
      faults,
      host,
    }
  }
}

function vmOf(
  vms: readonly VirtualMachine[],
  machine: string,
  namespace: string | undefined,
): VirtualMachine {
  const name = machine.slice(machine.indexOf('/') + 1)
  const exact = vms.filter(({metadata}) => metadata.name === name)
  const [vm, ...others] =
    exact.length > 0 ? exact : vms.filter(({metadata}) => name && metadata.name.startsWith(name))
  if (!vm) {
    throw new BadInput(
      `No machine "${name}"${namespace ? ` of namespace ${namespace}` : ''} has a VM in the sandbox.`,
      '`kubectl capk sandbox fault` lists them, and `kubectl capk reconcile --wait` creates them.',
    )
  }
  if (others.length === 0) return vm
  throw new BadInput(
    `"${name}" could mean ${[vm, ...others].map(({metadata}) => metadata.name).join(' or ')}.`,
    'Give more of the name.',
  )
}

function checkApplies(vm: VirtualMachine, trouble: string): void {
  const {name, labels} = vm.metadata
  if (isImportFault(trouble) && !vm.spec.dataVolumeTemplates?.length) {
    throw new BadInput(
      `${name} imports no volume, so ${trouble} would do nothing.`,
      'Choose a machine with a DataVolume.',
    )
  }
  if (trouble.startsWith('api-') && labels?.[ROLE_LABEL] !== 'control-plane') {
    throw new BadInput(
      `${name} runs no API server, so ${trouble} would do nothing.`,
      'Choose a control-plane machine.',
    )
  }
}

export function listFaults(namespace: string | undefined, env: NodeJS.ProcessEnv): Promise<FaultRow[]> {
  return withVms(env, namespace, async (vms, infra) => vms.map(await rowsFrom(infra)))
}

/** A host is named by itself when no VM is left on it to name it by. */
async function injectIntoHost(infra: Client, {machine: host, troubles}: FaultRequest): Promise<Injection> {
  const other = troubles.find((trouble) => trouble !== 'host-down')
  if (other)
    throw new BadInput(`${host} is a host, and ${other} is for a machine.`, 'Give host-down, or --clear.')
  const isDown = troubles.length > 0
  await setHostDown(infra, host, isDown)
  return {name: host, host, faults: isDown ? ['host-down'] : [], restarted: false, evicted: false}
}

/** Adds faults to those staged on a machine's VM, and restarts it if they strike only at boot. */
export async function injectFaults(request: FaultRequest, env: NodeJS.ProcessEnv): Promise<Injection> {
  const {machine, namespace, troubles, clear} = request
  const known = Object.keys({...VM_FAULTS, ...OTHER_FAULTS, ...VM_INCIDENTS})
  const unknown = troubles.find((trouble) => !known.includes(trouble))
  if (unknown !== undefined)
    throw new BadInput(`There is no fault "${unknown}".`, `Choose from ${known.join(', ')}.`)
  if (troubles.length === 0 && !clear)
    throw new BadInput('No fault was named.', `Give --clear, or one of ${known.join(', ')}.`)

  return withVms(env, namespace, async (vms, infra) => {
    if (/^host-\d+$/.test(machine) && (await infra.get(Nodes, {name: machine})))
      return injectIntoHost(infra, request)
    const vm = vmOf(vms, machine, namespace)
    for (const trouble of troubles) checkApplies(vm, trouble)
    const key = keyOf(vm)
    const evicted = troubles.includes('evict')
    if (evicted || troubles.includes('host-down')) await checkRunning(infra, key)
    const row = (await rowsFrom(infra))(vm)
    const before = row.faults
    const faults = [
      ...new Set([...(clear ? [] : before), ...troubles.filter((trouble) => !(trouble in VM_INCIDENTS))]),
    ]
    const hasTurned = (fault: string): boolean => faults.includes(fault) !== before.includes(fault)
    const added = faults.filter((fault) => !before.includes(fault))
    const reimports = added.some(isImportFault)
    const restarted =
      troubles.includes('restart') || reimports || added.some((fault) => AT_BOOT.includes(fault))

    await stageFaults(
      infra,
      key,
      faults.filter((fault) => !(fault in OTHER_FAULTS)),
    )
    if (hasTurned('halted')) await setHalted(infra, key, faults.includes('halted'))
    if (hasTurned('host-down') && row.host) await setHostDown(infra, row.host, faults.includes('host-down'))
    if (evicted) await evict(infra, key)
    for (const {metadata} of (reimports && vm.spec.dataVolumeTemplates) || [])
      await infra.delete(Dvs, {...key, name: metadata?.name ?? ''})
    if (restarted) await restart(infra, key)
    return {...row, status: undefined, faults, restarted, evicted}
  })
}
