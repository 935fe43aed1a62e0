import {readFileSync} from 'node:fs'
import {dump} from 'js-yaml'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {Clusters} from '../../../src/model/cluster-api.js'
import {Services} from '../../../src/model/core.js'
import {VirtualMachines} from '../../../src/model/kubevirt.js'
import {
  type Account,
  capk,
  type Fleet,
  parseObjects,
  startCapk,
  startFleet,
  upstreamMissing,
  upstreamPath,
} from '../../support/index.js'

let fleet: Fleet
beforeAll(async () => {
  fleet = await startFleet({infra: 'central'})
})
afterAll(() => fleet?.stop())

const list = async (resource, namespace: string): Promise<any[]> =>
  (await fleet.management.client.list(resource, {namespace})).items
const secret = dump({apiVersion: 'v1', kind: 'Secret', metadata: {name: 'settings'}})
const APPLY = 'apply -f - --set-name settings'

function commandsOf(namespace: string, account: () => Account) {
  const words = (command: string) => [...command.split(' '), '-n', namespace]
  return {
    run: (command: string, input = secret) => capk(words(command), {kubeconfig: account(), input}),
    async reconcileUntil(flags: string, look: () => Promise<unknown>, wanted: unknown) {
      const watching = startCapk(words(`reconcile --watch --sync-period 1s ${flags}`), {
        kubeconfig: account(),
      })
      try {
        await expect.poll(look, {timeout: 120_000}).toEqual(wanted)
      } finally {
        expect((await watching.stop()).code, watching.stderr).toBe(0)
      }
    },
  }
}

const readiness = async (namespace: string) =>
  (await list(KubevirtMachines, namespace)).map(({status}) => status?.ready)
const remains = async (namespace: string) =>
  (await Promise.all([Clusters, VirtualMachines, Services].map((kind) => list(kind, namespace)))).flat()

describe('with rights in one namespace only', () => {
  let tenant: Account
  const {run, reconcileUntil} = commandsOf('team', () => tenant)
  beforeAll(async () => {
    await fleet.addCluster({name: 'blue', namespace: 'team', workers: 0})
    tenant = await fleet.management.account(
      'tenant',
      [{verbs: ['*'], apiGroups: ['*'], resources: ['*']}],
      'team',
    )
  })

  it('reconcile cannot see a rival, says so, and brings a cluster up once told that there is none', async () => {
    await fleet.simulators.idle()
    expect(await run('reconcile')).toMatchObject({
      code: 4,
      stderr: expect.stringMatching(/Cannot get leases\.coordination\.k8s\.io capk-system.*--force/),
    })
    await reconcileUntil('--force', () => readiness('team'), [true])
    // Core's part, which a tenant leaves to core.
    await capk(['reconcile', '-n', 'team', '--wait'], {kubeconfig: fleet.management.product})
    await fleet.simulators.idle()
  })

  it.each([
    ['probe --timeout 30s', /team\/blue +ready .* 1\/1/],
    ['describe cluster/blue --timeout 30s', /✓ VMI\/blue-cp.*✓ Node\/blue-cp/s],
    ['describe --orphans', /No orphans\./],
    ['top --once --timeout 30s', /blue +ready .* 1\/1/],
    ['top machines --once --timeout 30s', /blue-cp\S+ +Running +Running +127\.\S+ +host-\d +Ready/],
    ['trace cluster/blue --related --until-ready', /synced/],
    [APPLY, /created +Secret +team\/settings/],
  ])('%s does all its work', async (command, shown) => {
    const {code, stdout, stderr} = await run(command)
    expect({code, stdout}, stderr).toEqual({code: 0, stdout: expect.stringMatching(shown)})
    expect(stdout).not.toMatch(/forbidden/i)
  })

  it('apply writes nothing of a set that reaches beyond it', async () => {
    const mark = fleet.management.mark()
    const beyond = `${secret.replace('settings', 'more')}---\napiVersion: v1\nkind: Namespace\nmetadata: {name: other}`
    expect(await run(APPLY, beyond)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('cannot get resource "namespaces"'),
    })
    expect(await tenant.writes(mark)).toEqual([])
  })

  it.each([
    ['reconcile -A', 'team', 1, 'Cannot list kubevirtclusters.infrastructure.cluster.x-k8s.io'],
    ['probe', 'other', 3, 'Cannot list clusters.cluster.x-k8s.io in namespace other'],
    ['describe', 'other', 1, /Cannot list \S+\.x-k8s\.io in namespace other/],
    ['top machines --once', 'other', 1, 'Cannot list machines.cluster.x-k8s.io in namespace other'],
    ['trace secrets --for 2s', 'other', 3, 'cannot list resource "secrets"'],
    [APPLY, 'other', 1, 'Cannot get configmaps other/capk-set-settings'],
  ])('%s -n %s is refused, naming the verb and the resource', async (command, namespace, exit, refusal) => {
    const {code, stdout, stderr} = await commandsOf(namespace, () => tenant).run(command)
    expect([code, stdout + stderr]).toEqual([exit, expect.stringMatching(refusal)])
  })
})

describe.skipIf(upstreamMissing)("with upstream's own role", () => {
  let provider: Account
  const {run, reconcileUntil} = commandsOf('guests', () => provider)
  const DIRECT = '--route direct'
  let cluster: object
  beforeAll(async () => {
    ;[cluster] = await fleet.addCluster({
      name: 'red',
      namespace: 'guests',
      workers: 0,
      serviceType: 'LoadBalancer',
      checkStrategy: 'none',
    })
    provider = await fleet.management.account('provider')
    const manifests = parseObjects(readFileSync(upstreamPath('providers', 'capk-v0.11.2.yaml'), 'utf8'))
    for (const role of manifests.filter(({kind}) => kind.endsWith('Role')))
      await provider.grant(role.rules, role.metadata.namespace)
  })

  it('reconcile brings a cluster up, and names what it must leave out', async () => {
    await reconcileUntil(DIRECT, () => readiness('guests'), [true])
    const {code, stderr} = await run('reconcile --wait')
    expect([code, stderr]).toEqual([0, expect.stringContaining('Cannot list kubevirtmachinetemplates')])
    await capk(['reconcile', '-n', 'guests', '--wait'], {kubeconfig: fleet.management.product})
    await fleet.simulators.idle()
  })

  it.each([
    ['probe --timeout 30s', 0, /guests\/red +ready/],
    ['probe --route tunnel --timeout 30s', 3, /no-route.*Cannot list virtualmachineinstances/],
    [
      'describe cluster/red --timeout 30s',
      3,
      /Cannot get kubeadmcontrolplanes.*✓ Machine\/red-cp.*Cannot list machinedeployments/s,
    ],
    ['top machines --once --timeout 30s', 0, /red-cp\S+ +Running +Running +127\.\S+ +host-\d +Ready/],
    [
      'trace cluster/red --related --for 3s',
      0,
      /^(?=.*kubevirtmachines\S+ synced)(?=.*cannot list resource "pods")/s,
    ],
    [APPLY, 1, /Cannot get configmaps guests\/capk-set-settings/],
  ])('%s does what it can, and exits %i', async (command, exit, shown) => {
    const {code, stdout, stderr} = await run(command)
    expect([code, stdout + stderr]).toEqual([exit, expect.stringMatching(shown)])
  })

  it('reconcile takes the cluster down again', async () => {
    await fleet.management.delete(cluster)
    await reconcileUntil(DIRECT, () => remains('guests'), [])
  })
})
