import {writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {checkNamedHosts} from '../../src/services/check/hosts.js'
import {captureNamed, capturesMissing} from '../support/capture-files.js'
import {capk, freePort, kubectl, startClusters, type TestClusters, tmuxMissing} from '../support/index.js'
import {
  CAPI,
  CAPK,
  readyNode,
  ref,
  runningInstance,
  runningProvider,
  secret,
  stageTenant,
} from '../support/staging.js'
import {filesOf} from '../support/verdicts.js'
import {selected, startTop} from './top/screen.js'

const READ = ['get', 'list', 'watch']
const CREDENTIALS = 'ops/infra-admin'

let world: TestClusters<'management' | 'infra'>

function hostNode(name: string) {
  const node = readyNode(name)
  return {...node, metadata: {name, labels: {'kubevirt.io/schedulable': 'true'}}}
}

/** A control plane with a member on each of these hosts. The infra server is its workload cluster too. */
async function addTenant(name: string, hosts: string[], evictionStrategy: string, kubeconfig?: string) {
  const {management, infra} = world
  await stageTenant(management, name, {name, infra: kubeconfig, workload: infra.product.kubeconfigText})
  const labels = {'cluster.x-k8s.io/cluster-name': name, 'cluster.x-k8s.io/control-plane': ''}
  for (const [at, nodeName] of hosts.entries()) {
    const metadata = {namespace: name, name: `${name}-${at}`, labels}
    const providerID = `kubevirt://${metadata.name}`
    const infrastructureRef = {apiGroup: CAPK.split('/')[0], kind: 'KubevirtMachine', name: metadata.name}
    const instance = runningInstance(name, metadata.name, '127.0.1.1', {nodeName})
    // KubeVirt leaves the host's not-ready taint to a controller that these servers lack.
    const spec = {...instance.spec, evictionStrategy, tolerations: [{operator: 'Exists'}]}
    const vm = {runStrategy: 'Always', template: {spec}}
    await management.apply([
      {
        apiVersion: CAPI,
        kind: 'Machine',
        metadata,
        spec: {clusterName: name, providerID, bootstrap: {dataSecretName: 'x'}, infrastructureRef},
      },
      {
        apiVersion: CAPK,
        kind: 'KubevirtMachine',
        metadata,
        spec: {providerID, virtualMachineTemplate: {spec: vm}},
      },
    ])
    await (kubeconfig ? infra : management).apply([
      {...ref('kubevirt.io/v1', 'VirtualMachine', name, metadata.name), spec: vm},
      {...instance, spec},
    ])
    await infra.apply(readyNode(metadata.name, {providerID}))
  }
}

beforeAll(async () => {
  world = await startClusters({
    management: {crds: ['cluster-api', 'capk', 'kubevirt']},
    infra: {crds: ['kubevirt']},
  })
  const {management, infra} = world
  await infra.apply(['h1', 'h2', 'h3'].map(hostNode))
  await management.apply([
    ...['h3', 'm1'].map(hostNode),
    secret('ops', 'infra-admin', {kubeconfig: infra.product.kubeconfigText}),
  ])
  // Two tenants whose credentials reach only their own namespace, and one on the management cluster.
  const confined = async (name: string) => {
    await infra.apply(ref('v1', 'Namespace', undefined, name))
    return (await infra.account(name, [{apiGroups: ['kubevirt.io'], resources: ['*'], verbs: READ}], name))
      .kubeconfigText
  }
  await addTenant('blue', ['h1', 'h1', 'h3'], 'External', await confined('blue'))
  await addTenant('green', ['h1', 'h2', 'h2'], 'LiveMigrate', await confined('green'))
  await addTenant('central', ['m1'], 'LiveMigrate')
})
afterAll(() => world?.stop())

const run = (line: string, kubeconfig = world.management.product) =>
  capk([...line.split(' '), '--route=direct'], {kubeconfig})
const reasons = (findings) => findings.map(({reason, at}) => `${reason} ${at.name}`)

describe('check host/', () => {
  it('sees all tenants of a host through their own Secrets, and writes nothing', async () => {
    const marks = [world.management.mark(), world.infra.mark()]
    const {code, json} = await run('check host/h1 -o json')
    expect(code).toBe(1)
    expect(reasons(json.findings)).toEqual(['OneVMAtATime blue'])
    expect(json.vms.map(({name, drain}) => `${name} ${drain.fate}`)).toEqual([
      'blue-0 restarts',
      'blue-1 restarts',
      'green-0 migrates',
    ])
    expect(await world.management.product.writes(marks[0])).toEqual([])
    expect(await world.infra.product.writes(marks[1])).toEqual([])
  })

  it('cannot tell with confined credentials, and can with wider ones', async () => {
    const [confined, wide] = await Promise.all([
      run('check host/h2'),
      run(`check host/h2 --infra-secret ${CREDENTIALS}`),
    ])
    expect(confined).toMatchObject({code: 3, stdout: expect.stringContaining('Cannot tell')})
    expect(confined.stderr).toMatch(/whether the other hosts have room[\s\S]*There may be other VMs on h2/)
    expect(wide.code, wide.stderr).toBe(0)
    expect(wide.stdout).toMatch(
      /h2 may be drained[\s\S]*2 migrate[\s\S]*A sudden loss[\s\S]*green\/green would lose etcd's quorum/,
    )
  })

  it('asks which infra cluster is meant, and names a host or Secret that does not exist', async () => {
    const [both, central, missing, noSecret, bare] = await Promise.all([
      run('check host/h3'),
      run('check host/h3 --infra-secret none'),
      run(`check host/h9 --infra-secret ${CREDENTIALS}`),
      run('check host/h1 --infra-secret ops/typo'),
      run('check h1'),
    ])
    expect(both).toMatchObject({code: 2, stderr: expect.stringContaining('--infra-secret: blue/infra, none')})
    expect(central).toMatchObject({code: 0, stdout: expect.stringContaining('No VM runs there')})
    expect(missing).toMatchObject({code: 2, stderr: expect.stringContaining('The hosts are h1, h2, h3.')})
    expect(noSecret).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('Secret ops/typo does not exist'),
    })
    expect(bare).toMatchObject({code: 2, stderr: expect.stringContaining('host/NAME')})
  })

  it("falls back on the user's own namespace", async () => {
    const tenant = await world.management.account(
      'ann',
      [{apiGroups: ['*'], resources: ['*'], verbs: READ}],
      'blue',
    )
    const {code, json} = await run('check host/h1 -o json', tenant.kubeconfigWith({namespace: 'blue'}))
    expect([code, reasons(json.findings), json.complete]).toEqual([1, ['OneVMAtATime blue'], false])
  })

  it('gives the same findings from a dump, and no all-clear from a snapshot', async () => {
    const dump = async (role: string, kinds: string, {product} = world[role]) => {
      const path = join(world.folder, `${role}.yaml`)
      writeFileSync(path, (await kubectl(['get', kinds, '-A', '-o', 'yaml'], {kubeconfig: product})).stdout)
      return `--from ${role}=${path}`
    }
    const saved = join(world.folder, 'green.tgz')
    const [management, infra] = await Promise.all([
      dump('management', 'clusters,machines,kubevirtclusters,kubevirtmachines'),
      dump('infra', 'nodes,vm,vmi'),
      run(`snapshot cluster/green -n green --to ${saved} --no-logs`),
    ])
    const [dumped, snapshot] = await Promise.all([
      run(`check host/h1 ${management} ${infra} --at 2030-01-01T00:00:00Z -o json`),
      run(`check host/h2 --from ${saved}`),
    ])
    expect(reasons(dumped.json.findings)).toEqual(['OneVMAtATime blue'])
    expect(snapshot).toMatchObject({code: 3, stdout: expect.stringContaining('green-1')})
  })

  it("gives no all-clear from kubectl's output, which does not record a selector", async () => {
    const dump = async (role: string, line: string) => {
      const path = join(world.folder, `selected-${role}.yaml`)
      const {stdout} = await kubectl(`get ${line} -o yaml`.split(' '), {kubeconfig: world[role].product})
      writeFileSync(path, stdout)
      return `--from ${role}=${path}`
    }
    const files = await Promise.all([
      dump('management', 'clusters,machines,kubevirtclusters,kubevirtmachines -n green'),
      dump('infra', 'nodes,vm,vmi -A -l app!=db'),
    ])
    expect(await run(`check host/h2 ${files.join(' ')}`)).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('a selector left some'),
    })
  })

  it('tells by the Lease whether the provider would evict on external infra', async () => {
    const check = () => run(`check host/h3 --infra-secret ${CREDENTIALS}`)
    expect(await check()).toMatchObject({code: 3, stderr: expect.stringContaining('holds no Lease')})
    await world.management.apply(runningProvider('capk-controller-manager', ['--leader-elect']))
    expect(await check()).toMatchObject({code: 1, stdout: expect.stringContaining('DrainWouldHang')})
    await world.management.apply(runningProvider('kubectl-capk', ['reconcile', '--allow-disruption']))
    const {code, stderr} = await check()
    expect(code, stderr).toBe(0)
  })

  it('refuses a flag that is for manifests', async () => {
    expect(await run('check host/h1 --var a=b')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('With hosts, --var has no meaning.'),
    })
  })

  it('completes the names of hosts', async () => {
    const {stdout} = await kubectl(['__complete', 'capk', 'check', 'host/h1', 'host/'], {
      kubeconfig: world.management.product,
    })
    expect(stdout.split('\n').slice(0, -2)).toEqual(['host/h2', 'host/h3', 'host/m1'])
  })
})

describe('top hosts', () => {
  it('has a row for each host of each infra cluster, from the VMIs alone where need be', async () => {
    const {code, json, stderr} = await run('top hosts -o json')
    expect(code).toBe(0)
    expect(json.items).toMatchObject([
      {
        name: 'h1',
        state: 'unknown',
        vms: 3,
        tenants: ['blue/blue', 'green/green'],
        controlPlanes: 3,
        quorums: ['blue/blue'],
      },
      {name: 'h2', infra: 'blue/infra', unmigratable: 0, quorums: ['green/green']},
      {name: 'h3', infra: 'blue/infra', vms: 1, quorums: []},
      {name: 'h3', state: 'Ready', health: 'ok', vms: 0},
      {name: 'm1', quorums: ['central/central']},
    ])
    expect(stderr).toContain('Hosts are known only by their VMIs')
  })

  it.skipIf(tmuxMissing)('follows a VM to another host, and shows the check on Enter', async () => {
    const terminal = await startTop(['hosts', '--route=direct'], {
      kubeconfig: world.management.product,
      columns: 120,
    })
    await terminal.waitFor(selected('h1 .*unknown +3 .*blue/blue'))
    await terminal.after('Enter', /Check of host h1[\s\S]*blue-0 +control plane +drained, restarts/)
    await terminal.after('Escape', selected('h1'))
    await terminal.after('m', /3 of 7 machines .* in h1/)
    await terminal.after('Escape', '[5 hosts]')
    await kubectl('patch vmi/blue-1 -n blue --type=merge -p {"status":{"nodeName":"h2"}}'.split(' '), {
      kubeconfig: world.infra.admin,
    })
    await terminal.waitFor(/h1 .*unknown +2 .* -$/m)
  })
})

it('an infra cluster that does not answer may have a host of that name too', async () => {
  const kubeconfig = world.infra.product.kubeconfigTextWith({server: `https://127.0.0.1:${await freePort()}`})
  await addTenant('red', ['h3'], 'None', kubeconfig)
  const [any, chosen] = await Promise.all([run('check host/m1'), run('check host/m1 --infra-secret none')])
  expect(any).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('It is not known where the VMs of red/red run'),
  })
  expect(chosen.code, chosen.stderr).toBe(0)
})

describe.skipIf(capturesMissing)('on what real controllers wrote', () => {
  const check = (name: string, host: string) =>
    checkNamedHosts(
      {...filesOf(captureNamed(name)), connection: {env: {}}, words: [`host/${host}`], timeoutMs: 1000},
      new AbortController().signal,
    )

  it("upstream's VM cannot migrate, and loses its container disk", async () => {
    const {vms} = await check('kubevirt/healthy', 'host-2')
    expect(vms).toMatchObject([
      {
        name: 'plain',
        isMigratable: false,
        drain: {fate: 'restarts', isDrainedFirst: true, lostDisks: ['containervolume']},
      },
    ])
  })
})
