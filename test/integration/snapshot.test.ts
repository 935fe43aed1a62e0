import {execFileSync} from 'node:child_process'
import {existsSync, mkdtempSync, readdirSync, readFileSync, statSync} from 'node:fs'
import {join} from 'node:path'
import {gunzipSync} from 'node:zlib'
import {afterAll, beforeAll, expect, test} from 'vitest'
import {KubevirtMachines} from '../../src/model/capk.js'
import {Secrets} from '../../src/model/core.js'
import {VirtualMachines} from '../../src/model/kubevirt.js'
import {capk, type Fleet, INFRA_NAMESPACE, Running, startFleet} from '../support/index.js'

const SLOW = ['--timeout=60s', '--request-timeout=60s']
const PLANTED = 'pl4nted'

let fleet: Fleet
let worker: string
const live = (args: string[], account = fleet.management.product) =>
  capk([...args, ...SLOW], {kubeconfig: account})
const scratch = () => join(mkdtempSync(join(fleet.folder, 'snapshot-')), 'saved.tgz')
const verdictOf = ({code, json}) => ({
  code,
  blockers: json.blockers.map(({next, ...rest}) => rest),
  notices: json.notices,
})

beforeAll(async () => {
  fleet = await startFleet()
  await fleet.addCluster({name: 'blue', namespace: 'team', workers: 1, faults: {workers: ['unschedulable']}})
  await fleet.addCluster({
    name: 'green',
    namespace: 'team',
    workers: 1,
    faults: {workers: ['bootstrap-hangs']},
  })
  const settle = async () => {
    await fleet.simulators.idle()
    await capk(['reconcile', '-n', 'team', '--request-timeout=60s'], {kubeconfig: fleet.management.admin})
    await fleet.simulators.idle()
  }
  const vms = async () => (await fleet.infra.client.list(VirtualMachines, {namespace: INFRA_NAMESPACE})).items
  while ((await vms()).length < 4) await settle()
  await settle()
  const {items} = await fleet.management.client.list(KubevirtMachines, {namespace: 'team'})
  worker = items.map(({metadata}) => metadata.name).find((name) => name.startsWith('blue-md'))!
}, 240_000)
afterAll(() => fleet?.stop())

test.each([
  ['a namespace', () => ['-n', 'team']],
  ['a machine', () => [`machine/${worker}`, '-n', 'team']],
])('a snapshot of %s gives the verdict of its clusters, without them', async (_, args) => {
  const file = scratch()
  const writes = fleet.markWrites()
  const taken = await live(['snapshot', ...args(), '--to', file])
  expect(taken, taken.stderr).toMatchObject({code: 0, stdout: '', stderr: expect.stringContaining('Saved')})
  expect(await writes()).toEqual([])
  expect(statSync(file).mode & 0o777).toBe(0o600)
  expect(readdirSync(join(file, '..'))).toEqual(['saved.tgz'])

  const expected = verdictOf(await live(['why', ...args(), '-o', 'json']))
  expect(expected.blockers.map(({reason}) => reason)).toContain('Unschedulable')
  expect(verdictOf(await capk(['why', '--from', file, '-o', 'json']))).toEqual(expected)
  expect((await capk(['top', 'machines', '--from', file])).stdout).toMatch(
    new RegExp(`${worker} .*Unschedulable`),
  )
  expect(execFileSync('tar', ['-xzOf', file, '--wildcards', '*/report.txt']).toString()).toContain(
    'Unschedulable',
  )
})

test('it holds no secret', async () => {
  const volume = {
    name: 'own',
    cloudInitNoCloud: {userData: `#!/bin/sh\necho ${PLANTED}`, networkData: PLANTED},
  }
  const template = {metadata: {annotations: {'kubevirt.io/ignitiondata': PLANTED}}, spec: {volumes: [volume]}}
  const {client} = fleet.management
  const key = {namespace: 'team', name: worker}
  await client.patch(KubevirtMachines, key, {spec: {virtualMachineTemplate: {spec: {template}}}})
  await fleet.management.apply([
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: {...key, annotations: {note: PLANTED}},
      stringData: {extra: PLANTED},
    },
  ])
  const file = scratch()
  expect((await live(['snapshot', '-A', '--to', file])).code).toBe(0)

  const text = gunzipSync(readFileSync(file)).toString()
  expect(text).toMatch(/userData: '\*\*\*'/)
  expect(text).toMatch(/extra: '\*\*\*'/)
  const {items} = await client.list(Secrets, {namespace: 'team'})
  const secrets = await Promise.all(items.map(({metadata}) => client.get(Secrets, metadata)))
  const values = secrets
    .flatMap((secret) => Object.values(secret!.data!))
    .filter((value) => value.revealText().length > 20)
  expect(values.length).toBeGreaterThan(5)
  const forms = values.flatMap((value) => [value.revealText(), value.revealBase64()])
  expect([PLANTED, 'PRIVATE KEY', 'client-key-data', ...forms].filter((form) => text.includes(form))).toEqual(
    [],
  )
})

test('it notes what an account may not read, and writes to a pipe', async () => {
  const rules = [
    {
      apiGroups: ['cluster.x-k8s.io', 'infrastructure.cluster.x-k8s.io'],
      resources: ['*'],
      verbs: ['get', 'list'],
    },
  ]
  const kubeconfig = await fleet.management.account('tenant', rules, 'team')
  const expected = verdictOf(await live(['why', 'cluster/blue', '-n', 'team', '-o', 'json'], kubeconfig))
  const script = `kubectl capk snapshot cluster/blue -n team --to - ${SLOW.join(' ')} | kubectl capk why --from - -o json`
  const piped = await new Running('bash', ['-c', script], {kubeconfig}).ended
  expect(piped.stderr).toMatch(/reads? of the management cluster failed/)
  expect(verdictOf(piped)).toEqual(expected)
})

test('it leaves an earlier snapshot alone, and no file when it fails', async () => {
  const file = scratch()
  const missing = await live(['snapshot', 'cluster/none', '-n', 'team', '--to', file])
  expect([missing.code, existsSync(file)]).toEqual([2, false])
  const {kubeconfig} = fleet.management.product
  const before = readFileSync(kubeconfig)
  expect(await live(['snapshot', '--to', kubeconfig])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('exists already'),
  })
  expect(readFileSync(kubeconfig)).toEqual(before)
  expect(await live(['snapshot', '--to', join(file, 'below.tgz')])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no such file'),
  })
})
