import {writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, it, onTestFinished} from 'vitest'
import {Client} from '../../../src/kube/client.js'
import {Machines} from '../../../src/model/cluster-api.js'
import {Nodes, Secrets} from '../../../src/model/core.js'
import {CUT_BRANCH} from '../../../src/model/json.js'
import {startClusters, type TestClusters} from '../../support/index.js'
import {CAPI, readyNode, runningInstance, stageTenant} from '../../support/staging.js'
import {crd, widget} from '../apply/manifests.js'
import {capped} from './capped.js'
import {FLOODS, startFloods} from './floods.js'
import {stopFronts} from './fronts.js'

let world: TestClusters<'api'>
let floods: string
beforeAll(async () => {
  world = await startClusters({api: {crds: ['cluster-api', 'capk', 'kubevirt']}})
  floods = await startFloods(world.authority)
})
afterAll(async () => {
  stopFronts()
  await world?.stop()
})

const MIB = 2 ** 20
const run = (command: string, input?: string) =>
  capped(command.split(' '), {kubeconfig: world.api.product, cwd: world.folder, input})

const LAUGHS = `l0: &l0 [x]\n${Array.from({length: 30}, (_, at) => `l${at + 1}: &l${at + 1} [*l${at}, *l${at}, *l${at}]\n`).join('')}`
/** The parser makes text of a list that is used as a key. */
const LONG_KEYS = `a: &a ${'x'.repeat(200_000)}\nb: &b [${'*a,'.repeat(2000)}]\nc: [${'{*b : 1},'.repeat(1000)}]\n`

describe('a file', () => {
  const APPLY = 'apply --set-name x -f'
  it.each([
    ['without end', `${APPLY} /dev/zero`, () => '', /more than 64 MiB/],
    ['of aliases', `${APPLY} file`, () => LAUGHS, /more than 64 MiB/],
    ['of aliases as keys', `${APPLY} file`, () => LONG_KEYS, /more than 64 MiB/],
    ['of brackets', `${APPLY} file`, () => '['.repeat(60 * MIB), /more than 200 levels/],
    ['of empty values', `${APPLY} file`, () => `[${'{},'.repeat(20 * MIB)}]`, /more than 64 MiB/],
    ['of empty documents', `${APPLY} file`, () => '---\n'.repeat(15 * MIB), /more than 64 MiB/],
    ['of faults', `${APPLY} file`, () => '---\n]\n'.repeat(10 * MIB), /at least 1000 faults/],
    ['of variables', `${APPLY} - --substitute -f file`, () => '$$'.repeat(30 * MIB), /more than 64 MiB/],
    ['of variables with aliases', `${APPLY} - --var-file file`, () => LONG_KEYS, /more than 64 MiB/],
    [
      'of variables with blanks',
      `${APPLY} - --var-file file`,
      () => `A=x${' '.repeat(MIB)}x\n${'\n'.repeat(30 * MIB)}?`,
      /not NAME=VALUE/,
    ],
    ['as a kubeconfig without end', 'probe --kubeconfig /dev/zero', () => '', /larger than 64 MiB/],
    ['as a kubeconfig of aliases', 'probe --kubeconfig file', () => LAUGHS, /more than 64 MiB/],
    ['as a recording without end', 'trace --replay /dev/zero', () => '', /not a recording/],
  ])('%s is refused', async (_, command, content, cause) => {
    writeFileSync(join(world.folder, 'file'), content())
    expect(await run(command)).toMatchObject({code: 2, stderr: expect.stringMatching(cause)})
  })
})

describe('a reply', () => {
  function distrusting(server: string, log?: (line: string) => void) {
    const options = {name: 'it', isDistrusted: true, timeoutMs: 0, env: {}, log}
    const client = new Client({...world.api.product.endpoint, server}, options)
    onTestFinished(() => client.close())
    return client
  }

  async function follow(server: string) {
    const client = distrusting(server)
    const {resourceVersion} = await client.list(Nodes)
    for await (const _ of await client.watch(Nodes, {resourceVersion, timeoutSeconds: 60}));
  }

  it.each([
    ['endless', 'its reply is larger than 32 MiB'],
    ['endless-error', 'its reply is larger than 32 MiB'],
    ['bomb', 'its reply is larger than 32 MiB'],
    ['cut-gzip', 'not valid gzip'],
    ['deep', 'nests more than 10000 levels'],
    ['dense', 'more than 2 million values'],
    ['pages', 'its list is larger than 128 MiB'],
    ['empty-pages', 'its list is larger than 128 MiB'],
    ['endless-line', 'a watch event larger than 16 MiB'],
    ['endless-nodes', 'its list is larger than 128 MiB'],
    ['taints', 'is not a Node'],
    ['conditions', 'is not a Node'],
    ['discovery', 'is not a list of its APIs'],
  ])('that is "%s" is refused: %s', (flood, cause) =>
    expect(follow(`${floods}/${flood}`)).rejects.toMatchObject({
      fault: 'malformed',
      message: expect.stringContaining(cause),
    }),
  )

  it('past a limit is not asked for again at once', async () => {
    const asked: string[] = []
    const client = distrusting(
      `${await startFloods(world.authority, {speaksHttp2: false})}/endless`,
      (line) => asked.push(line),
    )
    for (let turn = 0; turn < 3; turn++)
      await expect(client.list(Nodes)).rejects.toThrow('larger than 32 MiB')
    expect(asked).toHaveLength(1)
  })

  it.each(['bomb', 'deep'])(
    'of the management cluster that is "%s" ends the command, over HTTP/1.1',
    async (flood) => {
      const server = `${await startFloods(world.authority, {speaksHttp2: false})}/${flood}`
      expect(await run(`describe --request-timeout 0 --server ${server}`)).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/larger than|levels deep/),
      })
    },
  )

  it('of a real server loses only the branch that is too deep', async () => {
    const definition = crd('deep.test', ['v1'])
    const deep = JSON.parse(`${'{"a":'.repeat(1500)}1${'}'.repeat(1500)}`)
    await world.api.apply(definition)
    await world.api.apply({
      ...widget('deep.test/v1', {deep, after: 'kept'}),
      metadata: {namespace: 'default', name: 'deep'},
    })
    const {code, stdout} = await run('trace widgets.deep.test --initial --for 3s -o json')
    expect([code, stdout.includes(CUT_BRANCH), stdout.includes('kept')]).toEqual([0, true, true])
  })
})

describe('workload clusters that all go wrong at once cost only their own rows', () => {
  const ENDLESS = Array.from({length: 4}, (_, at) => `${at % 2 ? 'endless' : 'bomb'}-${at}`)
  const BAD = [
    ...Object.keys(FLOODS).filter((name) => name !== 'dense' && name !== 'empty-pages'),
    ...ENDLESS,
    'laughs',
  ]
  const PATIENT = '-n fleet --request-timeout 2m'

  async function addCluster(name: string, workload: string, data?: string) {
    const team = await stageTenant(world.api, 'fleet', {name, workload})
    await team.addMachine(name, {data})
    await world.api.apply([
      runningInstance('fleet', name),
      {
        apiVersion: CAPI,
        kind: 'Cluster',
        metadata: {namespace: 'fleet', name},
        spec: team.cluster.spec,
        status: {initialization: {controlPlaneInitialized: true}},
      },
    ])
  }

  beforeAll(async () => {
    const {product} = world.api
    await addCluster('good', product.kubeconfigText)
    await world.api.apply(readyNode('good'))
    await Promise.all(
      BAD.map((name) =>
        name === 'laughs'
          ? addCluster(name, LAUGHS, `#cloud-config\n${LAUGHS}`)
          : addCluster(name, product.kubeconfigTextWith({server: `${floods}/${name}`})),
      ),
    )
  })

  const named = (rows: any[]) => Object.fromEntries(rows.map((row) => [row.name, row]))

  it('in reconcile', async () => {
    const {json} = await run(`reconcile ${PATIENT} --only kubevirt-cluster,kubevirt-machine -o json`)
    const {good, ...bad} = named(json.items.filter(({kind}) => kind === 'KubevirtMachine'))
    expect(good).toMatchObject({outcome: 'settled'})
    expect(Object.keys(bad).sort()).toEqual(BAD.toSorted())
    expect(Object.values(bad).filter(({outcome}: any) => outcome === 'settled')).toEqual([])
    // Cloud-config that is past the limits gets no SSH user, and goes to the VM as it is.
    const userData = await world.api.client.get(Secrets, {namespace: 'fleet', name: 'laughs-userdata'})
    expect(userData?.data?.userdata.revealText()).toBe(`#cloud-config\n${LAUGHS}`)
  })

  it('in probe', async () => {
    const {json} = await run(`probe ${PATIENT} --timeout 2m -o json`)
    const {good, laughs} = named(json.items)
    expect(json.items).toHaveLength(BAD.length + 1)
    expect(good).toMatchObject({status: 'ready', nodes: {ready: 1, total: 1}})
    expect(laughs).toMatchObject({
      cause: 'bad-kubeconfig',
      message: expect.stringContaining('more than 8 MiB'),
    })
  })

  it('in describe', async () => {
    // A Node is looked for once core has copied the provider ID.
    for (const name of ['good', ...BAD])
      await world.api.client.patch(
        Machines,
        {namespace: 'fleet', name},
        {spec: {providerID: `kubevirt://${name}`}},
      )
    const {stdout} = await run(`describe ${PATIENT} --timeout 2m`)
    expect(stdout).toContain('Node good is ready')
    for (const name of BAD) expect(stdout).toContain(`Cluster/${name} `)
  })

  it('in top', async () => {
    const {json} = await run(`top machines --once ${PATIENT} --timeout 2m -o json`)
    const {good, ...bad} = named(json.items)
    expect(good).toMatchObject({node: 'Ready'})
    expect(Object.keys(bad).sort()).toEqual(BAD.toSorted())
  })
})
