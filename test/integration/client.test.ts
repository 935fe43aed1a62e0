import {readFileSync, writeFileSync} from 'node:fs'
import {createServer} from 'node:http'
import {createServer as createTlsServer} from 'node:https'
import {connect} from 'node:net'
import {join} from 'node:path'
import {afterAll, afterEach, beforeAll, describe, expect, it} from 'vitest'
import {Client} from '../../src/kube/client.js'
import {KubevirtMachines} from '../../src/model/capk.js'
import {ConfigMaps, Namespaces, Secrets} from '../../src/model/core.js'
import {Sensitive} from '../../src/model/sensitive.js'
import {
  Authority,
  listen,
  ROOT,
  Running,
  startClusters,
  startFaultProxy,
  type TestClusters,
} from '../support/index.js'

let world: TestClusters<'api'>
const cleanUps: (() => unknown)[] = []
beforeAll(async () => {
  world = await startClusters({api: {}})
})
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0)) await cleanUp()
})
afterAll(() => world?.stop())

const DEFAULT = {name: 'default'}

function client(endpoint = {}, options = {}) {
  const made = new Client(
    {...world.api.product.endpoint, ...endpoint},
    {name: 'the cluster', env: {}, ...options},
  )
  cleanUps.push(() => made.close())
  return made
}

async function serve(server) {
  cleanUps.push(() => server.close().closeAllConnections())
  return listen(server)
}

async function proxy() {
  const started = await startFaultProxy(world.api)
  cleanUps.push(() => started.close())
  return started
}

async function whoAmI(as: Client) {
  const request = {
    method: 'POST',
    path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
    headers: {'content-type': 'application/json'},
    body: '{}',
    doing: 'ask',
  } as const
  return JSON.parse((await as.server.request(request)).text).status.userInfo
}

async function tokenFor(name: string): Promise<string> {
  await world.api.apply({apiVersion: 'v1', kind: 'ServiceAccount', metadata: {namespace: 'default', name}})
  const path = `/api/v1/namespaces/default/serviceaccounts/${name}/token`
  const reply = await world.api.client.server.request({
    method: 'POST',
    path,
    headers: {'content-type': 'application/json'},
    body: '{}',
    doing: 'ask',
  })
  return JSON.parse(reply.text).status.token
}

describe('on a real server', () => {
  it('requests share one connection, and watches that fill it do not hold them up', async () => {
    const relay = await proxy()
    const shared = client({server: relay.url})
    await Promise.all(Array.from({length: 200}, () => shared.get(Namespaces, DEFAULT)))
    expect(relay.connections).toBe(1)

    const {resourceVersion} = await shared.list(Namespaces)
    await Promise.all(
      Array.from({length: 120}, () => shared.watch(Namespaces, {resourceVersion, timeoutSeconds: 60})),
    )
    expect([(await shared.get(Namespaces, DEFAULT))?.kind, relay.connections]).toEqual(['Namespace', 2])
  })

  it('tells absent from forbidden, not served and refused', async () => {
    const key = {namespace: 'default', name: 'none'}
    const nobody = await world.api.account('nobody')
    expect(await client().see(Secrets, key)).toEqual({is: 'absent'})
    expect(await nobody.client.see(Secrets, key)).toMatchObject({
      why: 'forbidden',
      message: expect.stringContaining('Cannot get secrets default/none'),
    })
    expect(await client().see(KubevirtMachines, key)).toMatchObject({why: 'not-served'})
    expect(await client({identity: {token: Sensitive.of('wrong')}}).see(Secrets, key)).toMatchObject({
      why: 'bad-credentials',
    })
    await expect(
      client({ca: Buffer.from((await Authority.create('other')).cert)}).get(Secrets, key),
    ).rejects.toMatchObject({fault: 'tls'})
  })

  it("verifies the server's name, by address or by name", async () => {
    for (const tlsServerName of ['other.localhost', '127.0.0.2']) {
      await expect(client({tlsServerName}).get(Namespaces, DEFAULT)).rejects.toMatchObject({
        fault: 'tls',
        message: expect.stringContaining(tlsServerName),
      })
    }
    expect(await client({tlsServerName: 'localhost'}).get(Namespaces, DEFAULT)).toBeDefined()
  })

  it('does not take a kind for missing while its API group is broken', async () => {
    const spec = {
      group: 'broken.example',
      version: 'v1',
      groupPriorityMinimum: 1,
      versionPriority: 1,
      insecureSkipTLSVerify: true,
      service: {namespace: 'default', name: 'none'},
    }
    const [service] = await world.api.apply({
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: {name: 'v1.broken.example'},
      spec,
    })
    cleanUps.push(() => world.api.delete(service))
    const {schemas} = client()
    await expect
      .poll(async () => [...(await schemas.discovery.refresh()).incompleteGroups])
      .toEqual(['broken.example'])
    await expect(schemas.servedVersion({...Secrets, group: 'broken.example'})).rejects.toThrow(
      'is not answering',
    )
  })

  it('reads a large reply, which comes compressed, and stores what it is sent', async () => {
    const data = {text: 'é'.repeat(200_000)}
    await client().create<any>(ConfigMaps, {metadata: {namespace: 'default', name: 'large'}, data})
    expect(await client().get(ConfigMaps, {namespace: 'default', name: 'large'})).toMatchObject({data})
  })

  it('a read-only client sends no write', async () => {
    const mark = world.api.mark()
    await expect(client({}, {readOnly: true}).delete(Namespaces, DEFAULT)).rejects.toThrow('read-only')
    expect(await world.api.product.requests(mark)).toEqual([])
  })

  it('after a timeout, one request tries a silent server while the rest fail at once, until it is back', async () => {
    const relay = await proxy()
    const lines: string[] = []
    const impatient = client({server: relay.url}, {timeoutMs: 1500, log: (line) => lines.push(line)})
    await expect.poll(() => impatient.see(Namespaces, DEFAULT)).toMatchObject({is: 'present'})
    relay.goSilent()
    await expect(impatient.get(Namespaces, DEFAULT)).rejects.toThrow(
      `Cannot reach the cluster at ${relay.url}: no answer within 1.5s.`,
    )
    lines.length = 0
    await Promise.allSettled(Array.from({length: 50}, () => impatient.get(Namespaces, DEFAULT)))
    expect(lines).toHaveLength(1)
    await relay.restore()
    relay.cutAll()
    await expect.poll(() => impatient.see(Namespaces, DEFAULT)).toMatchObject({is: 'present'})
  })

  it("closing connections straight after a reply does not corrupt Node's own memory", async () => {
    // Both make a write to freed memory likely to show.
    const env = {MALLOC_PERTURB_: '165', GLIBC_TUNABLES: 'glibc.malloc.tcache_count=0'}
    const args = [
      '--gc-global',
      '--import=tsx',
      'test/support/close-busy-clients.ts',
      world.api.admin.kubeconfig,
    ]
    expect(await new Running('node', args, {cwd: ROOT, env}).ended).toMatchObject({code: 0, stderr: ''})
  })

  it('impersonates', async () => {
    const impersonation = {user: 'zoë', groups: ['a', 'b'], extra: {'example.com/why': ['test']}}
    expect(await whoAmI(client({impersonation}))).toMatchObject({
      username: 'zoë',
      groups: ['a', 'b', 'system:authenticated'],
      extra: {'example.com/why': ['test']},
    })
  })

  it('runs a login plugin once for all requests, and again after a 401', async () => {
    const runs = join(world.folder, 'runs')
    const script = `const fs = require('fs'); const first = !fs.existsSync(process.env.RUNS); fs.appendFileSync(process.env.RUNS, process.env.KUBERNETES_EXEC_INFO + '\\n')
      console.log(JSON.stringify({status: {token: first ? 'expired' : process.env.TOKEN}}))`
    const env = {RUNS: Sensitive.of(runs), TOKEN: Sensitive.of(await tokenFor('plugin'))}
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: process.execPath,
      args: ['-e', script],
      env,
      interactiveMode: 'Never',
    }
    const user = client({identity: {exec}})
    const answers = await Promise.all(Array.from({length: 10}, () => whoAmI(user)))
    expect(answers.map(({username}) => username)).toEqual(
      Array(10).fill('system:serviceaccount:default:plugin'),
    )
    expect(
      readFileSync(runs, 'utf8')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line).kind),
    ).toEqual(['ExecCredential', 'ExecCredential'])
    await expect(
      whoAmI(client({identity: {exec: {...exec, command: 'no-such-plugin', installHint: 'Get it.'}}})),
    ).rejects.toMatchObject({next: 'Get it.'})
  })

  it('rereads a token file whose token was rejected', async () => {
    const tokenFile = join(world.folder, 'token')
    writeFileSync(tokenFile, 'stale')
    const user = client({identity: {tokenFile}})
    await expect(whoAmI(user)).rejects.toMatchObject({kind: 'unauthorized'})
    writeFileSync(tokenFile, `${await tokenFor('rotated')}\n`)
    expect((await whoAmI(user)).username).toContain('rotated')
  })

  it('goes through an HTTP proxy, with its login', async () => {
    const logins: unknown[] = []
    const port = await serve(
      createServer().on('connect', (request, socket) => {
        logins.push([request.url, request.headers['proxy-authorization']])
        const onward = connect(world.api.port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'))
        socket
          .on('error', () => {})
          .pipe(onward.on('error', () => {}))
          .pipe(socket)
      }),
    )
    expect(
      (await whoAmI(client({proxyUrl: Sensitive.of(`http://ann:p%40ss@127.0.0.1:${port}`)}))).username,
    ).toBe('product')
    expect(logins).toEqual([[`127.0.0.1:${world.api.port}`, `Basic ${btoa('ann:p@ss')}`]])
  })
})

describe('on a front that speaks only HTTP/1.1, and fails on demand', () => {
  const NAMESPACE = JSON.stringify({metadata: DEFAULT})

  async function front(answer: (reply, count: number, request) => unknown) {
    const requests: {url: string; at: number}[] = []
    let connections = 0
    const server = createTlsServer(await world.authority.serving(), (request, reply) =>
      answer(reply, requests.push({url: request.url!, at: performance.now()}), request),
    )
    const port = await serve(server.on('connection', () => connections++))
    return {
      requests,
      connections: () => connections,
      client: client({server: `https://127.0.0.1:${port}/prefix`}),
    }
  }

  it('keeps its connection alive, and its path prefix', async () => {
    const served = await front((reply) => reply.end(NAMESPACE))
    for (let turn = 0; turn < 3; turn++) await served.client.get(Namespaces, DEFAULT)
    expect([served.connections(), served.requests[0].url]).toEqual([1, '/prefix/api/v1/namespaces/default'])
    expect(await Promise.all([1, 2, 3].map(() => served.client.get(Namespaces, DEFAULT)))).toHaveLength(3)
  })

  it.each([429, 503])('waits as a %i with Retry-After says, and then repeats even a write', async (code) => {
    const served = await front((reply, count) =>
      count === 1 ? reply.writeHead(code, {'retry-after': '1'}).end() : reply.end(NAMESPACE),
    )
    await served.client.patch(Namespaces, DEFAULT, {})
    expect(served.requests[1].at - served.requests[0].at).toBeGreaterThan(990)
  })

  it('gives up after ten retries', async () => {
    const served = await front((reply) => reply.writeHead(429, {'retry-after': '0'}).end())
    await expect(served.client.get(Namespaces, DEFAULT)).rejects.toMatchObject({kind: 'throttled'})
    expect(served.requests).toHaveLength(11)
  })

  it('repeats a read whose reply was lost, and never a write', async () => {
    const served = await front((reply, count) => (count === 2 ? reply.end(NAMESPACE) : reply.destroy()))
    expect((await served.client.get(Namespaces, DEFAULT))?.kind).toBe('Namespace')
    await expect(served.client.patch(Namespaces, DEFAULT, {})).rejects.toMatchObject({fault: 'reset'})
    expect(served.requests).toHaveLength(3)
  })

  it.each([
    [200, '<html>hunter2'],
    [200, '{"kind": "Status"}'],
    [404, '<html>no such backend'],
    [302, ''],
  ])('never takes HTTP %i with %j to mean that nothing exists', async (code, body) => {
    const served = await front((reply) => reply.writeHead(code, {location: '/elsewhere'}).end(body))
    await expect(served.client.list(Namespaces)).rejects.toThrow(/^(?!.*hunter2)/)
    expect(await served.client.see(Namespaces, DEFAULT)).toMatchObject({why: 'unreachable'})
    expect(served.requests.map(({url}) => url)).not.toContain('/elsewhere')
  })

  it('lists again in one piece when a page has expired', async () => {
    const page = (name: string, more?: string) =>
      JSON.stringify({metadata: {continue: more}, items: [{metadata: {name}}]})
    const served = await front((reply, count) =>
      count === 2 ? reply.writeHead(410).end() : reply.end(count === 1 ? page('old', 'next') : page('new')),
    )
    expect((await served.client.list(Namespaces)).items.map(({metadata}) => metadata.name)).toEqual(['new'])
  })

  it('discovers group by group where discovery is not aggregated', async () => {
    const documents = {
      '/api': {kind: 'APIVersions', versions: ['v1']},
      '/apis': {kind: 'APIGroupList', groups: [{name: 'down', versions: [{version: 'v1'}]}]},
      '/api/v1': {
        resources: [
          {name: 'pods', kind: 'Pod'},
          {name: 'pods/log', kind: 'Pod'},
        ],
      },
    }
    const served = await front((reply, _, {url}) => {
      const document = documents[url.replace('/prefix', '')]
      reply.writeHead(document ? 200 : 503).end(JSON.stringify(document))
    })
    expect(await served.client.schemas.discovery.catalog()).toMatchObject({
      resources: [{plural: 'pods'}],
      incompleteGroups: new Set(['down']),
    })
  })
})
