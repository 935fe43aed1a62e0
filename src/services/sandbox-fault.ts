import {existsSync} from 'node:fs'
import {delimiter} from 'node:path'
import {Client} from '../kube/client.js'
import {type Endpoint, hostPortOf} from '../kube/endpoint.js'
import {KubeconfigError} from '../kube/errors.js'
import {resolveKubeconfig} from '../kube/kubeconfig/local.js'
import {MACHINE_NAMESPACE_LABEL, ROLE_LABEL} from '../model/capk.js'
import {BadInput} from '../model/failure.js'
import {type VirtualMachine, VirtualMachines} from '../model/kubevirt.js'
import {keyOf} from '../model/object.js'
import {faultsOf, VM_FAULTS, VM_INCIDENTS, type VmFault} from '../sandbox/faults.js'
import {CONTEXTS} from '../sandbox/kubeconfig.js'
import {LOOPBACK} from '../sandbox/servers/ports.js'
import {Dvs} from '../sandbox/simulators/kinds.js'
import {checkRunning, evict, restart, stageFaults} from '../sandbox/vm-controls.js'
import {sandboxKubeconfig} from './sandbox.js'

const AT_BOOT: readonly string[] = ['unschedulable', 'image-pull', 'bootstrap-hangs'] satisfies VmFault[]
const isImportFault = (fault: string): boolean => fault.startsWith('import-')

export interface FaultRow {
  readonly namespace?: string
  readonly name: string
  readonly status?: string
  readonly faults: readonly string[]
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
      items.filter((vm) => !namespace || rowOf(vm).namespace === namespace),
      infra,
    )
  } finally {
    infra.close()
  }
}

function rowOf(vm: VirtualMachine): FaultRow {
  const {name, labels} = vm.metadata
  return {
    namespace: labels?.[MACHINE_NAMESPACE_LABEL],
    name,
    status: vm.status?.printableStatus,
    faults: faultsOf(vm),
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
  return withVms(env, namespace, async (vms) => vms.map(rowOf))
}

/** Adds faults to those staged on a machine's VM, and restarts it if they strike only at boot. */
export async function injectFaults(
  {machine, namespace, troubles, clear}: FaultRequest,
  env: NodeJS.ProcessEnv,
): Promise<Injection> {
  const known = Object.keys({...VM_FAULTS, ...VM_INCIDENTS})
  const unknown = troubles.find((trouble) => !known.includes(trouble))
  if (unknown !== undefined)
    throw new BadInput(`There is no fault "${unknown}".`, `Choose from ${known.join(', ')}.`)
  if (troubles.length === 0 && !clear)
    throw new BadInput('No fault was named.', `Give --clear, or one of ${known.join(', ')}.`)

  return withVms(env, namespace, async (vms, infra) => {
    const vm = vmOf(vms, machine, namespace)
    for (const trouble of troubles) checkApplies(vm, trouble)
    const key = keyOf(vm)
    const evicted = troubles.includes('evict')
    if (evicted) await checkRunning(infra, key)
    const before = faultsOf(vm)
    const faults = [
      ...new Set([...(clear ? [] : before), ...troubles.filter((trouble) => trouble in VM_FAULTS)]),
    ]
    const added = faults.filter((fault) => !before.includes(fault))
    const reimports = added.some(isImportFault)
    const restarted =
      troubles.includes('restart') || reimports || added.some((fault) => AT_BOOT.includes(fault))

    await stageFaults(infra, key, faults)
    if (evicted) await evict(infra, key)
    for (const {metadata} of (reimports && vm.spec.dataVolumeTemplates) || [])
      await infra.delete(Dvs, {...key, name: metadata?.name ?? ''})
    if (restarted) await restart(infra, key)
    return {...rowOf(vm), status: undefined, faults, restarted, evicted}
  })
}
