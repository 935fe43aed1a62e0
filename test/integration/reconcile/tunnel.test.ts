import {createServer, type Socket} from 'node:net'
import {join} from 'node:path'
import {load} from 'js-yaml'
import {afterAll, beforeAll, describe, expect, it, onTestFinished} from 'vitest'
import {Registry} from '../../../src/kube/registry.js'
import {openTunnel} from '../../../src/kube/tunnel.js'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {Secrets} from '../../../src/model/core.js'
import {VirtualMachineInstances} from '../../../src/model/kubevirt.js'
import {Sensitive} from '../../../src/model/sensitive.js'
import {checkBootstrap} from '../../../src/ssh/bootstrap-check.js'
import {ClusterCache} from '../../../src/watch/cluster-cache.js'
import {
  capk,
  type Fleet,
  freePort,
  INFRA_NAMESPACE,
  infraSecret,
  listen,
  startFleet,
} from '../../support/index.js'
import {opensshMissing, startOpenssh} from '../../support/openssh.js'
import {conditionIn, stageTenant} from '../../support/staging.js'

let fleet: Fleet
let count = 0
beforeAll(async () => {
  fleet = await startFleet({simulators: ['kubevirt', 'port-forward', 'garbage-collector']})
})
afterAll(() => fleet?.stop())

/** A machine whose VM is up, and whose bootstrap nobody has checked. */
async function bootedMachine({infra = fleet.infra.product.kubeconfigText, checkStrategy = 'ssh'} = {}) {
  const name = `m${++count}`
  const team = await stageTenant(fleet.management, name, {name, infra, infraNamespace: INFRA_NAMESPACE})
  const machine = await team.addMachine(name, {checkStrategy})
  const vm = {namespace: INFRA_NAMESPACE, name}
  await fleet.simulators.stop('kubevirt')
  await team.reconcile()
  await fleet.simulators.start('kubevirt')
  await expect
    .poll(async () => conditionIn(await fleet.infra.client.get(VirtualMachineInstances, vm), 'Ready')?.status)
    .toBe('True')
  await fleet.simulators.idle()
  return {
    vm,
    tunnels: () => fleet.tunnels.filter((tunnel) => tunnel.name === name),
    async check(...args: string[]) {
      const {items} = await team.reconcile([`kubevirtmachine/${name}`, ...args])
      return {
        ...items[0],
        recorded: conditionIn(await fleet.management.read(machine), 'BootstrapExecSucceeded')?.status,
      }
    },
  }
}

const UNVERIFIED = {outcome: 'waiting', reason: 'BootstrapUnverified', recorded: undefined}

it.skipIf(opensshMissing)(
  'the check logs in to a real OpenSSH server with the key from the user data, and believes only "success"',
  async () => {
    const {vm, check} = await bootedMachine()
    const guest = await startOpenssh(join(fleet.folder, 'guest'))
    onTestFinished(() => guest.stop())
    fleet.redirect(vm.name, 22, guest.port)
    expect(await check()).toMatchObject({
      message: 'The guest does not yet accept the user capk.',
      recorded: 'False',
    })

    const userData = await fleet.infra.client.get(Secrets, {...vm, name: `${vm.name}-userdata`})
    guest.authorize((load(userData!.data!.userdata.revealText()) as any).users.at(-1).ssh_authorized_keys[0])
    for (const content of [undefined, 'unsuccessful\n']) {
      if (content) guest.writeSentinel(content)
      expect(await check()).toMatchObject({
        message: expect.stringContaining('has not written success'),
        recorded: 'False',
      })
    }
    guest.writeSentinel('success\n')
    expect(await check()).toMatchObject({recorded: 'True'})
  },
)

it('a port that is closed from inside the cluster is evidence about the VM', async () => {
  const {vm} = await bootedMachine()
  const dial = (signal) => openTunnel(fleet.infra.product.client.server, vm, 23, signal)
  const check = {dial, privateKey: Sensitive.of(''), timeoutMs: 60_000, signal: new AbortController().signal}
  expect(await checkBootstrap(check)).toEqual({
    is: 'unfinished',
    message: "The guest's SSH port is not open.",
  })
})

describe('a machine that cannot be verified from here waits, and no failure is written', () => {
  it('when SSH never answers; and the connection is closed at the deadline', async () => {
    const {vm, check} = await bootedMachine()
    const sockets: Socket[] = []
    const mute = createServer((socket) => sockets.push(socket.resume().on('error', () => {})))
    onTestFinished(() => void mute.close())
    fleet.redirect(vm.name, 22, await listen(mute))
    expect(await check('--request-timeout', '4s')).toMatchObject({
      ...UNVERIFIED,
      message: expect.stringContaining('SSH gave no answer within 4s'),
    })
    await expect.poll(() => sockets.map(({closed}) => closed)).toEqual([true])
  })

  it("without the right to tunnel, as with the provider's own role; and the VM's address is not dialled instead", async () => {
    const rules = [{verbs: ['*'], apiGroups: ['', 'kubevirt.io'], resources: ['*']}]
    const {check, tunnels} = await bootedMachine({
      infra: (await fleet.infra.account('no-tunnel', rules)).kubeconfigText,
    })
    expect(await check()).toMatchObject({
      ...UNVERIFIED,
      message: expect.stringMatching(/^Cannot verify from here.*portforward.*--route direct/),
    })
    expect(tunnels()).toEqual([])
  })

  it('with --route direct, which takes no tunnel, where nothing answers at its address', async () => {
    const {check, tunnels} = await bootedMachine()
    expect(await check('--route', 'direct')).toMatchObject(UNVERIFIED)
    expect(tunnels()).toEqual([])
  })
})

it('with checkStrategy none, no connection is tried', async () => {
  const {check, tunnels} = await bootedMachine({checkStrategy: 'none'})
  expect([(await check()).recorded, tunnels()]).toEqual(['True', []])
})

it('a direct route dials an IPv6 address as it is', async () => {
  const dialled: unknown[] = []
  const dial = async (address) => dialled.push(address) as any
  const registry = new Registry(fleet.management.product.endpoint, {} as any, {route: 'direct', dial})
  await registry.dialVm({role: 'infra'}, {name: 'vm', address: '::1'}, 22, new AbortController().signal)
  registry.close()
  expect(dialled).toEqual([{host: '::1', port: 22}])
})

describe('a workload API server', () => {
  const namespace = 'routes'
  beforeAll(async () => {
    await fleet.simulators.start('cluster-api', 'kubelet', 'load-balancer')
    await fleet.addCluster({name: 'inner', namespace, workers: 1})
    await fleet.addCluster({name: 'outer', namespace, workers: 1, serviceType: 'LoadBalancer'})
    await fleet.simulators.idle()
    expect(
      (await capk(['reconcile', '-n', namespace, '--wait'], {kubeconfig: fleet.management.product})).code,
    ).toBe(0)
  })

  async function routeTo(name: string, route: string) {
    const cache = new ClusterCache(fleet.management.product.endpoint, {route, env: {}} as any)
    onTestFinished(() => cache.close())
    const {server} = await cache.registry.client({role: 'workload', cluster: {namespace, name}})
    const answer = await server.request({path: '/readyz', doing: 'ask'}).then(
      ({text}) => text,
      ({fault}) => fault,
    )
    return `${server.route} ${answer}`
  }

  it.each([
    ['inner', 'auto', 'tunnel ok'],
    ['inner', 'direct', 'direct refused'],
    ['outer', 'auto', 'direct ok'],
    ['outer', 'tunnel', 'tunnel ok'],
  ])('%s, by the route %s, is reached: %s', async (name, route, result) => {
    expect(await routeTo(name, route)).toBe(result)
  })

  it('is tunnelled to through control-plane VMs only', async () => {
    const {items} = await fleet.management.client.list(KubevirtMachines, {
      namespace,
      labelSelector: 'cluster.x-k8s.io/control-plane',
    })
    expect(new Set(fleet.tunnels.filter(({port}) => port === 6443).map(({name}) => name))).toEqual(
      new Set(items.map(({metadata}) => metadata.name)),
    )
  })

  it('is not dialled on a guess while its infra cluster cannot be asked', async () => {
    await fleet.management.apply(
      infraSecret({...fleet.infra.product.access, server: `https://127.0.0.1:${await freePort()}`}),
    )
    await expect(routeTo('inner', 'auto')).rejects.toMatchObject({fault: 'no-route'})
  })
})
