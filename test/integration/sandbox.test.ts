import {spawn} from 'node:child_process'
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, onTestFinished, test} from 'vitest'
import {readState} from '../../src/sandbox/state.js'
import {capk, kubectl, ROOT, Running, startCapk} from '../support/index.js'
import {processesMentioning} from '../support/processes.js'

const root = mkdtempSync(join(tmpdir(), 'capk-commands-'))
const cache = join(root, "it's a cache")
const home = join(cache, 'sandbox')
const own = join(root, 'own-kubeconfig')
const env = {KUBECTL_CAPK_CACHE: cache}
const inside = {env, kubeconfig: join(home, 'kubeconfig')}
const sandbox = (...args: string[]) => capk(['sandbox', ...args], {env, kubeconfig: own})
const leftovers = () => [...readdirSync(home), ...processesMentioning(root).map(({command}) => command)]
const serversAreStarting = () =>
  expect
    .poll(() => processesMentioning(root).some(({command}) => command.includes('/kube-apiserver --')))
    .toBe(true)

beforeAll(() => writeFileSync(own, 'kind: Config\n'))
afterAll(async () => {
  await sandbox('down')
  rmSync(root, {recursive: true})
})

test('without a sandbox, each command says so', async () => {
  for (const [command, code] of [
    ['status', 1],
    ['env', 1],
    ['fault', 1],
    ['down', 0],
  ] as const) {
    const result = await sandbox(command)
    expect(result.stdout + result.stderr).toContain('No sandbox is running')
    expect(result.code).toBe(code)
  }
})

test('down spares a process that has inherited a stale id', async () => {
  const bystander = spawn('cat')
  onTestFinished(() => void bystander.kill())
  const stale = join(home, `run-${bystander.pid}-${'a'.repeat(32)}`)
  cpSync(join(ROOT, 'test/samples/sandbox-v1'), stale, {recursive: true})
  expect((await sandbox('status', '-o', 'json')).json.status).toBe('stopped')
  expect((await sandbox('down')).stdout).toContain('no longer running')
  expect([bystander.exitCode, bystander.signalCode]).toEqual([null, null])
  expect(leftovers()).toEqual([])
})

test('state of version 1 opens, and damaged state is named', () => {
  expect(readState({folder: join(ROOT, 'test/samples/sandbox-v1')})?.clusters[1]).toEqual({
    role: 'infra',
    context: 'sandbox-infra',
    server: 'https://127.0.0.1:20002',
  })
  writeFileSync(join(root, 'state.json'), '{"version')
  expect(() => readState({folder: root})).toThrow('state.json is damaged')
})

test('a server that will not start is quoted', async () => {
  const assets = join(root, 'assets')
  mkdirSync(assets)
  for (const name of ['etcd', 'kube-apiserver'])
    writeFileSync(join(assets, name), '#!/bin/sh\necho out of luck; exit 7', {mode: 0o755})
  const result = await capk(['sandbox', 'up'], {env: {...env, KUBEBUILDER_ASSETS: assets}})
  expect(result).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('etcd ended with exit code 7: out of luck'),
  })
  expect(leftovers()).toEqual(['log'])
})

test('Ctrl-C during up leaves nothing', async () => {
  const up = startCapk(['sandbox', 'up'], {env})
  await serversAreStarting()
  expect((await up.stop()).code).toBe(130)
  expect(leftovers()).toEqual([])
})

test('a killed supervisor takes its servers along', async () => {
  const up = startCapk(['sandbox', 'up'], {env})
  await serversAreStarting()
  const status = await sandbox('status', '-o', 'json')
  expect(status.code).toBe(3)
  process.kill(status.json.pid, 'SIGKILL')
  expect((await up.ended).stderr).toContain('ended while it was starting')
  await expect.poll(() => processesMentioning(root)).toEqual([])
})

describe('a running sandbox', () => {
  const verdicts = async () =>
    Object.fromEntries(
      (
        await capk(['probe', '-A', '--source', 'capi', '--timeout', '30s', '-o', 'json'], inside)
      ).json.items.map(({name, status}) => [name, status]),
    )

  beforeAll(async () => {
    expect(await sandbox('up')).toMatchObject({code: 0, stderr: ''})
  })

  test('is not started twice, and has a private kubeconfig with three contexts', async () => {
    expect((await sandbox('up')).stdout).toContain('already up')
    const status = await sandbox('status', '-o', 'json')
    expect(status.json.items.map(({ready}) => ready)).toEqual([true, true, true])
    expect(status.code).toBe(0)
    const script = 'eval "$(kubectl capk sandbox env)" && kubectl config get-contexts -o name'
    expect((await new Running('sh', ['-c', script], {env}).ended).stdout).toBe(
      'sandbox\nsandbox-infra\nsandbox-workload\n',
    )
    expect(statSync(inside.kubeconfig).mode & 0o077).toBe(0)
  })

  test('has a cluster that waits to be reconciled', async () => {
    const dryRun = await capk(['reconcile', '--dry-run', '--exit-code'], inside)
    expect(dryRun).toMatchObject({code: 3, stdout: expect.stringContaining('Service tenants/blue-lb')})
    expect((await capk(['reconcile', '--wait'], inside)).code).toBe(0)
    const nodes = await kubectl(['--context', 'sandbox-workload', 'get', 'nodes', '-o', 'name'], inside)
    expect(nodes.stdout.match(/node\/blue-/g)).toHaveLength(5)
  })

  test('has a pool, whose Node the plugin retires when it shrinks', async () => {
    await expect
      .poll(async () => (await capk(['top', 'pools'], inside)).stdout)
      .toMatch(/blue-pool +MachinePool +blue +2 +2 +2 /)
    const poolNodes = async () =>
      (await kubectl(['--context', 'sandbox-workload', 'get', 'nodes', '-o', 'name'], inside)).stdout.match(
        /blue-pool-\d/g,
      )
    await kubectl(['scale', 'machinepool/blue-pool', '--replicas=1'], inside)
    await expect.poll(async () => (await capk(['reconcile', 'machinepool/blue-pool'], inside)).code).toBe(4)
    expect(
      (await capk(['reconcile', 'machinepool/blue-pool', '--allow-disruption', '--wait'], inside)).code,
    ).toBe(0)
    expect(await poolNodes()).toEqual(['blue-pool-0'])
    await kubectl(['delete', 'machinepool/blue-pool'], inside)
    expect(await poolNodes()).toBeNull()
  })

  test("writes under its own field managers, never the plugin's", async () => {
    const args = [
      '--context',
      'sandbox-infra',
      'get',
      'vmi,pods,events',
      '-o',
      'json',
      '--show-managed-fields',
    ]
    const {items} = (await kubectl(args, inside)).json
    const managers = items.flatMap(({metadata}) => metadata.managedFields.map(({manager}) => manager))
    expect(managers).toContain('virt-controller')
    expect(managers).not.toContain('kubectl-capk')
  })

  test('has a cluster that is down and a machine that is stuck', async () => {
    expect(await verdicts()).toMatchObject({blue: 'ready', red: 'down', violet: 'ready'})
    expect((await sandbox('fault')).stdout).toMatch(
      /staging +green-md-\S+ +ErrorUnschedulable +unschedulable/,
    )
  })

  test('faults come and go', async () => {
    expect((await sandbox('fault', 'blue-cp', 'api-down')).stdout).toContain('now has api-down')
    expect((await sandbox('fault', 'machine/red-cp', '--clear')).stdout).toContain('has no faults')
    expect(await verdicts()).toMatchObject({blue: 'down', red: 'ready'})
    await sandbox('fault', 'blue-cp', 'import-fails')
    await expect
      .poll(async () => (await sandbox('fault')).stdout)
      .toMatch(/DataVolumeError +api-down, import-fails/)
    const {name} = (await sandbox('fault', 'red-cp', 'evict', '-o', 'json')).json
    const vmi = await kubectl(['--context', 'sandbox-infra', 'get', 'vmi', name, '-o', 'json'], inside)
    expect(vmi.json.status.evacuationNodeName).toMatch(/^host-/)
  })

  test('a host goes down and comes back, and a VM is halted and started', async () => {
    const row = async () =>
      (await sandbox('fault', '-o', 'json')).json.items.find(({name}) => name.startsWith('green-cp'))
    const {host} = (await sandbox('fault', 'green-cp', 'host-down', '-o', 'json')).json
    expect(await row()).toMatchObject({host, status: 'Running', faults: ['host-down']})
    expect((await sandbox('fault', host, '--clear')).stdout).toContain(`${host} has no faults`)
    await sandbox('fault', 'green-cp', 'halted')
    await expect.poll(row).toMatchObject({status: 'Stopped', faults: ['halted']})
    await sandbox('fault', 'green-cp', '--clear')
    await expect.poll(row).toMatchObject({status: 'Running', faults: []})
  })

  test.each([
    ['host-1 no-ip', 'host-1 is a host'],
    ['green-md host-down', 'is not running'],
    ['nobody no-ip', 'No machine "nobody"'],
    ['green-cp no-ip -n default', 'No machine "green-cp" of namespace default'],
    ['blue-md no-ip', 'could mean'],
    ['green-cp gremlins', 'no fault "gremlins"'],
    ['green-cp', 'No fault was named'],
    ['green-cp no-ip import-slow', 'imports no volume'],
    ['green-md api-down', 'runs no API server'],
    ['green-md no-ip evict', 'is not running'],
    ['--clear', 'needs a machine'],
  ])('fault %s is refused', async (words, cause) => {
    expect(await sandbox('fault', ...words.split(' '))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(cause),
    })
  })

  test('status shows a server that has died', async () => {
    expect((await sandbox('fault')).stdout).not.toContain('no-ip')
    expect(readFileSync(join(home, 'log'), 'utf8')).toBe('')
    const [workload] = processesMentioning(root).filter(
      ({command}) => command.includes('--etcd-prefix=/workload') && !command.includes('sh -c'),
    )
    process.kill(workload!.pid, 'SIGKILL')
    await expect
      .poll(() => sandbox('status'))
      .toMatchObject({code: 1, stdout: expect.stringMatching(/workload .*refused/)})
  })

  test("down leaves nothing, and the user's kubeconfig is as it was", async () => {
    expect((await sandbox('down')).stdout).toContain('is stopped')
    expect(leftovers()).toEqual([])
    expect(readFileSync(own, 'utf8')).toBe('kind: Config\n')
  })
})
