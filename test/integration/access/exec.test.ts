import {existsSync, mkdtempSync, readdirSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {load} from 'js-yaml'
import {afterAll, beforeAll, describe, expect, it, onTestFinished} from 'vitest'
import {Machines} from '../../../src/model/cluster-api.js'
import {Nodes} from '../../../src/model/core.js'
import {until} from '../../../src/sandbox/until.js'
import {
  capk,
  capkInTerminal,
  type Fleet,
  INFRA_NAMESPACE,
  startCapk,
  startFleet,
  tmuxMissing,
} from '../../support/index.js'
import {readyNode, stageTenant} from '../../support/staging.js'

let fleet: Fleet
let worker: string
const options = (more = {}) => ({kubeconfig: fleet.management.product, ...more})
const exec = (...args: string[]) => capk(['exec', ...args], options())
const SHOW = ['--', 'kubectl', 'config', 'view', '--minify', '-o', 'json']

beforeAll(async () => {
  fleet = await startFleet()
  await fleet.addCluster({name: 'blue', checkStrategy: 'none'})
  const run = startCapk(['reconcile', '--watch'], options())
  await until('both Nodes', async () => (await fleet.workload.client.list(Nodes)).items.length === 2)
  await fleet.simulators.idle()
  await run.stop()
  const {items} = await fleet.management.client.list(Machines)
  worker = items.find(({metadata}) => metadata.name.includes('-md'))!.metadata.name
})
afterAll(() => fleet?.stop())

describe('over the VM tunnel', () => {
  it('lets kubectl list Nodes, many at once, and takes no flag after -- for its own', async () => {
    const before = fleet.tunnels.length
    const script =
      'for i in 1 2 3 4 5 6; do kubectl get --raw /api/v1/nodes >/dev/null && echo ok & done; wait; echo "$@"'
    const ours = ['--help', '-n', 'other', '-v=6', '--infra', '--']
    const {stdout, stderr, code} = await exec('cluster/blue', '--', 'sh', '-c', script, 'sh', ...ours)
    expect({stdout, stderr, code}).toEqual({
      stdout: `${'ok\n'.repeat(6)}${ours.join(' ')}\n`,
      stderr: '',
      code: 0,
    })
    expect(fleet.tunnels.length - before).toBeGreaterThanOrEqual(6)
  })

  it('keeps a watch going', async () => {
    const run = startCapk(['exec', 'blue', '--', 'kubectl', 'get', 'nodes', '--watch'], options())
    onTestFinished(async () => void (await run.stop('SIGTERM')))
    await run.waitFor('blue-md')
    await fleet.workload.apply(readyNode('latecomer'))
    await run.waitFor('latecomer')
  })

  it("listens on loopback, and verifies the cluster's own name", async () => {
    const {clusters, contexts} = (await exec(`machine/${worker}`, ...SHOW)).json
    expect(clusters[0].cluster).toEqual({
      server: expect.stringMatching(/^https:\/\/127\.0\.0\.1:\d+$/),
      'tls-server-name': expect.stringMatching(/^127\.96\./),
      'certificate-authority-data': 'DATA+OMITTED',
    })
    expect(contexts[0].name).toBe('default/blue')
  })

  it('names the right that the tunnel takes, and runs nothing', async () => {
    const rules = [{apiGroups: ['', 'kubevirt.io'], resources: ['*'], verbs: ['get', 'list', 'watch']}]
    const limited = await fleet.infra.account('no-tunnel', rules)
    const key = {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: {namespace: 'capk-system', name: 'external-infra-kubeconfig'},
    }
    const use = (kubeconfig: string) =>
      fleet.management.apply({...key, stringData: {kubeconfig, namespace: INFRA_NAMESPACE}})
    await use(limited.kubeconfigText)
    onTestFinished(async () => void (await use(fleet.infra.product.kubeconfigText)))
    const {stdout, stderr, code} = await exec('blue', '--', 'echo', 'ran')
    expect({stdout, code}).toEqual({stdout: '', code: 1})
    expect(stderr).toContain('virtualmachineinstances/portforward')
  })
})

describe('the kubeconfig', () => {
  it.each([
    ['SIGINT', 7],
    ['SIGTERM', 7],
    ['SIGHUP', 7],
    ['SIGKILL', null],
  ] as const)('is private, and gone after %s', async (signal, code) => {
    const TMPDIR = mkdtempSync(join(fleet.folder, 'tmp-'))
    const script = `trap 'test -f "$KUBECONFIG" && exit 7' INT TERM HUP; stat -c %a "$KUBECONFIG" "\${KUBECONFIG%/*}"; while test -f "$KUBECONFIG"; do sleep 0.05; done`
    const run = startCapk(['exec', 'blue', '--', 'sh', '-c', script], options({env: {TMPDIR}}))
    await run.waitFor('600\n700\n')
    expect((await run.stop(signal)).code).toBe(code)
    await expect.poll(() => readdirSync(TMPDIR)).toEqual([])
  })

  it('holds only allowed fields, and one that would run a program is refused', async () => {
    const config: any = load(fleet.workload.product.kubeconfigText)
    config.users.push({name: 'spare', user: {exec: {command: 'false'}}})
    config.clusters[0].cluster.extensions = [{name: 'stowaway', extension: {}}]
    await stageTenant(fleet.management, 'extra', {workload: JSON.stringify(config)})
    const lent = await exec('blue', '-n', 'extra', '--', 'sh', '-c', 'cat "$KUBECONFIG"')
    expect(lent.json.clusters[0].cluster.server).toBe(fleet.workload.url)
    expect(lent.stdout).not.toMatch(/spare|stowaway|"exec"/)

    const witness = join(fleet.folder, 'ran')
    config.users[0].user = {exec: {command: 'touch', args: [witness]}}
    await stageTenant(fleet.management, 'unsafe', {workload: JSON.stringify(config)})
    const refused = await exec('blue', '-n', 'unsafe', '--', 'kubectl', 'get', 'nodes')
    expect(refused).toMatchObject({code: 1, stderr: expect.stringContaining('would run a program')})
    expect(existsSync(witness)).toBe(false)
  })
})

describe('--infra', () => {
  it("points at the infra cluster and the VMs' namespace", async () => {
    const {stdout} = await exec('cluster/blue', '--infra', '--', 'kubectl', 'get', 'vmi', '-o', 'name')
    expect(stdout.trim().split('\n')).toEqual([
      expect.stringContaining('blue-cp'),
      expect.stringContaining('blue-md'),
    ])
  })

  it("follows a machine's own infra cluster", async () => {
    const team = await stageTenant(fleet.management, 'own')
    const {apiVersion, kind} = await team.addMachine('w-0')
    const infraClusterSecretRef = {namespace: 'capk-system', name: 'external-infra-kubeconfig'}
    const {spec, metadata}: any = await fleet.management.read({
      apiVersion,
      kind,
      metadata: {namespace: 'own', name: 'w-0'},
    })
    await fleet.management.apply({
      apiVersion,
      kind,
      metadata: {namespace: 'own', name: 'w-0', labels: metadata.labels},
      spec: {...spec, infraClusterSecretRef},
    })
    const {clusters, contexts} = (await exec('machine/w-0', '-n', 'own', '--infra', ...SHOW)).json
    expect([clusters[0].cluster.server, contexts[0].context.namespace]).toEqual([
      fleet.infra.url,
      INFRA_NAMESPACE,
    ])
  })

  it('means the management cluster under central infra, with the same login and impersonation', async () => {
    await stageTenant(fleet.management, 'central')
    await fleet.management.account('ann', [{apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list']}])
    const config: any = load(fleet.management.product.kubeconfigText)
    const pem = (field: string) => Buffer.from(config.users[0].user[field], 'base64').toString()
    const apiVersion = 'client.authentication.k8s.io/v1beta1'
    const status = {
      clientCertificateData: pem('client-certificate-data'),
      clientKeyData: pem('client-key-data'),
    }
    const env = [{name: 'ANSWER', value: JSON.stringify({apiVersion, kind: 'ExecCredential', status})}]
    config.users[0].user = {exec: {apiVersion, command: 'printenv', args: ['ANSWER'], env}}
    const kubeconfig = join(fleet.folder, 'with-plugin')
    writeFileSync(kubeconfig, JSON.stringify(config))
    const script = `kubectl auth whoami -o 'jsonpath={.status.userInfo.username} '; kubectl get clusters -o 'jsonpath={..namespace}'`
    const flags = ['-n', 'central', '--kubeconfig', kubeconfig, '--as', 'ann']
    expect(await capk(['exec', 'blue', '--infra', ...flags, '--', 'sh', '-c', script])).toMatchObject({
      stdout: 'ann central',
      code: 0,
    })
  })
})

it('passes input through, and gives the exit code of the command', async () => {
  const result = await capk(['exec', 'blue', '--', 'sh', '-c', 'cat; exit 42'], options({input: 'hello'}))
  expect(result).toMatchObject({stdout: 'hello', stderr: '', code: 42})
})

it.each([
  [['blue', '--', 'no-such-program'], 127, 'there is no such program'],
  [['blue', 'kubectl', 'get', 'nodes'], 2, 'any command after --'],
  [['--', 'true'], 2, 'No cluster is named'],
  [['green', '--', 'true'], 2, 'Cluster default/green does not exist'],
])('refuses %j', async (args, code, message) => {
  expect(await exec(...args)).toMatchObject({code, stdout: '', stderr: expect.stringContaining(message)})
})

it.skipIf(tmuxMissing)('opens a shell, whose tunnel outlives Ctrl-C', async () => {
  const terminal = await capkInTerminal(['exec', 'blue'], options({env: {SHELL: '/bin/sh', PS1: 'ready>'}}))
  onTestFinished(() => terminal.close())
  await terminal.waitFor(/points at workload cluster default\/blue.*ready>/s)
  await terminal.press('C-c')
  await terminal.waitFor(/ready>.*ready>/s)
  await terminal.type('kubectl get nodes; exit 5\n')
  await terminal.waitFor('blue-md')
  expect(await terminal.exitCode()).toBe(5)
})
