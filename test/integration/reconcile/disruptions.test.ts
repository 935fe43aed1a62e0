import {afterAll, afterEach, beforeAll, describe, expect, it, vi} from 'vitest'
import {reconcile} from '../../../src/index.js'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {Machines} from '../../../src/model/cluster-api.js'
import {Nodes, Pods} from '../../../src/model/core.js'
import {VirtualMachineInstances, VirtualMachines} from '../../../src/model/kubevirt.js'
import {isUnderEviction} from '../../../src/reconcilers/kubevirt-machine/eviction-marks.js'
import {capk, evict, type Fleet, INFRA_NAMESPACE, startFleet} from '../../support/index.js'
import {brief, readyNode, ref, runningInstance, stageTenant, withoutEvents} from '../../support/staging.js'

const DEADLINE = 'capk.cluster.x-k8s.io/vmi-deletion-grace-time'
const ALLOW = '--allow-disruption'
const CAP = [ALLOW, '--max-disruptions', '1']

let fleet: Fleet
let count = 0
beforeAll(async () => {
  fleet = await startFleet()
})
afterEach(() => void vi.useRealTimers())
afterAll(() => fleet?.stop())

function markWrites() {
  const writes = fleet.markWrites()
  return async () => withoutEvents(await writes())
}

describe('in a simulated fleet', () => {
  afterAll(() =>
    fleet.simulators.stop('cluster-api', 'kubevirt', 'kubelet', 'load-balancer', 'garbage-collector'),
  )

  it('three control-plane VMs leave one after another, each restarted as its run strategy needs', async () => {
    const {management, infra, workload} = fleet
    await fleet.addCluster({
      name: 'trio',
      namespace: 'sim',
      controlPlanes: 3,
      workers: 0,
      checkStrategy: 'none',
    })
    const run = (...args: string[]) =>
      capk(['reconcile', '-n', 'sim', '--wait', '--timeout', '50s', ...args], {
        kubeconfig: management.product,
      })
    expect((await run()).code).toBe(0)
    const {items: vms} = await infra.client.list(VirtualMachines, {namespace: INFRA_NAMESPACE})
    for (const [at, runStrategy] of ['Always', 'Manual', 'RerunOnFailure'].entries())
      await infra.client.patch(VirtualMachines, vms[at].metadata, {spec: {runStrategy}})
    await fleet.simulators.idle()
    for (const {metadata} of vms) await evict(infra.client, metadata)

    const writes = markWrites()
    expect(await run(ALLOW)).toMatchObject({code: 0})
    const steps = (await writes()).filter(
      ({cluster, body}: any) => cluster === 'infra' || body?.spec?.unschedulable !== undefined,
    )
    const order = [...new Set(steps.map(({name}) => name))]
    expect(order).toHaveLength(3)
    expect(steps.map((write) => `${write.name} ${brief(write)}`)).toEqual(
      order.flatMap((name) => [
        `${name} workload patch nodes`,
        name === vms[0].metadata.name
          ? `${name} infra delete virtualmachineinstances`
          : `${name} infra update virtualmachines/restart`,
        `${name} workload patch nodes`,
      ]),
    )
    for (const {metadata} of vms) {
      const instance = await infra.client.get(VirtualMachineInstances, metadata)
      const node = await workload.client.get(Nodes, {name: metadata.name})
      expect([instance?.status?.phase, instance?.status?.evacuationNodeName]).toEqual(['Running', undefined])
      expect(node?.status?.nodeInfo?.bootID).toBe(instance?.metadata.uid)
    }
  })
})

/** A cluster whose machines are up. From here on nothing moves unless a test moves it. */
async function cluster(size: number, {isControlPlane = false, infraAccount = fleet.infra.product} = {}) {
  const {management, infra, workload} = fleet
  const namespace = `t${++count}`
  await infra.apply(ref('v1', 'Namespace', undefined, namespace))
  const team = await stageTenant(management, namespace, {
    infra: infraAccount.kubeconfigText,
    workload: workload.product.kubeconfigText,
  })
  const machines = await Promise.all(
    [...'abcde'.slice(0, size)].map(async (letter) => {
      const name = `${namespace}-${letter}`
      const key = {namespace, name}
      await team.addMachine(name)
      const labels = {'cluster.x-k8s.io/control-plane': ''}
      if (isControlPlane) await management.client.patch(Machines, key, {metadata: {labels}})
      const setNode = (status: string, bootID = 'first', spec = {}, nodeName = name) =>
        workload.apply({
          ...readyNode(nodeName, spec),
          status: {conditions: [{type: 'Ready', status}], nodeInfo: {bootID}},
        })
      const setInstance = (status = {}) => infra.apply(runningInstance(namespace, name, '127.0.1.1', status))
      await Promise.all([setInstance(), setNode('True')])
      return {
        name,
        key,
        setNode,
        setInstance,
        evict: (status = {}) => setInstance({evacuationNodeName: 'host-1', ...status}),
        read: () => management.client.get(KubevirtMachines, key),
        annotate: (annotations) => management.client.patch(KubevirtMachines, key, {metadata: {annotations}}),
        isGoing: async () =>
          Boolean((await infra.client.get(VirtualMachineInstances, key))?.metadata.deletionTimestamp),
        async comeBack() {
          await infra.client.patch(VirtualMachineInstances, key, {metadata: {finalizers: null}})
          await setInstance()
        },
        /** A pod that is asked to leave and stays, as no kubelet ends it. */
        addPod: (nodeName = name) =>
          workload.apply({
            ...ref('v1', 'Pod', namespace, name),
            spec: {nodeName, containers: [{name: 'c', image: 'localhost/c'}]},
          }),
      }
    }),
  )
  const run = async (...args: string[]) => {
    const result = await team.reconcile(['--only', 'kubevirt-machine', ...args])
    return {...result, reasons: result.items.map(({reason}) => reason).sort()}
  }
  await team.reconcile(['--only', 'kubevirt-cluster'])
  expect((await run()).code).toBe(0)
  const going = async () => {
    const flags = await Promise.all(machines.map(({isGoing}) => isGoing()))
    return machines.filter((_, at) => flags[at])
  }
  const library = (options: object) =>
    reconcile({kubeconfig: management.product.kubeconfig, namespace, ...options})
  return {namespace, machines, run, going, library}
}

describe('control-plane machines', () => {
  it("go one at a time across runs, the next only when the last one's Node is Ready in its new boot", async () => {
    const {machines, run, going} = await cluster(3, {isControlPlane: true})
    for (const machine of machines) await machine.evict()
    const planned = (await run('--dry-run')).items.filter(({actions}) =>
      actions.some((each) => each.disruptive),
    )
    expect(planned).toHaveLength(1)
    expect((await run(ALLOW)).reasons).toEqual(['DisruptionLimit', 'DisruptionLimit', 'VMNotReady'])
    const [first, ...others] = await going()
    expect(others).toEqual([])

    await first.comeBack()
    for (const [status, boot] of [
      ['True', 'first'],
      ['False', 'second'],
    ]) {
      await first.setNode(status, boot)
      const {reasons} = await run(ALLOW, '--allow-quorum-loss')
      expect([reasons, await going()]).toEqual([['DisruptionLimit', 'DisruptionLimit', 'WaitingForNode'], []])
    }
    await first.setNode('True', 'second')
    await run(`kubevirtmachine/${machines.find((machine) => machine !== first)!.name}`, ALLOW)
    expect(await going()).toHaveLength(1)
  })

  it.each([
    ['the turn of a control plane', true, [ALLOW]],
    ['the cap', false, CAP],
  ])('of runs that start at the same moment, one takes %s', async (_, isControlPlane, flags) => {
    const {machines, run, going, library} = await cluster(3, {isControlPlane})
    for (const machine of machines) await machine.evict()
    const options = {allowDisruption: true, maxDisruptions: isControlPlane ? undefined : 1}
    await Promise.all(machines.map(({name}) => library({...options, objects: [`kubevirtmachine/${name}`]})))
    expect((await going()).length).toBeLessThanOrEqual(1)
    // All three may have given way, and then none has left its marks.
    const marked = await Promise.all(machines.map(async ({read}) => isUnderEviction((await read())!)))
    expect(marked.filter(Boolean)).toHaveLength((await going()).length)
    await run(...flags)
    expect(await going()).toHaveLength(1)
    const {items} = await fleet.workload.client.list(Nodes)
    const own = items.filter(({metadata}) => machines.some(({name}) => name === metadata.name))
    expect(own.filter(({spec}) => spec?.unschedulable)).toHaveLength(1)
  })

  it('whose drains were all begun by another controller still end one at a time', async () => {
    const {machines, run, going} = await cluster(3, {isControlPlane: true})
    for (const machine of machines) {
      await machine.evict()
      await machine.setNode('True', 'first', {unschedulable: true})
      await machine.annotate({'capk.cluster.x-k8s.io/node-cordoned': 'true'})
    }
    await run(ALLOW)
    expect((await going()).map(({name}) => name)).toEqual([machines[0].name])
  })

  it.each([
    ['its Node is not Ready', ({setNode}) => setNode('Unknown')],
    ['its VM is down, though its Node says Ready', ({setInstance}) => setInstance({conditions: []})],
    [
      'its etcd member is down',
      ({key}) => {
        const lastTransitionTime = '2020-01-01T00:00:00Z'
        const etcd = {
          type: 'EtcdMemberHealthy',
          status: 'False',
          reason: 'NotHealthy',
          message: '',
          lastTransitionTime,
        }
        return fleet.management.client.patch(
          Machines,
          key,
          {status: {conditions: [etcd]}},
          {subresource: 'status'},
        )
      },
    ],
  ])('stay without --allow-quorum-loss while a peer is unwell: %s', async (_, sicken) => {
    const {machines, run, going} = await cluster(3, {isControlPlane: true})
    const [leaver, sick] = machines
    await Promise.all([leaver.evict(), sicken(sick)])
    const target = `kubevirtmachine/${leaver.name}`
    const writes = markWrites()
    const {code, items} = await run(target, ALLOW)
    expect([code, items[0].reason, await writes()]).toEqual([4, 'QuorumAtRisk', []])
    expect(items[0].message).toMatch(new RegExp(`2 of its 3 .*${sick.name}.*--allow-quorum-loss`))
    expect((await run(target, '--allow-quorum-loss')).reasons).toEqual(['DisruptionNotAllowed'])
    await run(target, ALLOW, '--allow-quorum-loss')
    expect(await going()).toEqual([leaver])
  })

  it('of a pair go only with allowQuorumLoss, in the library too', async () => {
    const {machines, going, library} = await cluster(2, {isControlPlane: true})
    await machines[0].evict()
    expect(await library({allowDisruption: true})).toContainEqual(
      expect.objectContaining({reason: 'QuorumAtRisk'}),
    )
    expect(await going()).toEqual([])
    await library({allowDisruption: true, allowQuorumLoss: true})
    expect(await going()).toEqual([machines[0]])
  })

  it('a lone one goes with ordinary consent, and the plan says that the API will be down', async () => {
    const {machines, run, going} = await cluster(1, {isControlPlane: true})
    await machines[0].evict()
    const warning = expect.stringContaining('the API of Cluster blue will be down')
    expect((await run('--dry-run')).items[0].actions).toContainEqual(
      expect.objectContaining({verb: 'delete', why: warning}),
    )
    expect((await run()).items[0]).toMatchObject({reason: 'DisruptionNotAllowed', message: warning})
    await run(ALLOW)
    expect(await going()).toEqual(machines)
  })
})

it('the cap holds over Nodes that were already cordoned, and until the Node is back', async () => {
  const {machines, run, going} = await cluster(2)
  const cordoned = {unschedulable: true}
  for (const machine of machines)
    await Promise.all([machine.evict(), machine.setNode('True', 'first', cordoned)])
  await run(...CAP)
  await run(...CAP)
  const [first, ...others] = await going()
  expect(others).toEqual([])

  await Promise.all([first.comeBack(), first.setNode('Unknown', 'first', cordoned)])
  expect([(await run(...CAP)).reasons, await going()]).toEqual([['DisruptionLimit', 'WaitingForNode'], []])
  await first.setNode('True', 'second', cordoned)
  await run(...CAP)
  expect(await going()).toEqual(machines.filter((machine) => machine !== first))
  expect((await fleet.workload.client.get(Nodes, {name: first.name}))?.spec?.unschedulable).toBe(true)
})

describe('no VMI is deleted undrained', () => {
  it.each(['nodeRef', 'provider ID'])('when only the %s leads to its Node', async (clue) => {
    const {machines, run, going} = await cluster(1)
    const [{name, key, setNode, addPod, evict}] = machines
    const nodeName = `${name}.example`
    await fleet.workload.delete(readyNode(name))
    await setNode('True', 'first', clue === 'nodeRef' ? {} : {providerID: `kubevirt://${name}`}, nodeName)
    const status = {nodeRef: {name: nodeName}}
    if (clue === 'nodeRef')
      await fleet.management.client.patch(Machines, key, {status}, {subresource: 'status'})
    expect((await run()).code).toBe(0)

    await Promise.all([addPod(nodeName), evict()])
    expect([(await run(ALLOW)).reasons, await going()]).toEqual([['Draining'], []])
    expect((await fleet.workload.client.get(Nodes, {name: nodeName}))?.spec?.unschedulable).toBe(true)
    expect((await fleet.workload.client.get(Pods, key))?.metadata.deletionTimestamp).toBeDefined()
  })

  it("when the Node of its name is another machine's", async () => {
    const {machines, run} = await cluster(1)
    const [{name, setNode, evict}] = machines
    await fleet.workload.delete(readyNode(name))
    await Promise.all([setNode('True', 'first', {providerID: 'other://1'}), evict()])
    const writes = markWrites()
    expect([(await run(ALLOW)).reasons, await writes()]).toEqual([['ProviderIDMismatch'], []])
  })

  it.each([
    ['is older than the VMI', {}],
    ['was recorded for another VMI', {'capk.cluster.x-k8s.io/eviction.v1': 'an-earlier-vmi'}],
  ])('at a deadline that %s', async (_, record) => {
    const {machines, run, going} = await cluster(1)
    const [{addPod, evict, annotate, setNode, read}] = machines
    await Promise.all([addPod(), evict(), setNode('True', 'first', {unschedulable: true})])
    await annotate({[DEADLINE]: new Date(Date.now() - 1000).toISOString(), ...record})
    expect([(await run(ALLOW)).reasons, await going()]).toEqual([['Draining'], []])
    expect(Date.parse((await read())!.metadata.annotations![DEADLINE])).toBeGreaterThan(Date.now())
  })

  it('when our clock is an hour off, either way', async () => {
    const {machines, going, library} = await cluster(1)
    const [{addPod, evict, read}] = machines
    await Promise.all([addPod(), evict()])
    const trueMs = Date.now()
    for (const hours of [-1, 1]) {
      vi.useFakeTimers({toFake: ['Date'], now: trueMs + hours * 3_600_000})
      await library({allowDisruption: true})
      vi.useRealTimers()
      const deadline = Date.parse((await read())!.metadata.annotations![DEADLINE])
      expect([Math.round((deadline - trueMs) / 600_000), await going()]).toEqual([1, []])
    }
  })
})

describe('a VM that would not start again by itself', () => {
  const strategy = ({key}, runStrategy: string) =>
    fleet.infra.client.patch(VirtualMachines, key, {spec: {runStrategy}})

  it('is restarted through KubeVirt, once', async () => {
    const {machines, run} = await cluster(1)
    await Promise.all([strategy(machines[0], 'Manual'), machines[0].evict()])
    expect((await run('--dry-run')).items[0].actions.at(-1)).toMatchObject({
      verb: 'restart',
      disruptive: true,
    })
    const writes = markWrites()
    for (const _ of ['first run', 'second run']) expect((await run(ALLOW)).reasons).toEqual(['Draining'])
    expect((await writes()).map(brief).filter((write) => write.startsWith('infra'))).toEqual([
      'infra update virtualmachines/restart',
    ])
  })

  it('is left alone without the right to restart it, and under a strategy that refuses a restart', async () => {
    const rules = [{verbs: ['*'], apiGroups: ['', 'kubevirt.io'], resources: ['*']}]
    const {machines, run} = await cluster(2, {infraAccount: await fleet.infra.account('no-restart', rules)})
    await Promise.all([strategy(machines[0], 'RerunOnFailure'), strategy(machines[1], 'Halted')])
    for (const machine of machines) await machine.evict()
    const writes = markWrites()
    expect((await run(ALLOW)).items).toMatchObject([
      {
        reason: 'Forbidden',
        message: expect.stringMatching(/update virtualmachines.subresources.kubevirt.io\/restart/),
      },
      {reason: 'VMWouldNotRestart'},
    ])
    expect(await writes()).toEqual([])
  })
})

it.each(['External', 'None'])(
  'a VM that cannot migrate gets failureReason only with consent and within the cap, under the strategy %s',
  async (evictionStrategy) => {
    const {machines, run} = await cluster(2)
    for (const {addPod, evict, key} of machines) {
      await Promise.all([addPod(), evict({conditions: [{type: 'Ready', status: 'True'}]})])
      await fleet.infra.client.patch(VirtualMachineInstances, key, {spec: {evictionStrategy}})
    }
    const failures = async () =>
      (await Promise.all(machines.map(({read}) => read()))).flatMap(
        (each) => each?.status?.failureReason ?? [],
      )
    const {code, items} = await run()
    expect([code, await failures()]).toEqual([4, []])
    expect(items[0].message).toContain('can get its Machine replaced')
    await run(...CAP)
    await run(...CAP)
    expect(await failures()).toEqual(['UpdateError'])
  },
)
