import {type KubevirtMachine, KubevirtMachines} from '../model/capk.js'
import {type Machine, referredName} from '../model/cluster-api.js'
import {workloadRef} from '../model/cluster-ref.js'
import {Nodes} from '../model/core.js'
import {VirtualMachineInstances} from '../model/kubevirt.js'
import {isDeleting} from '../model/object.js'
import {absentIfNotServed, ifPresent, seenIf} from '../model/seen.js'
import {Costly, type MachineFacts, observeMachine} from '../reconcilers/kubevirt-machine/observe.js'
import {planMachine} from '../reconcilers/kubevirt-machine/plan.js'
import {observeMachineNode} from '../reconcilers/machine-node/observe.js'
import {getBeside, getCluster} from '../reconcilers/shared/observe.js'
import {refineDrain} from './drain.js'
import type {Inquiry} from './inquiry.js'
import {type HeldMachine, machineWait, nodeNameOf} from './machine-wait.js'
import {nearMatchWait} from './node-wait.js'
import {recordedBootstrap, withStandIns} from './stand-ins.js'
import type {Wait} from './tree.js'

/** The waits that a Secret or a costly fact can tell more about. */
const WORTH_A_CLOSER_LOOK = new Set([
  'WaitingForVM',
  'WaitingForBootstrapCheck',
  'BootstrapUnfinished',
  'WaitingForNode',
  'Draining',
])

interface MachineSight extends HeldMachine {
  readonly wait: Wait | undefined
}

/** The reconciler's own joins, without Secrets. */
export async function glance({withoutSecrets}: Inquiry, subject: KubevirtMachine): Promise<MachineFacts> {
  const asked = new Set([Costly.dataVolumes, ...(subject.spec?.providerID ? [Costly.node] : [])])
  const facts = withStandIns(await observeMachine(withoutSecrets, subject, asked))
  if (!isDeleting(subject) || facts.vm.is !== 'present') return facts
  const instance = await withoutSecrets.get(facts.infra, VirtualMachineInstances, facts.vmKey)
  return {...facts, instance: absentIfNotServed(instance)}
}

/** As a pass does it: observe and plan, until the plan asks for nothing more. */
async function lookCloser(inquiry: Inquiry, subject: KubevirtMachine): Promise<MachineFacts> {
  const asked = new Set<string>([Costly.dataVolumes])
  const recorded = recordedBootstrap(subject)
  for (;;) {
    const observed = await observeMachine(inquiry.lookout, subject, asked)
    const {keySecret, bootstrapSecret, userData, bootstrap} = observed
    const isReadable = [keySecret, bootstrapSecret, userData].every(({is}) => is !== 'unknown')
    const facts = isReadable ? observed : withStandIns(observed)
    const trusted = recorded?.is === 'finished' ? recorded : facts.bootstrap
    const {needs} = planMachine({...facts, bootstrap: trusted}, inquiry.now)
    if (
      !needs ||
      asked.has(needs) ||
      (needs === Costly.bootstrap && !(isReadable && inquiry.mayCheckBootstrap()))
    )
      return {
        ...facts,
        bootstrap: bootstrap && bootstrap.is !== 'unverifiable' ? bootstrap : (recorded ?? bootstrap),
      }
    asked.add(needs)
  }
}

async function refine(
  {lookout, now}: Inquiry,
  machine: Machine,
  wait: Wait | undefined,
): Promise<Wait | undefined> {
  const workload = workloadRef(machine, machine.spec.clusterName)
  if (wait?.reason === 'Draining') return refineDrain(lookout, wait, workload, nodeNameOf(machine), now)
  const {providerID} = machine.spec
  if (
    !providerID ||
    !/^(WaitingForNode|NodeProvisioning|NodeNotFound|ProviderIDMismatch)$/.test(wait?.reason ?? '')
  )
    return wait
  return (
    nearMatchWait(workload, [providerID], ifPresent(await lookout.list(workload, Nodes, {})) ?? []) ?? wait
  )
}

/** Reads a machine on all three clusters, and says what it waits for. */
export async function seeMachine(inquiry: Inquiry, machine: Machine): Promise<MachineSight> {
  const {lookout, now} = inquiry
  const {clusterName, providerID, infrastructureRef} = machine.spec
  const workload = workloadRef(machine, clusterName)
  const providerName = referredName(infrastructureRef, KubevirtMachines)
  const seeProvider = async (): Promise<Pick<HeldMachine, 'kubevirtMachine' | 'facts'>> => {
    if (!providerName) return {}
    const kubevirtMachine = await getBeside(lookout, KubevirtMachines, machine, providerName)
    return {
      kubevirtMachine,
      facts: kubevirtMachine.is === 'present' ? await glance(inquiry, kubevirtMachine.value) : undefined,
    }
  }
  // Before a machine has an ID it has no Node to look for, and its cluster may have no API server to ask.
  const [provider, cluster, named, matched] = await Promise.all([
    seeProvider(),
    getCluster(lookout, machine, clusterName),
    providerID || machine.status?.nodeRef
      ? lookout.get(workload, Nodes, {name: nodeNameOf(machine)})
      : undefined,
    observeMachineNode(lookout, machine),
  ])
  // An account that may get a Node but not list them still sees the one that matters.
  const nodes = matched.nodes.is === 'unknown' && named?.is === 'present' ? undefined : matched.nodes
  const [match] = ifPresent(nodes) ?? []
  const node = match ? seenIf(match) : (named ?? provider.facts?.node)
  let held: HeldMachine = {machine, cluster, ...provider, node, nodes}
  let wait = machineWait(held, now)
  if (held.facts && !isDeleting(machine) && WORTH_A_CLOSER_LOOK.has(wait?.reason ?? '')) {
    const facts = await lookCloser(inquiry, held.facts.subject)
    held = {...held, facts, node: node ?? facts.node}
    wait = machineWait(held, now)
  }
  return {...held, wait: await refine(inquiry, machine, wait)}
}
