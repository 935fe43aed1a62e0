// A cluster in memory: the planners' world, and everybody else who acts on it, one small step at a time.
import {refId} from '../../src/model/action.js'
import {
  CLUSTER_FINALIZER,
  KubevirtClusters,
  KubevirtMachines,
  MACHINE_FINALIZER,
} from '../../src/model/capk.js'
import {Clusters, MachinePools, Machines, UNINITIALIZED_TAINT} from '../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../src/model/cluster-ref.js'
import {Nodes, Pods, Secrets, Services} from '../../src/model/core.js'
import {VirtualMachineInstances, VirtualMachines} from '../../src/model/kubevirt.js'
import {ago, INFRA, newMachine, newPool, node, secret, True, WORKLOAD} from '../unit/reconcilers/world.js'

const MACHINE = 'w-0'
const KEYS = 'blue-kv-ssh-keys'
const GOING = {metadata: {deletionTimestamp: ago(1)}}
const isGoing = (object: any) => Boolean(object?.metadata.deletionTimestamp)
const holds = (object: any, finalizer: string) => Boolean(object?.metadata.finalizers?.includes(finalizer))

/** What users ask for, in this order. Each wish waits until it makes sense; a deletion always does. */
export interface Story {
  evicts: boolean
  /** The pool's members, time after time. None comes back. */
  pools: number[][]
  deletes: boolean
}

export class MemoryFleet {
  readonly world = newMachine()
    .change(Clusters, {status: null})
    .change(KubevirtClusters, {metadata: {finalizers: null}, spec: {sshKeys: null}})
    .change(Secrets, null, 'keys')
    .put(MANAGEMENT, MachinePools, newPool('v1beta2', []).find(MachinePools))
    .put(INFRA, Secrets, secret('vms', 'bystander-userdata', {userdata: 'theirs'}))
    .put(INFRA, VirtualMachines, {metadata: {namespace: 'vms', name: 'bystander'}, spec: {}})
    .put(WORKLOAD, Nodes, node('bystander', {providerID: 'x://bystander', taints: [UNINITIALIZED_TAINT]}))
  readonly violations: string[] = []
  private readonly story: Story
  private readonly created = new Set<string>()
  private boots = 0
  private pods = 0

  constructor(story: Story) {
    this.story = structuredClone(story)
  }

  /** As a server would take it. `seen` is the state that the write's precondition names. */
  write(action: any, seen: any): boolean {
    const id = refId(action)
    const current = this.world.objects.get(id)?.object
    const isSame = action.verb === 'patch' ? current === seen : current?.metadata.uid === seen?.metadata.uid
    if (action.verb === 'create' ? current : !current || !isSame) return false
    this.judgeWrite(action, id, current)
    this.world.perform(action)
    if (action.resource === Services) this.world.change(Services, {spec: {clusterIP: '127.96.0.1'}})
    this.judgeState()
    return true
  }

  /** All that the others could do next. */
  moves(mayDelete: boolean): (() => unknown)[] {
    return [
      ...this.coreMoves(),
      ...this.hostMoves(),
      ...this.poolMoves(),
      ...this.userMoves(mayDelete),
    ].filter((move) => typeof move === 'function')
  }

  /** Each object as text, without what counts boots. */
  state(): Record<string, string> {
    const plain = (key: string, value: any) => {
      if (key === 'uid' || (value === 0 && key.endsWith('Replicas'))) return undefined
      if (key === 'conditions') return value.toSorted((a, b) => a.type.localeCompare(b.type))
      if (value?.constructor !== Object) return value
      const entries = Object.entries(value).sort(([a], [b]) => a.localeCompare(b))
      return key === 'annotations' && entries.length === 0 ? undefined : Object.fromEntries(entries)
    }
    return Object.fromEntries(
      [...this.world.objects].map(([id, {object}]) => [id, JSON.stringify(object, plain)]),
    )
  }

  private judgeWrite({verb, resource, key, keyPair}: any, id: string, current: any) {
    const {world} = this
    const complain = (text: string) => this.violations.push(`${verb} ${id}: ${text}`)
    if (key.name.startsWith('bystander')) complain('it is a bystander')
    if (verb === 'create' || keyPair) {
      if (this.created.has(id)) complain('it was made before')
      this.created.add(id)
    }
    if (verb !== 'delete') return
    if (resource === Nodes && world.find(MachinePools).spec.providerIDList.includes(current.spec.providerID))
      complain('it is in the pool')
    if (resource === VirtualMachineInstances && (!current.status.evacuationNodeName || world.find(Pods)))
      complain('it is not evicted and drained')
    if ([VirtualMachines, Secrets].includes(resource) && !isGoing(world.find(KubevirtMachines)))
      complain('its machine stays')
  }

  private judgeState() {
    const {world} = this
    const hasVm = world.find(VirtualMachines, MACHINE) || world.find(Secrets, 'boot-userdata')
    if (hasVm && !holds(world.find(KubevirtMachines), MACHINE_FINALIZER))
      this.violations.push('A VM or its user data has no finalizer over it')
    if (world.find(Services) && !holds(world.find(KubevirtClusters), CLUSTER_FINALIZER))
      this.violations.push('The Service has no finalizer over it')
  }

  private remove(resource: any, name?: string) {
    const isHeld = this.world.find(resource, name)?.metadata.finalizers?.length
    this.world.change(resource, isHeld ? GOING : null, name)
  }

  private coreMoves() {
    const {world} = this
    const [cluster, provider, machine, infraMachine] = [
      Clusters,
      KubevirtClusters,
      Machines,
      KubevirtMachines,
    ].map((kind) => world.find(kind))
    if (isGoing(machine)) {
      if (infraMachine) return [!isGoing(infraMachine) && (() => this.remove(KubevirtMachines))]
      return [() => world.change(Machines, null).change(Nodes, null, MACHINE).change(Pods, null)]
    }
    if (!machine) {
      if (provider) return [!isGoing(provider) && (() => this.remove(KubevirtClusters))]
      return [
        world.find(Secrets, KEYS) && (() => world.change(Secrets, null, KEYS)),
        cluster.status && (() => world.change(Clusters, {status: null})),
      ]
    }
    const {providerID} = infraMachine.spec
    return [
      provider.status?.ready &&
        !cluster.status &&
        (() => world.change(Clusters, {status: {initialization: {infrastructureProvisioned: true}}})),
      infraMachine.status?.ready &&
        !machine.spec.providerID &&
        (() => world.change(Machines, {spec: {providerID}})),
    ]
  }

  /** KubeVirt, the kubelet and the scheduler. */
  private hostMoves() {
    const {world} = this
    const [vm, vmi, guest] = [VirtualMachines, VirtualMachineInstances, Nodes].map((kind) =>
      world.find(kind, MACHINE),
    )
    const pod = world.find(Pods)
    const isUp = vmi?.status.phase === 'Running' && !isGoing(vmi)
    const boot = () =>
      world
        .change(VirtualMachines, {metadata: {finalizers: ['kubevirt']}}, MACHINE)
        .put(INFRA, VirtualMachineInstances, {
          metadata: {namespace: 'vms', name: MACHINE, uid: `boot-${++this.boots}`, finalizers: ['kubevirt']},
          spec: {evictionStrategy: 'External'},
          status: {phase: 'Pending'},
        })
    const running = {
      phase: 'Running',
      conditions: [True('Ready'), True('LiveMigratable')],
      interfaces: [{name: 'default', ipAddress: '127.0.1.1'}],
    }
    const schedule = () =>
      world.put(WORKLOAD, Pods, {metadata: {namespace: 'apps', name: 'web', uid: `pod-${++this.pods}`}})
    // Pods come only until the VM is back, so that every story ends without one or with the same.
    const takesPod = isUp && guest && !guest.spec.unschedulable && !pod && this.boots === 1
    return [
      vm && !vmi && (isGoing(vm) ? () => world.change(VirtualMachines, null, MACHINE) : boot),
      vmi && (isGoing(vm) || isGoing(vmi)) && (() => world.change(VirtualMachineInstances, null)),
      vmi?.status.phase === 'Pending' && (() => world.change(VirtualMachineInstances, {status: running})),
      isUp && !guest && (() => world.put(WORKLOAD, Nodes, node(MACHINE, {taints: [UNINITIALIZED_TAINT]}))),
      takesPod && schedule,
      isGoing(pod) && (() => world.change(Pods, null)),
    ]
  }

  private poolMoves() {
    const {world} = this
    return world.find(MachinePools).spec.providerIDList.map((providerID: string) => {
      const name = providerID.replace('x://', 'pooled-')
      return (
        !world.find(Nodes, name) &&
        (() => world.put(WORKLOAD, Nodes, node(name, {providerID, taints: [UNINITIALIZED_TAINT]})))
      )
    })
  }

  private userMoves(mayDelete: boolean) {
    const {world, story} = this
    const {spec, status} = world.find(MachinePools)
    const referred = status.nodeRefs?.map(({name}) => name.replace('pooled-', 'x://')) ?? []
    const resize = () => {
      const providerIDList = story.pools.shift()!.map((number) => `x://${number}`)
      const replicas = providerIDList.length
      world.change(MachinePools, {spec: {providerIDList, replicas}, status: {replicas}})
    }
    const evict = () => {
      story.evicts = false
      world.change(VirtualMachineInstances, {status: {evacuationNodeName: 'host'}})
    }
    const dismantle = () => {
      story.deletes = false
      world.change(Machines, GOING)
    }
    return [
      // A Node that came and went unseen was never the pool's, and nobody can retire it.
      story.pools.length > 0 && `${referred}` === `${spec.providerIDList}` && resize,
      story.evicts && world.find(Nodes, MACHINE) && world.find(VirtualMachineInstances) && evict,
      story.deletes && mayDelete && dismantle,
    ]
  }
}
