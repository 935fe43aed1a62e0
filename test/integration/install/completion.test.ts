import {execFileSync} from 'node:child_process'
import {existsSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {RECONCILERS} from '../../../src/reconcilers/index.js'
import {kubeconfigText} from '../../../src/sandbox/kubeconfig.js'
import {
  capk,
  freePort,
  kubectl,
  type RunOptions,
  startClusters,
  startFaultProxy,
  startInTerminal,
  type TestClusters,
  tmuxMissing,
} from '../../support/index.js'
import {processesMentioning} from '../../support/processes.js'
import {capiCluster, edited} from '../probe/fixtures.js'

const KUBECTLS_OWN = /^(\[Debug\]|Completion ended).*\n/gm

let world: TestClusters<'management'>
let kubeconfig: string

function file(name: string, text: string) {
  writeFileSync(join(world.folder, name), text)
  return join(world.folder, name)
}

/** The line ends where Tab is pressed. */
async function tab(line: string, options: RunOptions = {}) {
  const {stdout, stderr, code} = await kubectl(['__complete', 'capk', ...line.split(' ')], {
    kubeconfig,
    ...options,
  })
  expect(code).toBe(0)
  expect(stderr.replace(KUBECTLS_OWN, '')).toBe('')
  const lines = stdout.trimEnd().split('\n')
  return {directive: lines.pop(), words: lines.map((line) => line.split('\t')[0]), lines}
}

const NOTHING = {words: [], directive: ':4'}

beforeAll(async () => {
  world = await startClusters({management: {crds: ['cluster-api-v1beta1', 'capk']}})
  const {management} = world
  const cluster = (namespace: string, name: string) => ({
    ...capiCluster(namespace, name)[0],
    apiVersion: 'cluster.x-k8s.io/v1beta1',
  })
  const role = (name: string) => ({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'Role',
    metadata: {namespace: 'team-a', name},
  })
  await management.apply([
    ...[cluster('team-a', 'blue'), cluster('team-a', 'black'), cluster('team-b', 'green')],
    ...['plain:name', 'red\u001b[31m', 'two\nlines', 'a\tb', '$(id)', '`id`', 'right\u202eleft'].map(role),
  ])
  const {access} = management.product
  const contexts = [
    ['prod', 'team-a'],
    ['staging', 'team-b'],
    ['bell\u0007', 'team-b'],
  ]
  kubeconfig = file(
    'contexts',
    kubeconfigText(...contexts.map(([name, namespace]) => ({...access, name, namespace}))),
  )
})
afterAll(() => world?.stop())

describe('without a cluster', () => {
  it.each([
    ['d', ['demo', 'describe']],
    ['wh', ['why']],
    ['help re', ['reconcile']],
    ['-n team-a pr', ['probe']],
    ['sandbox ', ['down', 'env', 'fault', 'status', 'up']],
    ['nonsense ', []],
    ['probe --wa', ['--watch', '--wait', '--wait-timeout']],
    ['probe --watch --wa', ['--wait', '--wait-timeout']],
    ['probe -o ', ['table', 'wide', 'json', 'yaml']],
    ['probe --output=j', ['json']],
    ['probe --source capi,', ['capi,infra', 'capi,kubesphere', 'capi,contexts']],
    ['probe --timeout ', []],
    ['reconcile --only ', RECONCILERS.map(({name}) => name)],
    ['reconcile machine', ['machine', 'machinepool']],
    ['why machine', ['machine', 'machinepool', 'machinedeployment']],
    ['trace kubevirtc', ['kubevirtcluster']],
    ['top ', ['clusters', 'machines', 'pools', 'watches', 'hosts']],
    ['check -f a.yaml ', []],
    ['top pools ', []],
    ['sandbox fault blue-cp api-', ['api-down', 'api-hangs']],
    ['sandbox fault ', []],
    ['reconcile cluster/', []],
  ])('`%s`', async (line, words) => {
    expect(await tab(line, {kubeconfig: join(world.folder, 'missing')})).toMatchObject({
      words,
      directive: ':4',
    })
  })

  it('explains commands and flags', async () => {
    expect((await tab('pro')).lines).toEqual(['probe\tAsk every cluster, all at once, whether it is ready'])
    expect((await tab('probe --all')).lines).toEqual(['--all-namespaces\tLook in every namespace'])
  })

  it.each(['apply -f ', 'probe --kubeconfig ', 'trace --replay='])(
    'leaves files to the shell in `%s`',
    async (line) => {
      expect(await tab(line)).toMatchObject({words: [], directive: ':0'})
    },
  )
})

// A busy machine can miss the deadline of one Tab.
describe('live names', {retry: 2}, () => {
  it.each([
    ['probe ', ['black', 'blue']],
    ['probe blue ', ['black']],
    ['probe -A ', ['black', 'blue', 'green']],
    ['probe -n team-b ', ['green']],
    ['probe -nteam-b ', ['green']],
    ['--namespace=team-b probe ', ['green']],
    ['probe --context staging ', ['green']],
    ['probe --source contexts ', ['prod', 'staging']],
    ['probe --context ', ['prod', 'staging']],
    ['probe --user=s', ['staging']],
    ['top -n team', ['team-a', 'team-b']],
    ['reconcile cluster/blu', ['cluster/blue']],
    ['reconcile CL --dry-run ', ['black', 'blue']],
    ['describe clusters.cluster.x-k8s.io ', ['black', 'blue']],
    ['describe cluster/blue ', []],
    ['trace confi', ['configmap']],
    ['trace ns/team', ['ns/team-a', 'ns/team-b']],
    ['probe --as nobody ', []],
  ])('`%s`', async (line, words) => {
    expect(await tab(line)).toMatchObject({words, directive: ':4'})
  })

  it('come from the kubeconfig on the line', async () => {
    const other = world.management.product.kubeconfigWith({namespace: 'team-b'})
    expect((await tab(`probe --kubeconfig ${other} `)).words).toEqual(['green'])
  })

  it('cost one request, which only reads', async () => {
    const mark = world.management.mark()
    await tab('probe -n ')
    expect(await world.management.product.requests(mark)).toMatchObject([
      {verb: 'list', resource: 'namespaces'},
    ])
  })

  it('follow the slash of a second object', async () => {
    expect(await tab('reconcile cluster/blue cl')).toMatchObject({words: ['cluster/'], directive: ':6'})
  })

  it('are left out if they could steer a terminal or a shell', async () => {
    expect((await tab('trace role ')).lines).toEqual(['plain:name'])
  })

  it.each(['describe', 'reconcile'])('are of the types that %s takes', async (command) => {
    const {stderr} = await capk([command, 'nonsense/x'], {kubeconfig})
    const taken = /one of (.*)\./.exec(stderr)![1].split(', ')
    expect((await tab(`${command} `)).words.sort()).toEqual(taken.sort())
  })
})

describe('Tab comes back, with nothing,', () => {
  it('from a server that is silent or gone, and a trace still gets its usual types', async () => {
    const {management} = world
    const proxy = await startFaultProxy(management)
    try {
      proxy.goSilent()
      const options = {kubeconfig: management.product.kubeconfigWith({server: proxy.url})}
      const [names, types] = await Promise.all([tab('probe ', options), tab('trace clu', options)])
      expect(names).toMatchObject(NOTHING)
      expect(types.words).toEqual(['cluster'])
    } finally {
      await proxy.close()
    }
    expect(await tab(`probe -s https://127.0.0.1:${await freePort()} `)).toMatchObject(NOTHING)
  })

  it('from a kubeconfig that is damaged, or a pipe', async () => {
    execFileSync('mkfifo', [join(world.folder, 'pipe')])
    for (const path of [file('damaged', '{['), join(world.folder, 'pipe')]) {
      expect(await tab(`probe --kubeconfig ${path} `)).toMatchObject(NOTHING)
    }
  })
})

describe('a login plugin', {retry: 2}, () => {
  function loggingInBy(name: string, script: string) {
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: '/bin/sh',
      args: [file(`${name}.sh`, script)],
      interactiveMode: 'IfAvailable',
    }
    return {kubeconfig: file(name, edited(world.management.product.kubeconfigText, {user: {exec}}))}
  }

  it('is used if it needs no help, and its chatter is dropped', async () => {
    const {cert, key} = world.management.product.access.credentials
    const status = {clientCertificateData: cert, clientKeyData: key}
    const reply = file(
      'reply',
      JSON.stringify({apiVersion: 'client.authentication.k8s.io/v1', kind: 'ExecCredential', status}),
    )
    const options = loggingInBy('helpful', `echo Logging in >&2; cat ${reply}`)
    expect((await tab('probe -n team-b ', options)).words).toEqual(['green'])
  })

  it('that hangs is ended, with what it started', async () => {
    const marker = file('endless', '')
    const options = loggingInBy('hanging', `trap '' TERM; tail -f ${marker} & touch ${marker}.started; wait`)
    expect(await tab('probe ', options)).toMatchObject(NOTHING)
    expect(existsSync(`${marker}.started`)).toBe(true)
    await expect.poll(() => processesMentioning(marker)).toEqual([])
  })

  it.skipIf(tmuxMissing)('cannot ask on the terminal', async () => {
    const asking = `touch "$0.ran"; echo Password: >&2; read a; echo Password: >/dev/tty; read b </dev/tty`
    const terminal = await startInTerminal(['kubectl', '__complete', 'capk', 'probe', ''], {
      ...loggingInBy('asking', asking),
      columns: 300,
    })
    try {
      expect(await terminal.exitCode()).toBe(0)
      expect(existsSync(join(world.folder, 'asking.sh.ran'))).toBe(true)
      expect((await terminal.screen()).replace(KUBECTLS_OWN, '').trim()).toBe(':4')
    } finally {
      await terminal.close()
    }
  })
})
