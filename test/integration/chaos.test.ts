import {generateKeyPairSync} from 'node:crypto'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {Client} from '../../src/kube/client.js'
import {ConfigMaps} from '../../src/model/core.js'
import {Campaign} from '../chaos/campaign.js'
import {core} from '../chaos/fleet-scenarios.js'
import {calmPlan, SCENARIOS} from '../chaos/plan.js'
import {REQUEST_TIMEOUT_MS} from '../chaos/product.js'
import {Report} from '../chaos/report.js'
import {patiently, type Rig, startRig} from '../chaos/rig.js'
import {Saboteur} from '../chaos/saboteur.js'
import {snapshotOf} from '../chaos/snapshot.js'
import {soak} from '../chaos/soak.js'
import {Tenant} from '../chaos/tenant.js'
import {Trial} from '../chaos/trial.js'
import {evict, kubectl} from '../support/index.js'

/** Each scenario four times. Seed 8 is killed after every write, and seed 12 restarts a server. */
const QUICK = Array.from({length: 20}, (_, at) => at + 1)

let rig: Rig
beforeAll(async () => {
  rig = await startRig()
})
afterAll(() => rig?.stop())

describe.concurrent('the proxy', () => {
  it.each([
    ['lost-reply', 'reset', true],
    ['unanswered-write', 'timeout', true],
    ['late-write', 'timeout', true],
    ['error-after-write', 504, true],
    ['half-reply', 'reset', true],
    ['cut', 'reset', false],
    ['silence', 'timeout', false],
    ['502', 502, false],
  ] as const)('a write that meets %s fails with %s, and is stored: %s', async (kind, failure, isStored) => {
    const tenant = await Tenant.open(rig, 'external')
    const saboteur = new Saboteur([{kind, on: 'write', at: 1, times: 1, ms: 101}])
    tenant.handle = (exchange) => saboteur.take(exchange)
    const endpoint = {...rig.fleet.management.product.endpoint, server: tenant.proxies.management.url}
    const timeoutMs = failure === 'timeout' ? REQUEST_TIMEOUT_MS : 60_000
    const client = new Client(endpoint, {name: 'the proxy', timeoutMs, env: {}})
    const metadata = {namespace: tenant.id, name: 'written'}
    await patiently(() => client.list(ConfigMaps, metadata))

    const error = await client.create(ConfigMaps, {metadata}).catch((thrown) => thrown)
    await saboteur.finish()
    client.close()
    await tenant.close()
    expect([error.fault ?? error.code, saboteur.fired]).toEqual([failure, [kind]])
    expect((await rig.fleet.management.client.get(ConfigMaps, metadata)) !== undefined).toBe(isStored)
  })
})

describe('under faults', {timeout: 600_000}, () => {
  it('the quick seeds end as they do without faults', async () => {
    const printed: string[] = []
    const report = new Report((text) => printed.push(text))
    await new Campaign(rig).run(QUICK, 4, (result) => report.take(result))
    expect(printed.join('\n')).toBe('')
    expect(new Set(report.results.map(({plan}) => plan.scenario))).toEqual(new Set(SCENARIOS))
    const fired = new Set(report.results.flatMap((result) => result.fired))
    expect([...fired]).toEqual(expect.arrayContaining(['restart', 'kill-after-write', 'lost-reply']))
    expect(fired.size).toBeGreaterThan(14)
  })
})

// Most of each is waiting, so they wait together.
describe.concurrent('without restarts', {timeout: 600_000}, () => {
  it('memory, sockets and timers stay flat while clusters come and go', async () => {
    const {samples, faults, violations} = await soak(rig, 3)
    expect(violations).toEqual([])
    expect(faults).toBeGreaterThan(0)
    for (const measure of Object.values(samples[0]!)) expect(measure).toBeGreaterThan(0)
  })

  it('each check catches a violation that is planted for it', async () => {
    const tenant = await Tenant.open(rig, 'external')
    const {chronicle, id} = tenant
    expect((await new Trial(tenant, calmPlan('creation')).run()).violations).toEqual([])
    const expected = Promise.resolve(snapshotOf(chronicle))
    const trial = new Trial(tenant, calmPlan('pool'), {expected, patienceMs: 3000})
    const [machine] = chronicle.objects('KubevirtMachine')
    const [vm] = chronicle.objects('VirtualMachine', '-cp-')
    const {name} = machine.metadata

    const key = generateKeyPairSync('ec', {namedCurve: 'P-384'}).privateKey.export({
      type: 'sec1',
      format: 'pem',
    })
    await tenant.patch('management', chronicle.objects('Secret', 'ssh-keys')[0], {
      data: {key: btoa(`${key}`)},
    })
    await tenant.patch('management', machine, {metadata: {finalizers: null}})
    const twin = {name: 'twin', labels: {name}}
    await tenant.put('infra', {
      ...vm,
      metadata: twin,
      spec: {...vm.spec, runStrategy: 'Halted'},
      status: undefined,
    })
    await tenant.put(
      'workload',
      core('Pod', 'web', {spec: {nodeName: name, containers: [{name: 'a', image: 'localhost/a'}]}}),
    )
    await evict(rig.fleet.infra.client, vm.metadata)
    await tenant.remove('infra', chronicle.objects('VirtualMachineInstance')[0])
    await kubectl(['label', 'configmap', `${id}-bystander`, 'touched=yes'], tenant)
    // Without a name such as `token` before it, no masking can know it for a secret.
    const message = btoa(`it is ${tenant.plant()}`)
    await tenant.put('management', core('Event', 'telltale', {message, involvedObject: {namespace: id}}))
    tenant.markers.push(tenant.proxies.management.url)

    const {violations} = await trial.run()
    await tenant.close()
    for (const wanted of [
      'infra VirtualMachine twin is left over',
      'management ConfigMap TENANT-bystander has .metadata.labels.touched = yes',
      `KubevirtMachine ${name} has had 2 VMs`,
      'The cluster has had 2 key pairs',
      `The finalizer of KubevirtMachine ${name} went before VirtualMachine ${name}`,
      `VirtualMachineInstance ${name} was deleted under Pod web`,
      `It sent patch configmaps ${id}/${id}-bystander to the management cluster`,
      'A secret is in the output',
      'A secret is in the recording',
    ])
      expect(violations.join('\n')).toContain(wanted)
  })
})
