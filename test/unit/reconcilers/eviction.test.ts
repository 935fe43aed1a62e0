import {expect, it} from 'vitest'
import {VM_LOCATION_ANNOTATION} from '../../../src/model/annotations.js'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {Nodes, Pods} from '../../../src/model/core.js'
import {VirtualMachineInstances} from '../../../src/model/kubevirt.js'
import {kubevirtMachine} from '../../../src/reconcilers/index.js'
import {ago, bootedMachine, False, WORKLOAD, type World} from './world.js'

const DEADLINE = 'capk.cluster.x-k8s.io/vmi-deletion-grace-time'
const CORDONED = 'capk.cluster.x-k8s.io/node-cordoned'
const RECORD = 'capk.cluster.x-k8s.io/eviction.v1'
const DELETE_VMI = 'delete infra VirtualMachineInstance'
function annotations(world: World) {
  const {[VM_LOCATION_ANNOTATION]: _, ...marks} = world.find(KubevirtMachines).metadata.annotations ?? {}
  return marks
}
const withDeadline = (world: World, time: string) =>
  world.change(KubevirtMachines, {metadata: {annotations: {[DEADLINE]: time}}})
const pod = (name: string, metadata = {}) => ({metadata: {namespace: 'apps', name, ...metadata}})

async function evicted(...pods: object[]) {
  const world = await bootedMachine(kubevirtMachine)
  await world.settle(kubevirtMachine)
  for (const each of pods) world.put(WORKLOAD, Pods, each)
  return world.change(VirtualMachineInstances, {status: {evacuationNodeName: 'host-1'}})
}

it('sets the deadline, cordons and evicts, all as disruptions, sparing daemon and mirror pods', async () => {
  const daemon = pod('daemon', {ownerReferences: [{kind: 'DaemonSet', controller: true}]})
  const world = await evicted(
    pod('web'),
    daemon,
    pod('mirror', {annotations: {'kubernetes.io/config.mirror': ''}}),
  )
  const {actions, writes, next} = await world.settle(kubevirtMachine)
  expect(writes).toEqual(['patch management KubevirtMachine', 'patch workload Node', 'evict workload Pod'])
  expect(actions.every(({isDisruptive}) => isDisruptive)).toBe(true)
  expect(annotations(world)).toEqual({[DEADLINE]: ago(-600), [CORDONED]: 'true', [RECORD]: 'uid-w-0'})
  expect(next).toMatchObject({reason: 'Draining', message: expect.stringContaining('1 pod (apps/web)')})
})

it.each(['soon', '2026', ''])('replaces the unreadable deadline "%s"', async (text) => {
  const world = withDeadline(await evicted(pod('web')), text)
  await world.settle(kubevirtMachine)
  expect(annotations(world)[DEADLINE]).toBe(ago(-600))
})

it('deletes the VMI in the foreground at the deadline, drained or not, and drops the deadline', async () => {
  const world = await evicted(pod('web'))
  await world.settle(kubevirtMachine)
  const {actions, writes} = await withDeadline(world, ago(1)).settle(kubevirtMachine)
  expect([writes[0], actions[0].inForeground]).toEqual([DELETE_VMI, true])
  expect(annotations(world)[DEADLINE]).toBeUndefined()
})

it('does not wait for a sick guest', async () => {
  const world = (await evicted()).change(VirtualMachineInstances, {
    status: {conditions: [False('Ready')], interfaces: null},
  })
  expect((await world.settle(kubevirtMachine)).writes).toContain(DELETE_VMI)
})

it('counts a missing Node as drained', async () => {
  expect((await (await evicted(pod('web'))).change(Nodes, null).settle(kubevirtMachine)).writes).toContain(
    DELETE_VMI,
  )
})

it.each([
  ['Unknown', 301, true],
  ['Unknown', 299, false],
  ['True', 301, false],
])(
  'on a Node whose Ready is %s, gives up on a pod terminating for %i s: %s',
  async (status, seconds, givesUp) => {
    const world = await evicted(pod('stuck', {deletionTimestamp: ago(seconds)}))
    const {writes} = await world
      .change(Nodes, {status: {conditions: [{type: 'Ready', status}]}})
      .settle(kubevirtMachine)
    expect(writes.includes(DELETE_VMI)).toBe(givesUp)
  },
)

it.each(['Node', 'Pod'])(
  'neither starts a deadline nor lets one run out while a %s cannot be seen',
  async (kind) => {
    const world = await evicted(pod('web'))
    world.blind.set(`workload ${kind}`, 'unreachable')
    expect(await world.settle(kubevirtMachine)).toMatchObject({writes: [], next: {is: 'waiting'}})
    for (const deadline of [ago(1), ago(-5)]) {
      expect((await withDeadline(world, deadline).settle(kubevirtMachine)).writes).not.toContain(DELETE_VMI)
    }

    world.blind.clear()
    expect((await world.settle(kubevirtMachine)).writes).not.toContain(DELETE_VMI)
    expect(annotations(world)[DEADLINE]).toBe(ago(-600))
  },
)

it.each([
  ['old', false],
  ['new', false],
  ['new', true],
])(
  'in the %s shape, uncordons when the VM is back unless another had cordoned: %s',
  async (shape, wasCordoned) => {
    const world = Object.assign(await evicted(), {shape}).change(Nodes, {spec: {unschedulable: wasCordoned}})
    const instance = world.objects.get(
      [...world.objects.keys()].find((id) => id.includes('virtualmachineinstances'))!,
    )!
    await world.settle(kubevirtMachine)
    expect([world.find(VirtualMachineInstances), world.find(Nodes).spec.unschedulable]).toEqual([
      undefined,
      true,
    ])

    world
      .put(instance.cluster, VirtualMachineInstances, instance.object)
      .change(VirtualMachineInstances, {status: {evacuationNodeName: null}})
    expect((await world.settle(kubevirtMachine)).next.is).toBe('settled')
    expect([world.find(Nodes).spec.unschedulable ?? false, annotations(world)]).toEqual([wasCordoned, {}])
  },
)

it('marks a VM that cannot migrate as terminal, and leaves other strategies to KubeVirt', async () => {
  const world = (await evicted()).change(VirtualMachineInstances, {
    spec: {evictionStrategy: 'None'},
    status: {conditions: []},
  })
  const {actions, writes} = await world.settle(kubevirtMachine)
  expect(writes).not.toContain(DELETE_VMI)
  expect(actions.filter(({patch}) => patch.status?.failureReason)).toMatchObject([{isDisruptive: true}])
  expect(world.find(KubevirtMachines).status.failureMessage).toContain('host-1')
})

it('goes on waiting, rather than failing for good, while a VMI that cannot migrate is going', async () => {
  const world = (await evicted()).change(VirtualMachineInstances, {
    metadata: {finalizers: ['kubevirt']},
    status: {conditions: []},
  })
  const {writes, next} = await world.settle(kubevirtMachine)
  expect([writes.includes(DELETE_VMI), next.is]).toEqual([true, 'waiting'])
})
