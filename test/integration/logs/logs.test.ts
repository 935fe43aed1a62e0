import {createHash} from 'node:crypto'
import {readFileSync} from 'node:fs'
import {join} from 'node:path'
import {gunzipSync} from 'node:zlib'
import {afterAll, beforeAll, expect, onTestFinished, test, vi} from 'vitest'
import {Machines} from '../../../src/model/cluster-api.js'
import {Pods} from '../../../src/model/core.js'
import {VirtualMachineInstances, VirtualMachines} from '../../../src/model/kubevirt.js'
import {serveKubeletApi} from '../../../src/sandbox/simulators/kubelet-api.js'
import {
  capk,
  capkInTerminal,
  evict,
  type Fleet,
  INFRA_NAMESPACE,
  infraSecret,
  Running,
  restart,
  startCapk,
  startFleet,
  tmuxMissing,
} from '../../support/index.js'

let fleet: Fleet
let workers: string[]
let failed: string
let crashing: string
/** What the pods on the test's own host print, by `pod/container`. */
const printed = new Map<string, [number, string][]>()
const stopping = new AbortController()

const PATIENT = ['--timeout=60s', '--request-timeout=60s']
const run = (...args: string[]) => capk([...args, ...PATIENT], {kubeconfig: fleet.management.product})
const vm = (name) => ({namespace: INFRA_NAMESPACE, name})
const namesIn = async (namespace) =>
  (await fleet.management.client.list(Machines, {namespace})).items.map(({metadata}) => metadata.name)
const logReads = async (mark) =>
  (await fleet.infra.product.requests(mark)).filter(({subresource}) => subresource === 'log')

async function tokenOf(name) {
  const {uid} = (await fleet.infra.client.get(VirtualMachineInstances, vm(name))).metadata
  return createHash('sha256').update(uid).digest('hex').slice(6, 22)
}

const pod = (metadata, name) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata,
  spec: {nodeName: 'own', containers: [{name, image: 'localhost/any'}]},
  status: {phase: 'Running'},
})

beforeAll(async () => {
  fleet = await startFleet()
  const kubelet = await serveKubeletApi(
    fleet.authority,
    ({name}, container) =>
      printed.has(`${name}/${container}`) && {lines: printed.get(`${name}/${container}`)},
    stopping.signal,
  )
  for (const cluster of [fleet.management, fleet.infra])
    await cluster.apply({apiVersion: 'v1', kind: 'Node', metadata: {name: 'own'}, status: kubelet})
  await fleet.addCluster({name: 'blue', namespace: 'well', workers: 2, persistent: true})
  await fleet.addCluster({name: 'red', namespace: 'join', workers: 1, faults: {workers: ['join-fails']}})
  await fleet.addCluster({
    name: 'down',
    namespace: 'crash',
    workers: 0,
    faults: {controlPlane: ['crash-loop']},
  })
  const reconciling = startCapk(['reconcile', '-A', '--watch'], {kubeconfig: fleet.management.admin})
  await vi.waitFor(
    async () => {
      const {items} = await fleet.management.client.list(Machines)
      expect(items.filter(({status}) => status?.nodeRef)).toHaveLength(4)
      const instances = await fleet.infra.client.list(VirtualMachineInstances)
      expect(instances.items.filter(({status}) => status?.phase === 'Running')).toHaveLength(5)
    },
    {timeout: 150_000, interval: 500},
  )
  await reconciling.stop('SIGINT')
  workers = (await namesIn('well')).filter((name) => name.includes('-md-'))
  failed = (await namesIn('join')).find((name) => name.includes('-md-'))
  ;[crashing] = await namesIn('crash')
}, 300_000)

afterAll(() => {
  stopping.abort()
  return fleet?.stop()
})

test('prints a console without its escapes and its token, by any name of the machine', async () => {
  const {stdout, code} = await run('logs', workers[0])
  expect(stdout).toMatch(/^Booting from Hard Disk\.\.\.\n.*\n\[ {2}OK {2}\] Reached target/)
  expect(stdout).toContain('kubeadm join --token *** --node-name')
  expect(stdout).not.toContain(await tokenOf(workers[0]))
  expect(code).toBe(0)
  const last = await run('logs', `vm/${workers[0]}`, '--tail=1', '-o', 'json')
  expect(last.json).toMatchObject({
    name: workers[0],
    container: 'guest-console-log',
    text: expect.stringMatching(/has joined/),
  })
  const launcher = await run('logs', `node/${workers[0]}`, '--source=launcher', '--timestamps')
  expect(launcher.stdout).toMatch(/^20\S+Z \{.*Domain started/m)
})

test("interleaves a deployment's machines by time, each line with its name", async () => {
  const {stdout} = await run('logs', 'md/blue-md', '-n', 'well', '--tail=2', '--timestamps')
  const lines = stdout
    .trim()
    .split('\n')
    .map((line) => line.split(' '))
  expect(lines.map(([name]) => name).sort()).toEqual(workers.flatMap((name) => [`[${name}]`, `[${name}]`]))
  expect(lines.map(([, time]) => time)).toEqual(lines.map(([, time]) => time).sort())
})

test('why names a failed join, top agrees, and the suggested command runs', async () => {
  const {json, stdout, code} = await run('why', '-n', 'join', '-o', 'json', '--no-ssh')
  expect(json.blockers).toMatchObject([{reason: 'KubeadmJoinFailed', machine: failed}])
  expect(json.blockers[0].message).toContain('could not find a JWS signature')
  expect(code).toBe(1)
  const next = await new Running('bash', ['-c', json.blockers[0].next], {
    kubeconfig: fleet.management.product,
  }).ended
  expect(next).toMatchObject({code: 0, stdout: expect.stringContaining('error execution phase preflight')})
  expect(stdout + next.stdout).not.toContain(await tokenOf(failed))
  expect((await run('top', 'machines', '-n', 'join', '-o', 'json')).stdout).toContain('KubeadmJoinFailed')
})

test('a snapshot holds the failed join, and no token', async () => {
  const [whole, bare] = ['whole.tgz', 'bare.tgz'].map((name) => join(fleet.folder, name))
  expect((await run('snapshot', '-n', 'join', '--no-ssh', '--to', whole)).stderr).toContain('and 2 logs')
  const saved = gunzipSync(readFileSync(whole)).toString()
  expect(saved).toContain('kubeadm join --token ***')
  expect(saved).not.toContain(await tokenOf(failed))
  const live = await run('why', '-n', 'join', '-o', 'json', '--no-ssh')
  expect((await capk(['why', '--from', whole, '-o', 'json'])).json.blockers).toEqual(live.json.blockers)
  const replayed = await capk(['logs', failed, '--from', whole, '--tail=3'])
  expect(replayed.stdout).toMatch(/^.*error execution phase.*\n.*\n.*\n$/)

  const mark = fleet.infra.mark()
  await run('snapshot', '-n', 'join', '--no-ssh', '--no-logs', '--to', bare)
  expect(await logReads(mark)).toEqual([])
  expect((await capk(['why', '--from', bare, '-o', 'json'])).json.notices.join()).toContain('pod logs')
})

test.skipIf(tmuxMissing)('top names the failed join, and has a key for its console', async () => {
  const terminal = await capkInTerminal(['top', 'machines', '-n', 'join'], {
    kubeconfig: fleet.management.product,
    columns: 140,
    rows: 24,
  })
  onTestFinished(() => terminal.close())
  await terminal.waitFor('kubeadm join has failed')
  await terminal.press('c')
  await terminal.waitFor('kubeadm join --token ***')
})

test('why reads no log of a healthy machine', async () => {
  const mark = fleet.infra.mark()
  expect((await run('why', 'cluster/blue', '-n', 'well')).code).toBe(0)
  expect(await logReads(mark)).toEqual([])
})

test('between two crashes it tells what there is to tell', async () => {
  await vi.waitFor(
    async () => {
      const {stdout, stderr, code} = await run('logs', `machine/${crashing}`, '--tail=100', '-n', 'crash')
      expect(stderr).toMatch(
        /CrashLoopBackOff.*no launcher pod\. Add --follow to catch its next start, at 20/,
      )
      expect(stdout).toMatch(
        /Normal Pod Scheduled: .* to host-\d[\s\S]*Warning VirtualMachineInstance Stopped/,
      )
      expect(code).toBe(0)
    },
    {timeout: 60_000},
  )
})

test("shows the controllers' lines about one machine, and the importer's log", async () => {
  const metadata = {namespace: 'capk-system', name: 'capk', labels: {'cluster.x-k8s.io/provider': 'kubevirt'}}
  const {spec} = pod(metadata, 'manager')
  const template = {metadata: {labels: metadata.labels}, spec}
  await fleet.management.apply([
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: {selector: {matchLabels: metadata.labels}, template},
    },
    pod(metadata, 'manager'),
  ])
  const about = (name, text) => [Date.now(), `"${text}" KubevirtMachine="${name}"`]
  const [own, other] = workers.map((name) => `well/${name}`)
  const lines = [
    about(own, 'one'),
    about(own, 'two'),
    about(other, 'three'),
    about(`${own}-b`, 'four'),
    about(`x/${workers[0]}`, 'five'),
  ]
  printed.set('capk/manager', lines)
  const {stdout} = await run('logs', workers[0], '--source=controller', '--tail=1')
  expect(stdout).toBe(`[provider] "two" KubevirtMachine="${own}"\n`)

  const file = join(fleet.folder, 'controllers.tgz')
  printed.set('capk/manager', [about(`join/${failed}`, 'six')])
  await run('snapshot', failed, '--no-ssh', '--to', file)
  expect((await capk(['logs', failed, '--from', file, '--source=controller'])).stdout).toContain(
    '[provider] "six"',
  )

  const importing = ['logs', workers[0], '--source=importer']
  expect(await run(...importing)).toMatchObject({code: 3, stderr: expect.stringContaining('no importer pod')})
  const name = `importer-${workers[0]}-root`
  await fleet.infra.apply(pod({...vm(name), labels: {app: 'containerized-data-importer'}}, 'importer'))
  printed.set(`${name}/importer`, [
    [Date.now() - 600_000, 'old'],
    [Date.now(), 'GET https://me:hunter2@localhost/disk'],
  ])
  expect((await run(...importing, '--since=5m')).stdout).toBe('GET https://me:***@localhost/disk\n')
})

test('names the right that is missing', async () => {
  const rules = [
    {apiGroups: ['kubevirt.io', 'cdi.kubevirt.io'], resources: ['*'], verbs: ['get', 'list', 'watch']},
    {apiGroups: [''], resources: ['pods', 'services', 'events'], verbs: ['get', 'list', 'watch']},
  ]
  await fleet.management.apply(infraSecret((await fleet.infra.account('tenant', rules)).access))
  onTestFinished(() => fleet.management.apply(infraSecret(fleet.infra.product.access)))
  for (const follow of [[], ['-f']])
    expect(await run('logs', failed, ...follow)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Cannot get pods/log'),
    })
  const {json} = await run('why', failed, '-o', 'json', '--no-ssh')
  expect(json.notices.join()).toContain('Cannot get pods/log')
})

test('follows across a restart and a migration, and says which setting turns the log off', async () => {
  const [, name] = workers
  const template = (spec) => fleet.infra.client.patch(VirtualMachines, vm(name), {spec: {template: {spec}}})
  const following = startCapk(['logs', name, '-f', '--tail=1', ...PATIENT], {
    kubeconfig: fleet.management.product,
  })
  await following.waitFor(/has joined/)
  await template({evictionStrategy: 'LiveMigrate'})
  await restart(fleet.infra.client, vm(name))
  await following.waitFor(/has joined[\s\S]*Booting from[\s\S]*has joined/)
  await evict(fleet.infra.client, vm(name))
  await following.waitFor(/login:/)
  const {stdout, code} = await following.stop('SIGINT')
  expect([stdout.match(/has joined/g).length, stdout.match(/Booting/g).length, code]).toEqual([2, 1, 0])
  expect((await run('logs', name, '--previous')).stdout).toContain('has joined')

  await template({domain: {devices: {logSerialConsole: false}}})
  await restart(fleet.infra.client, vm(name))
  await fleet.simulators.idle()
  expect(await run('logs', name)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Set logSerialConsole: true'),
  })
})

test('a console of 100 MB costs why no more than one of 100 KB', async () => {
  await fleet.simulators.stop('kubevirt')
  const {items} = await fleet.infra.client.list(Pods, {labelSelector: `vm.kubevirt.io/name=${failed}`})
  const [{metadata}] = items
  await fleet.infra.apply(pod({...vm('loud'), labels: metadata.labels}, 'guest-console-log'))
  await fleet.infra.client.patch(VirtualMachineInstances, vm(failed), {status: {nodeName: 'own'}})
  const costOf = async (lines, width) => {
    const noise = [Date.now(), 'x '.repeat(width / 2)]
    printed.set('loud/guest-console-log', [
      ...Array(lines).fill(noise),
      [Date.now(), 'Kernel panic - not syncing: VFS'],
    ])
    const mark = fleet.infra.mark()
    expect((await run('why', failed, '-o', 'json', '--no-ssh')).json.blockers[0].reason).toBe('KernelPanic')
    return (await logReads(mark)).map(({uri}) => uri)
  }
  const small = await costOf(1000, 100)
  expect(small).toEqual([expect.stringContaining('tailLines=500&limitBytes=262144')])
  expect(await costOf(1_000_000, 100)).toEqual(small)
  // Long lines fill the limit before the last one comes.
  expect(await costOf(1000, 10_000)).toHaveLength(2)
})
