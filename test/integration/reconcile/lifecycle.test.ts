import {createPrivateKey} from 'node:crypto'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {KubeadmControlPlanes} from '../../../src/fleet/kinds.js'
import {KubevirtClusters, KubevirtMachines} from '../../../src/model/capk.js'
import {Clusters, Machines} from '../../../src/model/cluster-api.js'
import {Events, Nodes, Secrets, Services} from '../../../src/model/core.js'
import {DataVolumes, VirtualMachineInstances, VirtualMachines} from '../../../src/model/kubevirt.js'
import {
  capk,
  type Fleet,
  type FleetOptions,
  INFRA_NAMESPACE,
  startCapk,
  startFleet,
  upstreamMissing,
  upstreamTemplate,
} from '../../support/index.js'
import {conditionIn, pool, readyNode, UNINITIALIZED} from '../../support/staging.js'

let fleet: Fleet
const list = async (resource, cluster = fleet.management, namespace = 'default'): Promise<any[]> =>
  (await cluster.client.list(resource, {namespace})).items
const reconcile = (...args: string[]) =>
  capk(['reconcile', '-o', 'json', ...args], {kubeconfig: fleet.management.product})

function onFleet(options: FleetOptions) {
  beforeAll(async () => {
    fleet = await startFleet({infra: 'both', ...options})
  })
  afterAll(() => fleet?.stop())
}

async function whileReconciling(work: () => Promise<void>) {
  const run = startCapk(['reconcile', '--watch', '--sync-period', '1h'], {
    kubeconfig: fleet.management.product,
  })
  try {
    await work()
  } catch (error) {
    console.error(run.stdout, run.stderr, fleet.failures)
    throw error
  } finally {
    expect((await run.stop()).code).toBe(0)
  }
}

async function bringUp(machines: number) {
  const writes = fleet.markWrites()
  await fleet.simulators.idle()
  expect((await reconcile('--dry-run', '--exit-code')).code).toBe(3)
  expect(await writes()).toEqual([])

  await whileReconciling(() =>
    expect
      .poll(async () => (await list(Machines)).map(({status}) => status?.phase), {timeout: 120_000})
      .toEqual(Array(machines).fill('Running')),
  )
  expect((await reconcile('--wait')).code).toBe(0)
  for (const machine of await list(KubevirtMachines)) {
    const {name} = machine.metadata
    expect(machine).toMatchObject({
      spec: {providerID: `kubevirt://${name}`},
      status: {ready: true, nodeupdated: true},
    })
    expect(machine.status.conditions.map(({type, status}) => `${type}=${status}`)).toEqual([
      'Ready=True',
      'BootstrapExecSucceeded=True',
      'VMLiveMigratable=True',
      'VMProvisioned=True',
    ])
    expect(fleet.tunnels).toContainEqual(expect.objectContaining({name, port: 22, code: 101}))
    const node = await fleet.workload.client.get(Nodes, {name})
    expect(node?.spec?.providerID).toBe(`kubevirt://${name}`)
    expect(node?.spec?.taints ?? []).not.toContainEqual(UNINITIALIZED)
  }
}

async function expectSettled() {
  await fleet.simulators.idle()
  const writes = fleet.markWrites()
  const {code, json} = await reconcile()
  expect([code, json.items.flatMap(({actions}) => actions), await writes()]).toEqual([0, [], []])
}

async function tearDown() {
  await whileReconciling(async () => {
    for (const cluster of await list(Clusters)) await fleet.management.delete(cluster)
    await expect.poll(() => list(Clusters), {timeout: 120_000}).toEqual([])
  })
  const kinds = [VirtualMachines, VirtualMachineInstances, DataVolumes, Secrets, Services]
  const left = async () => {
    const lists = [
      ...[...kinds, KubevirtMachines, KubevirtClusters].map((kind) => list(kind)),
      ...kinds.map((kind) => list(kind, fleet.infra, INFRA_NAMESPACE)),
    ]
    return (await Promise.all(lists)).flat().map(({kind, metadata}) => `${kind} ${metadata.name}`)
  }
  await expect.poll(left).toEqual(['Service kubernetes'])
}

describe('on our own CRDs', () => {
  onFleet({crds: ['cluster-api-v1beta1', 'capk-old']})

  it('brings clusters on central and external infra to ready, with keys and Events', async () => {
    await fleet.addCluster({name: 'near', central: true, persistent: true})
    await fleet.addCluster({name: 'far', serviceType: 'LoadBalancer'})
    await bringUp(4)
    await expectSettled()

    const {key, pub} = (await fleet.management.client.get(Secrets, {
      namespace: 'default',
      name: 'far-ssh-keys',
    }))!.data!
    expect(key.revealText()).toMatch(/^-----BEGIN EC PRIVATE KEY-----\n/)
    expect(createPrivateKey(key.revealText()).asymmetricKeyDetails).toEqual({namedCurve: 'secp384r1'})
    expect(pub.revealText()).toMatch(/^ecdsa-sha2-nistp384 [\w+/=]+\n$/)
    const events = (await list(Events))
      .filter(({involvedObject}) => involvedObject.name === 'far')
      .map(({message}) => message)
    expect(events).toContainEqual(
      expect.stringContaining('Created Service tenants/far-lb on the infra cluster'),
    )
  })

  it('moves each status to the new shape in one write when the CRDs are upgraded under a watch', async () => {
    const writes = fleet.markWrites()
    const run = startCapk(['reconcile', '--watch', '--sync-period', '2s'], {
      kubeconfig: fleet.management.product,
    })
    await run.waitFor(/^watching$/m)
    await fleet.management.installCrds('capk')
    await expect
      .poll(async () => (await list(KubevirtMachines)).map(({status}) => status.initialization))
      .toEqual(Array(4).fill({provisioned: true}))
    await run.stop()
    expect(conditionIn((await list(KubevirtMachines))[0], 'Ready')).toMatchObject({
      reason: 'InfoReported',
      message: '',
    })
    expect(
      (await writes()).filter(({resource, code}) => resource === 'kubevirtmachines' && code === 200),
    ).toHaveLength(4)
  })

  it('--wait stays for the Machines that Cluster API has yet to make', async () => {
    await fleet.simulators.stop('cluster-api')
    await fleet.management.client.patch(
      KubeadmControlPlanes,
      {namespace: 'default', name: 'far-cp'},
      {spec: {replicas: 3}},
    )
    const [expired, other] = await Promise.all([
      reconcile('cluster/far', '--wait', '--timeout', '5s'),
      reconcile('cluster/near', '--wait'),
    ])
    expect([expired.code, other.code]).toEqual([3, 0])

    const mark = fleet.management.mark()
    const waiting = reconcile('cluster/far', '--wait')
    await expect
      .poll(async () => (await fleet.management.product.requests(mark)).map(({resource}) => resource))
      .toContain('kubeadmcontrolplanes')
    await fleet.simulators.start('cluster-api')
    const {code, json} = await waiting
    expect([code, json.items.filter(({kind}) => kind === 'KubevirtMachine').length]).toEqual([0, 4])
  })

  it('deletes them without a leak', tearDown)
})

describe.skipIf(upstreamMissing)("upstream's templates, unchanged, on its v1beta1 CRDs", () => {
  onFleet({crds: ['upstream/cluster-api-v1beta1', 'upstream/capk-v0.10'], kubevirt: 'upstream/kubevirt'})

  it('come to ready machines through the tunnel, and then cause no write', async () => {
    for (const flavour of ['', '-ext-infra', '-lb', '-persistent-storage']) {
      await fleet.management.apply(
        upstreamTemplate(`cluster-template${flavour}.yaml`, {CLUSTER_NAME: `c${flavour}`}),
      )
    }
    await bringUp(8)
    await expectSettled()
    expect((await list(VirtualMachines, fleet.infra, INFRA_NAMESPACE)).length).toBe(2)
  })

  it('are deleted without a leak', tearDown)
})

describe.skipIf(upstreamMissing)("our fixtures on upstream's v1beta2 CRDs", () => {
  onFleet({crds: ['upstream/cluster-api-v1beta2', 'upstream/capk-v0.10'], kubevirt: 'upstream/kubevirt'})

  it.each(['capk-v0.10', 'capk-v0.11', 'capk-main'] as const)('live and die with %s', async (set) => {
    await fleet.management.installCrds(`upstream/${set}`)
    await fleet.addCluster({name: set.replace('.', '-'), persistent: true})
    await bringUp(2)
    await expectSettled()
    const [{status}] = await list(KubevirtMachines)
    expect(status.initialization).toEqual(set === 'capk-main' ? {provisioned: true} : undefined)
    await tearDown()
  })

  it("reads and writes a pool in the stored version's fields", async () => {
    await fleet.addCluster({name: 'pooled', workers: 0, serviceType: 'LoadBalancer'})
    await bringUp(1)
    await fleet.workload.apply(readyNode('p-1', {providerID: 'other://1', taints: [UNINITIALIZED]}))
    const [stored] = await fleet.management.apply(pool('default', 'pooled', 'pool', ['other://1']))
    expect((await reconcile('machinepool/pool')).code).toBe(0)
    const {spec, status} = await fleet.management.read(stored)
    expect([spec, status.nodeRefs[0].name, status.deprecated.v1beta1.readyReplicas]).toEqual([
      stored.spec,
      'p-1',
      1,
    ])
    await expectSettled()
  })
})
