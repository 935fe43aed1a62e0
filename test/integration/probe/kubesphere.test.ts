import {createServer, request} from 'node:https'
import {afterAll, afterEach, beforeAll, describe, expect, it} from 'vitest'
import {Members} from '../../../src/model/kubesphere.js'
import {
  capk,
  freePort,
  startCapk,
  startClusters,
  type TestClusters,
  upstreamMissing,
} from '../../support/index.js'
import {
  base64,
  byName,
  condition,
  edited,
  jsonLines,
  node,
  serve,
  serveSilence,
  verdicts,
} from './fixtures.js'

const CERTIFICATE = 'KubeConfigCertExpiresInSevenDays'
const HOST = {'cluster-role.kubesphere.io/host': ''}
const ARGS = ['probe', '--timeout', '60s', '-o', 'json']

describe.skipIf(upstreamMissing)("members, on KubeSphere's own CRD", () => {
  let world: TestClusters<'host'>
  let closedUrl: string
  const closers: (() => unknown)[] = []

  const at = (server: string) => world.host.admin.kubeconfigTextWith({server})
  const read = (name: string): Promise<any> => world.host.client.get({...Members, decode: undefined}, {name})
  const conditionOf = async (name: string, type = 'Ready') =>
    (await read(name)).status?.conditions?.find((found) => found.type === type)
  const probe = (...args: string[]) => capk([...ARGS, ...args], {kubeconfig: world.host.product})

  function watch(...args: string[]) {
    const run = startCapk([...ARGS, '--watch', '--write-status', ...args], {kubeconfig: world.host.product})
    closers.push(() => run.stop('SIGKILL'))
    return run
  }

  async function join(
    name: string,
    kubeconfig?: string,
    {type = 'direct', labels = {}, status = undefined as any} = {},
  ) {
    const connection = {type, kubeconfig: kubeconfig && base64(kubeconfig), token: 'agent-token'}
    await world.host.apply({
      apiVersion: 'cluster.kubesphere.io/v1alpha1',
      kind: 'Cluster',
      metadata: {name, labels},
      spec: {connection},
    })
    if (status) await world.host.client.patch(Members, {name}, {status})
  }

  /**
   * A member: the real API server, behind a front that plays ks-apiserver, which needs a pod network.
   * `script` says, probe by probe, whether /readyz fails; `onProbe` runs before each is answered.
   */
  async function startMember() {
    const {ca, credentials} = world.host.admin.access
    const state = {
      kubeSphere: {} as Record<string, object>,
      script: [] as boolean[],
      probes: 0,
      onProbe: async () => {},
    }
    const front = createServer(await world.authority.serving(), async ({url = '', headers}, reply) => {
      const [, service] = url.split('/kubesphere-system/services/')
      if (service && state.kubeSphere[service])
        return void reply.end(JSON.stringify(state.kubeSphere[service]))
      if (url === '/readyz') {
        await state.onProbe()
        if (state.script[state.probes++])
          return void reply.writeHead(500).end('[-]etcd failed: reason withheld\n')
      }
      request(world.host.url + url, {ca, ...credentials, headers: {accept: headers.accept}}, (answer) =>
        answer.pipe(reply.writeHead(answer.statusCode!)),
      )
        .on('error', () => reply.destroy())
        .end()
    })
    const {url, close} = await serve(front)
    closers.push(close)
    return Object.assign(state, {url, kubeconfig: at(url)})
  }

  const CONFIGZ = ':ks-apiserver:80/proxy/kapis/config.kubesphere.io/v1alpha2/configs/configz'

  beforeAll(async () => {
    world = await startClusters({host: {crds: ['upstream/kubesphere']}})
    await world.host.apply([node('a'), node('b')])
    closedUrl = `https://127.0.0.1:${await freePort()}`
  })
  afterEach(async () => {
    for (const close of closers.splice(0).reverse()) await close()
    for (const {metadata} of (await world.host.client.list(Members)).items)
      await world.host.client.delete(Members, metadata)
  })
  afterAll(() => world?.stop())

  it('probes direct and proxy members, only reads, and prints no credentials', async () => {
    await join('direct', at(world.host.url), {status: {conditions: [condition('Ready', 'False')]}})
    await join('agent', at(world.host.url), {type: 'proxy'})
    await join('joining', undefined, {type: 'proxy'})
    const mark = world.host.mark()
    const {json, stdout, stderr} = await probe()
    expect(byName(json.items)).toMatchObject({
      direct: {
        source: 'kubesphere',
        namespace: null,
        route: 'direct',
        status: 'ready',
        stored: {disagrees: true},
      },
      agent: {route: 'proxy', status: 'ready'},
      joining: {cause: 'no-kubeconfig'},
    })
    expect(stdout + stderr).not.toMatch(/agent-token|LS0tLS1|BEGIN/)
    expect(await world.host.product.writes(mark)).toEqual([])
  })

  it("writes the whole status, keeps others' conditions, and writes nothing the second time", async () => {
    const [today, old] = [await startMember(), await startMember()]
    today.kubeSphere = {'http:ks-apiserver:80/proxy/version': {gitVersion: 'v4.1.2'}}
    old.kubeSphere = {
      ':ks-apiserver:80/proxy/kapis/version': {gitVersion: 'v0.0.0'},
      [CONFIGZ]: {devops: true},
    }
    const federated = condition('Federated', 'True')
    const notAfter = new Date(Math.floor(Date.now() / 1000 + 86_400) * 1000)
    const credentials = await world.authority.client('admin', [], {notAfter})
    await join('direct', world.host.admin.kubeconfigTextWith({server: today.url, credentials}), {
      status: {conditions: [federated, condition('Ready', 'True')], configz: {kept: true}, region: 'north'},
    })
    await join('agent', old.kubeconfig, {type: 'proxy'})
    await join('lasting', at(world.host.url))
    await join('token', edited(today.kubeconfig, {user: {token: 't'}}), {
      status: {conditions: [condition(CERTIFICATE, 'True')]},
    })

    const {code, stderr, json} = await probe('--write-status')
    expect(code).toBe(0)
    expect(stderr).toMatch(/^Writing status to context "host".*\nUpdated the status of 4 members/)
    const {metadata} = await world.host.read({
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: {name: 'kube-system'},
    })
    const common = {kubernetesVersion: json.items[0].version, nodeCount: 2, uid: metadata.uid}
    const times = {lastUpdateTime: expect.any(String), lastTransitionTime: expect.any(String)}
    const ready = {
      type: 'Ready',
      status: 'True',
      reason: 'Ready',
      message: 'Cluster is available now',
      ...times,
    }
    const message = `${notAfter.toISOString().slice(0, 19).replace('T', ' ')} +0000 UTC`
    expect((await read('direct')).status).toEqual({
      ...{...common, kubeSphereVersion: 'v4.1.2', configz: {kept: true}, region: 'north'},
      conditions: [
        federated,
        {...ready, lastTransitionTime: '2020-01-01T00:00:00Z'},
        {type: CERTIFICATE, status: 'True', reason: CERTIFICATE, message, ...times},
      ],
    })
    expect((await read('agent')).status).toEqual({
      ...common,
      kubeSphereVersion: 'v3.0.0',
      configz: {devops: true},
      conditions: [ready],
    })
    expect((await conditionOf('lasting', CERTIFICATE)).status).toBe('False')
    expect(await conditionOf('token', CERTIFICATE)).toBeUndefined()

    const mark = world.host.mark()
    await probe('--write-status')
    expect(await world.host.product.writes(mark)).toEqual([])
  })

  it('writes a failure for what is down, and none for what it cannot tell', async () => {
    const status = {conditions: [condition('Ready', 'True')], nodeCount: 7}
    await join('good', at(world.host.url))
    await join('dead', at(closedUrl), {status})
    await join('locked', edited(at(world.host.url), {user: {token: 'wrong'}}), {status})
    await join('host', at(closedUrl), {status, labels: HOST})
    await join('agent', at(closedUrl), {status, type: 'proxy'})
    await join('broken', '{', {status})
    expect(verdicts((await probe('--write-status')).json.items)).toEqual({
      good: 'ready',
      dead: 'down refused',
      locked: 'degraded unauthorized',
      host: 'unknown no-route',
      agent: 'unknown no-route',
      broken: 'unknown bad-kubeconfig',
    })
    const failure = await conditionOf('dead')
    expect(failure).toMatchObject({
      status: 'False',
      reason: 'Refused',
      message: 'The connection was refused.',
    })
    expect(failure.lastTransitionTime).not.toMatch(/^2020/)
    expect((await read('dead')).status.nodeCount).toBe(7)
    expect(await conditionOf('locked')).toMatchObject({status: 'False', reason: 'Unauthorized'})
    for (const name of ['host', 'agent', 'broken']) expect((await read(name)).status).toEqual(status)

    await probe('--write-status', '--route', 'direct')
    expect(await conditionOf('agent')).toMatchObject({status: 'False', reason: 'Refused'})
  })

  it("lifts KubeSphere's own Ready=False only once ks-apiserver answers, also after an outage", async () => {
    const member = await startMember()
    const theirs = {...condition('Ready', 'False'), reason: 'Ready', message: 'ks-apiserver: no endpoints'}
    await join('member', member.kubeconfig, {status: {conditions: [theirs]}})
    member.script = [true]
    expect(verdicts((await probe('--write-status')).json.items)).toEqual({member: 'down not-ready'})
    expect((await probe('--write-status')).stderr).toContain("KubeSphere's Ready=False stays on member")
    expect(await conditionOf('member')).toEqual(theirs)
    expect((await read('member')).status.nodeCount).toBe(2)

    member.kubeSphere = {'http:ks-apiserver:80/proxy/version': {gitVersion: 'v4.1.2'}}
    await probe('--write-status')
    expect((await conditionOf('member')).status).toBe('True')
  })

  it('writes nothing when several members all fail at network level, but does for one alone', async () => {
    const silent = await serveSilence()
    closers.push(silent.close)
    await join('refusing', at(closedUrl))
    await join('silent', at(silent.url))
    const mark = world.host.mark()
    const {stderr} = await capk(['probe', '--write-status', '--timeout', '500ms'], {
      kubeconfig: world.host.product,
    })
    expect(stderr).toContain('No status was written')
    expect(await world.host.product.writes(mark)).toEqual([])
    await probe('--write-status', 'refusing')
    expect((await conditionOf('refusing')).status).toBe('False')
  })

  it('keeps a condition written during the probe, and drops a result whose kubeconfig was replaced', async () => {
    const [raced, replaced] = [await startMember(), await startMember()]
    await join('raced', raced.kubeconfig, {type: 'proxy'})
    await join('replaced', replaced.kubeconfig)
    raced.onProbe = () =>
      join('raced', raced.kubeconfig, {
        type: 'proxy',
        status: {conditions: [condition('AgentAvailable', 'True')]},
      })
    replaced.onProbe = () => join('replaced', at(closedUrl))
    expect((await probe('--write-status')).code).toBe(0)
    expect((await read('raced')).status.conditions.map(({type}) => type)).toEqual(['AgentAvailable', 'Ready'])
    expect((await read('replaced')).status).toBeUndefined()
  })

  it('fails, naming the right, where it may not write', async () => {
    await join('good', at(world.host.url))
    const kubeconfig = await world.host.account('reader', [
      {verbs: ['list'], apiGroups: [Members.group], resources: ['clusters']},
    ])
    const {code, stderr, json} = await capk([...ARGS, '--write-status'], {kubeconfig})
    expect(stderr).toContain('Cannot patch clusters.cluster.kubesphere.io good')
    expect({code, ...verdicts(json.items)}).toEqual({code: 1, good: 'ready'})
  })

  it.each(['direct', 'proxy'])('damps a flapping %s member, in print and in status', async (type) => {
    const member = await startMember()
    member.script = [false, true, true, false, true, true, true, true, false]
    const stored: (string | undefined)[] = []
    member.onProbe = async () => void stored.push((await conditionOf('flapping'))?.status)
    await join('flapping', member.kubeconfig, {type})
    const mark = world.host.mark()
    const run = watch('--interval', '1ms', '--failure-threshold', '3')
    await expect.poll(() => member.probes).toBeGreaterThan(11)
    const {stdout, code} = await run.stop('SIGTERM')
    expect(code).toBe(0)
    expect(jsonLines(stdout).map(({previous, status}) => [previous?.status, status])).toEqual([
      [undefined, 'ready'],
      ['ready', 'down'],
      ['down', 'ready'],
    ])
    // What each probe found stored also shows that no round began before the last had written.
    expect(stored.slice(0, 11)).toEqual([
      undefined,
      ...Array(6).fill('True'),
      'False',
      'False',
      'True',
      'True',
    ])
    expect((await world.host.product.writes(mark)).filter(({code}) => code === 200)).toHaveLength(3)
  })

  it('refreshes configz every round, removals included', async () => {
    const member = await startMember()
    member.kubeSphere = {[CONFIGZ]: {devops: true, logging: true}}
    await join('member', member.kubeconfig)
    await watch('--interval', '50ms').waitFor('watching')
    expect((await read('member')).status.configz).toEqual({devops: true, logging: true})
    member.kubeSphere = {[CONFIGZ]: {devops: false}}
    await expect.poll(async () => (await read('member')).status.configz).toEqual({devops: false})
  })

  it('follows members that come and go, and is not woken by its own writes', async () => {
    const [first, second] = [await startMember(), await startMember()]
    await join('first', first.kubeconfig)
    const run = watch('--interval', '1h')
    await run.waitFor('watching')
    await join('second', second.kubeconfig, {type: 'proxy'})
    await run.waitFor('"second"')
    expect((await conditionOf('second')).status).toBe('True')
    await world.host.client.delete(Members, {name: 'second'})
    await run.waitFor('"removed"')
    expect(jsonLines(run.stdout).map(({event, name}) => `${event} ${name}`)).toEqual([
      'added first',
      'added second',
      'removed second',
    ])
    expect([first.probes, second.probes]).toEqual([1, 1])
  })
})
