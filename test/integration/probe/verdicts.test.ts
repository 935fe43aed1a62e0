import {existsSync, writeFileSync} from 'node:fs'
import {createServer as createHttpServer} from 'node:http'
import {constants, createSecureServer} from 'node:http2'
import {createServer as createHttpsServer} from 'node:https'
import {connect} from 'node:net'
import {join} from 'node:path'
import {dump, load} from 'js-yaml'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {createWebSocketStream, WebSocketServer} from 'ws'
import {childController} from '../../../src/kube/abort.js'
import {dialDirectly} from '../../../src/kube/http/dial.js'
import {kubeconfigText} from '../../../src/sandbox/kubeconfig.js'
import {probeOnce} from '../../../src/services/probe.js'
import {
  Authority,
  capk,
  capkInTerminal,
  freePort,
  startCapk,
  startClusters,
  startFaultProxy,
  type TestClusters,
  tmuxMissing,
} from '../../support/index.js'
import {
  base64,
  byName,
  capiCluster,
  edited,
  jsonLines,
  node,
  secret,
  serve,
  serveSilence,
  verdicts,
} from './fixtures.js'

const DAY_MS = 86_400_000
/** Where nothing is silent, a timeout that a loaded machine cannot reach. */
const PATIENT = ['--timeout', '60s']

let world: TestClusters<'management' | 'workload'>
let good: string
let silent: Awaited<ReturnType<typeof serveSilence>>
let closedUrl: string
const closers: (() => unknown)[] = []

const kept = <T extends {close(): unknown}>(server: T) => {
  closers.push(() => server.close())
  return server
}
const at = (server: string, more = {}) => edited(good, {cluster: {server, ...more}})
const probe = (...args: string[]) => capk(['probe', ...args], {kubeconfig: world.management.product})
const probeJson = (...args: string[]) => probe(...args, '-o', 'json')
const create = (namespace: string, kubeconfigs: Record<string, string | undefined>, extras = {}) =>
  world.management.apply(
    Object.entries(kubeconfigs).flatMap(([name, text]) => capiCluster(namespace, name, text, extras)),
  )
const inProcess = (namespace: string, more: object, listener = {}) =>
  probeOnce(
    {
      kubeconfig: world.management.product.kubeconfig,
      namespace,
      names: [],
      timeoutMs: 60_000,
      env: {},
      ...more,
    },
    listener,
    childController().signal,
  )

/** For what a real API server cannot be made to do. It speaks HTTP/1.1 only. */
async function fake(handler, validity?) {
  return kept(await serve(createHttpsServer(await world.authority.serving(undefined, validity), handler)))
}

beforeAll(async () => {
  // An ExternalName Service is followed only without aggregator routing. Cluster IPs are on loopback too.
  const flags = ['--enable-aggregator-routing=false']
  world = await startClusters({management: {crds: ['cluster-api', 'capk', 'kubevirt'], flags}, workload: {}})
  await world.workload.apply([node('a'), {...node('cordoned'), spec: {unschedulable: true}}])
  await world.management.apply([node('up'), node('sick', false)])
  good = world.workload.product.kubeconfigText
  silent = kept(await serveSilence())
  closedUrl = `https://127.0.0.1:${await freePort()}`
})

afterAll(async () => {
  for (const close of closers) await close()
  await world?.stop()
})

describe('a healthy cluster', () => {
  beforeAll(() => create('healthy', {blue: at(`https://localhost:${world.workload.port}`)}))

  it('is ready, with its version, Nodes and stages, and nothing is written anywhere', async () => {
    const marks = [world.management.mark(), world.workload.mark()]
    const {json, code, stderr} = await probeJson('-n', 'healthy', ...PATIENT)
    expect({code, stderr}).toEqual({code: 0, stderr: ''})
    expect(json.items).toMatchObject([
      {
        source: 'capi',
        namespace: 'healthy',
        name: 'blue',
        server: `https://localhost:${world.workload.port}`,
        route: 'direct',
        status: 'ready',
        cause: null,
        latencyMs: expect.any(Number),
        version: expect.stringMatching(/^v1\./),
        nodes: {ready: 2, total: 2},
        credentialsExpireAt: expect.stringMatching(/Z$/),
        warnings: [],
      },
    ])
    expect(Object.keys(json.items[0].stages).sort()).toEqual([
      'credentials',
      'dns',
      'nodes',
      'readyz',
      'tcp',
      'tls',
      'version',
    ])
    expect(await world.management.product.writes(marks[0])).toEqual([])
    expect(await world.workload.product.writes(marks[1])).toEqual([])
  })

  it('shows the stages with -o wide, and no credentials with -v', async () => {
    const {stdout, stderr} = await probe('-n', 'healthy', '-o', 'wide', '-v', ...PATIENT)
    expect(stdout).toMatch(/DNS +TCP +TLS +READYZ +AUTH +GET-VERSION +GET-NODES/)
    expect(stdout).toMatch(/healthy\/blue +ready .*( +[\d.]+m?s){7}\n\n1 cluster: 1 ready\n$/)
    expect(stderr).toContain('/readyz 200')
    expect(stdout + stderr).not.toMatch(/BEGIN|LS0tLS1/)
  })

  it('stays ready when an aggregated API is broken, there and on the management cluster', async () => {
    const broken = {
      apiVersion: 'apiregistration.k8s.io/v1',
      kind: 'APIService',
      metadata: {name: 'v1.broken.test'},
      spec: {
        ...{group: 'broken.test', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1},
        service: {namespace: 'default', name: 'missing'},
        insecureSkipTLSVerify: true,
      },
    }
    for (const cluster of [world.management, world.workload]) {
      await cluster.apply(broken)
      await expect.poll(async () => (await cluster.read(broken)).status.conditions?.[0].status).toBe('False')
    }
    const {json, code, stderr} = await probeJson('-n', 'healthy', ...PATIENT)
    expect({code, stderr, ...verdicts(json.items)}).toEqual({code: 0, stderr: '', blue: 'ready'})
  })
})

describe('causes', () => {
  it('tells each apart, worst first, and no bad kubeconfig ends the run', async () => {
    const {workload, management, authority} = world
    const cutting = kept(await startFaultProxy(workload))
    cutting.goDown()
    const unready = await fake((_, reply) =>
      reply
        .writeHead(500)
        .end('[+]ping ok\n[-]etcd failed: reason withheld\n[-]informer-sync failed: x\nreadyz check failed'),
    )
    const website = await fake((_, reply) => reply.end('<html>Welcome</html>'))
    const lapsed = {notBefore: new Date(Date.now() - 9 * DAY_MS), notAfter: new Date(Date.now() - 2 * DAY_MS)}
    await create('causes', {
      good,
      refused: at(closedUrl),
      cut: at(cutting.url),
      'wrong-ca': at(workload.url, {
        'certificate-authority-data': base64((await Authority.create('other')).cert),
      }),
      'wrong-name': at(workload.url, {'tls-server-name': 'other.test'}),
      'lapsed-server': at((await fake(() => {}, lapsed)).url),
      unready: at(unready.url),
      website: at(website.url),
      'bad-token': edited(good, {user: {token: 'not-a-valid-token'}}),
      'lapsed-client': workload.product.kubeconfigTextWith({
        credentials: await authority.client('old', ['system:masters'], lapsed),
      }),
      'sick-node': management.product.kubeconfigText,
      'no-roles': (await workload.account('nobody')).kubeconfigText,
      anonymous: edited(good, {user: {}}),
      'no-secret': undefined,
      garbage: 'token: [hunter2',
      'bad-key': edited(good, {
        user: {'client-certificate-data': base64('-----BEGIN X'), 'client-key-data': base64('-----BEGIN X')},
      }),
      'bad-header': edited(good, {user: {token: 'a\nb'}}),
    })
    const {json, code, stdout} = await probeJson('-n', 'causes', ...PATIENT)
    expect(verdicts(json.items)).toEqual({
      good: 'ready',
      refused: 'down refused',
      cut: 'down refused',
      'wrong-ca': 'down tls',
      'wrong-name': 'down tls',
      'lapsed-server': 'down tls',
      unready: 'down not-ready',
      website: 'down not-ready',
      'bad-token': 'degraded unauthorized',
      'lapsed-client': 'degraded unauthorized',
      'sick-node': 'degraded nodes-not-ready',
      'no-roles': 'unknown forbidden',
      anonymous: 'unknown forbidden',
      'no-secret': 'unknown no-kubeconfig',
      garbage: 'unknown bad-kubeconfig',
      'bad-key': 'unknown bad-kubeconfig',
      'bad-header': 'unknown bad-kubeconfig',
    })
    expect(code).toBe(1)
    expect(json.items.map(({status}) => status).join(' ')).toMatch(/^(down )+(degraded )+(unknown )+ready$/)
    expect(byName(json.items)).toMatchObject({
      unready: {failingChecks: ['etcd', 'informer-sync'], message: '/readyz fails: etcd, informer-sync.'},
      'sick-node': {nodes: {ready: 1, total: 2}, message: '1 of 2 Nodes not ready: sick.'},
      'lapsed-client': {warnings: [expect.stringMatching(/client certificate expired 2d/)]},
      anonymous: {version: expect.stringMatching(/^v1/)},
    })
    expect(stdout).not.toMatch(/hunter2|not-a-valid-token/)
    expect((await probe('-n', 'causes', 'good', 'no-roles', ...PATIENT)).code).toBe(3)
  })

  it('ends a probe at its timeout, in whichever stage it hangs', async () => {
    const mute = await fake(() => {})
    const dribbling = await fake((_, reply) => reply.writeHead(200).write('o'))
    await create('hangs', {
      name: at('https://slow.test'),
      tcp: at('https://127.0.0.77:1'),
      handshake: at(silent.url),
      headers: at(mute.url),
      body: at(dribbling.url),
    })
    const {items} = await inProcess('hangs', {
      timeoutMs: 1500,
      resolve: () => new Promise(() => {}),
      dial: (address, signal) =>
        address.port === 1
          ? new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)))
          : dialDirectly(address, signal),
    })
    expect(verdicts([...items])).toEqual({
      name: 'down dns',
      tcp: 'down timeout',
      handshake: 'down timeout',
      headers: 'down timeout',
      body: 'down timeout',
    })
    expect(byName([...items]).handshake.message).toBe(
      'Connected, but the TLS handshake got no answer within 1.5s.',
    )
  })

  it('blames a name that does not resolve, unless it is internal to a cluster', async () => {
    await create('names', {gone: at('https://gone.test'), inside: at('https://api.team.svc')})
    const resolve = () => Promise.reject(Object.assign(new Error('getaddrinfo'), {code: 'ENOTFOUND'}))
    expect(verdicts([...(await inProcess('names', {resolve})).items])).toEqual({
      gone: 'down dns',
      inside: 'unknown no-route',
    })
    expect(verdicts([...(await inProcess('names', {resolve, route: 'direct'})).items]).inside).toBe(
      'down dns',
    )
  })

  it('warns of credentials and serving certificates that expire within seven days', async () => {
    const inDays = (days: number) => ({notAfter: new Date(Date.now() + days * DAY_MS)})
    const lasting = async (days: number) =>
      world.workload.product.kubeconfigTextWith({
        credentials: await world.authority.client('u', ['system:masters'], inDays(days)),
      })
    const server = await fake((_, reply) => reply.end('{"items": []}'), inDays(3))
    const claims = Buffer.from(JSON.stringify({exp: Math.floor(Date.now() / 1000) + 7200})).toString(
      'base64url',
    )
    await create('expiry', {
      soon: await lasting(6.5),
      later: await lasting(7.5),
      both: edited(at(server.url), {user: {token: `e30.${claims}.x`}}),
    })
    const {json, code} = await probeJson('-n', 'expiry', ...PATIENT)
    expect(code).toBe(0)
    expect(byName(json.items)).toMatchObject({
      soon: {warnings: [expect.stringMatching(/^The client certificate expires in 6d/)]},
      later: {warnings: []},
      both: {
        warnings: [
          expect.stringMatching(/^The token expires/),
          expect.stringMatching(/^The serving certificate expires/),
        ],
      },
    })
  })

  it('asks again where a server takes one request on each connection', async () => {
    const server = createSecureServer(await world.authority.serving()).on('session', (session) => {
      let streams = 0
      session
        .on('error', () => {})
        .on('stream', (stream) => {
          stream.on('error', () => {})
          if (streams++ > 0) stream.close(constants.NGHTTP2_REFUSED_STREAM)
          else {
            stream.respond()
            stream.end('{"items": []}')
          }
        })
    })
    await create('curt', {curt: at(kept(await serve(server)).url)})
    expect(verdicts([...(await inProcess('curt', {})).items])).toEqual({curt: 'ready'})
  })

  it('asks again after a 429', async () => {
    let refusals = 1
    const busy = await fake((_, reply) => reply.writeHead(refusals-- > 0 ? 429 : 200).end('{"items": []}'))
    await create('busy', {busy: at(busy.url)})
    expect(verdicts([...(await inProcess('busy', {})).items])).toEqual({busy: 'ready'})
    expect(refusals).toBe(-4)
  })

  it("goes through a kubeconfig's proxy, and does not blame a cluster for a proxy that fails", async () => {
    const relay = createHttpServer().on('connect', ({url}, client) => {
      const upstream = connect(Number(url!.split(':')[1]), '127.0.0.1', () => {
        client.write('HTTP/1.1 200 OK\r\n\r\n')
        client.pipe(upstream).pipe(client)
      }).on('error', () => client.end('HTTP/1.1 502 Bad Gateway\r\n\r\n'))
    })
    const proxy = {'proxy-url': `http://127.0.0.1:${kept(await serve(relay)).port}`}
    await create('proxied', {
      good: at(world.workload.url, proxy),
      dead: at(closedUrl, proxy),
      'dead-proxy': at(world.workload.url, {'proxy-url': closedUrl.replace('https', 'http')}),
    })
    const {items} = await inProcess('proxied', {})
    expect(verdicts([...items])).toEqual({
      good: 'ready',
      dead: 'down refused',
      'dead-proxy': 'unknown no-route',
    })
    expect(items.map(({route}) => route)).toEqual(['proxy', 'proxy', 'proxy'])
  })
})

describe('a fleet with silent clusters', () => {
  it('has every healthy result before the first silent one, and shows the clash with the stored condition', async () => {
    const names = Array.from({length: 50}, (_, index) => `c${index + 10}`)
    const kubeconfigs = names.map((name, index) => [name, index < 10 ? at(silent.url) : good])
    await create('fifty', Object.fromEntries(kubeconfigs), {isMarkedReady: true})
    const arrivals: string[] = []
    const {items, summary} = await inProcess(
      'fifty',
      {timeoutMs: 6000},
      {onResult: ({status}) => arrivals.push(status)},
    )
    expect(arrivals).toEqual([...Array(40).fill('ready'), ...Array(10).fill('down')])
    expect(summary).toMatchObject({
      ready: 40,
      down: 10,
      groups: [{cause: 'timeout', clusters: names.slice(0, 10).map((name) => `fifty/${name}`)}],
    })
    expect(items.filter(({stored}) => stored?.disagrees).map(({name}) => name)).toEqual(names.slice(0, 10))

    const {stdout} = await probe('-n', 'fifty', 'c10', '--timeout', '200ms')
    expect(stdout).toMatch(/fifty\/c10 +down +timeout .*Its stored condition says Available=True\./)
  })

  it.skipIf(tmuxMissing)('shows results on a terminal as they arrive, then one sorted table', async () => {
    const holding = await serveSilence()
    await create('live', {fast: good, slow: at(holding.url)})
    const terminal = kept(
      await capkInTerminal(['probe', '-n', 'live', ...PATIENT], {kubeconfig: world.management.product}),
    )
    expect(await terminal.waitFor('1 of 2 probed')).toMatch(/live\/fast +ready/)
    holding.close()
    const screen = await terminal.waitFor('2 clusters: 1 down, 1 ready')
    expect(screen.match(/NAME|probed|live\/\w+(?= +(down|ready))/g)).toEqual([
      'NAME',
      'live/slow',
      'live/fast',
    ])
    expect(await terminal.exitCode()).toBe(1)
  })
})

describe('kubeconfigs', () => {
  it("refuses programs and files in a Secret by name, while the user's own login plugin works", async () => {
    const marker = join(world.folder, 'ran')
    const bystander = kept(await serveSilence())
    const exec = {apiVersion: 'client.authentication.k8s.io/v1', command: 'touch', args: [marker]}
    const unsafe = (user: object) => edited(at(bystander.url), {user})
    await create('unsafe', {
      exec: unsafe({exec}),
      'auth-provider': unsafe({'auth-provider': {name: 'oidc'}}),
      tokenfile: unsafe({tokenFile: marker}),
      'client-key': unsafe({'client-key': marker}),
      'certificate-authority': at(bystander.url, {'certificate-authority': marker}),
      good,
    })
    const {cert, key} = world.management.product.access.credentials
    const credential = join(world.folder, 'credential.json')
    writeFileSync(
      credential,
      JSON.stringify({
        apiVersion: exec.apiVersion,
        kind: 'ExecCredential',
        status: {clientCertificateData: cert, clientKeyData: key},
      }),
    )
    const kubeconfig = join(world.folder, 'plugin.kubeconfig')
    writeFileSync(
      kubeconfig,
      edited(world.management.product.kubeconfigText, {
        user: {exec: {...exec, command: 'cat', args: [credential], interactiveMode: 'Never'}},
      }),
    )

    const {json} = await capk(
      ['probe', '-n', 'unsafe', '--source', 'capi,contexts', '-o', 'json', ...PATIENT],
      {kubeconfig},
    )
    const {good: healthy, management: own, ...refused} = byName(json.items)
    expect([healthy.status, own.nodes.total]).toEqual(['ready', 2])
    expect(Object.keys(refused)).toHaveLength(5)
    for (const {name, cause, message} of Object.values<any>(refused)) {
      expect(cause).toBe('unsafe-kubeconfig')
      expect(message.toLowerCase()).toContain(`its ${name} would`)
    }
    expect([existsSync(marker), bystander.sockets.size]).toEqual([false, 0])
  })

  it('probes contexts without a current one, each with its own credentials', async () => {
    const {access} = world.workload.product
    const config: any = load(
      kubeconfigText({...access, name: 'arn:aws/prod'}, {...access, name: 'off', server: closedUrl}),
    )
    config['current-context'] = ''
    config.contexts.push(
      {name: 'dangling', context: {cluster: 'missing'}},
      {name: 'stuck', context: {cluster: 'off', user: 'stuck'}},
    )
    config.users.push({
      name: 'stuck',
      user: {exec: {apiVersion: 'client.authentication.k8s.io/v1beta1', command: 'sleep', args: ['600']}},
    })
    const kubeconfig = join(world.folder, 'contexts.kubeconfig')
    writeFileSync(kubeconfig, dump(config))
    const args = ['probe', '--source', 'contexts', '--request-timeout', '300ms', '-o', 'json', ...PATIENT]
    expect(verdicts((await capk(args, {kubeconfig})).json.items)).toEqual({
      'arn:aws/prod': 'ready',
      off: 'down refused',
      dangling: 'unknown bad-kubeconfig',
      stuck: 'unknown bad-kubeconfig',
    })
    expect(verdicts((await capk([...args, '--context', 'off'], {kubeconfig})).json.items)).toEqual({
      off: 'down refused',
    })
  })

  it('verifies a certificate that is valid only for tls-server-name', async () => {
    const relayed = async (address, signal) => dialDirectly({...address, host: '127.0.0.1'}, signal)
    const server = `https://127.0.0.9:${world.workload.port}`
    await create('sni', {named: at(server, {'tls-server-name': 'localhost'}), unnamed: at(server)})
    expect(verdicts([...(await inProcess('sni', {dial: relayed})).items])).toEqual({
      named: 'ready',
      unnamed: 'down tls',
    })
  })
})

describe('infra clusters', () => {
  const on = (name: string, labels?) => ({
    labels,
    provider: {infraClusterSecretRef: {name}, controlPlaneServiceTemplate: {spec: {type: 'LoadBalancer'}}},
  })

  beforeAll(async () => {
    const rules = [{verbs: ['list'], apiGroups: ['kubevirt.io'], resources: ['virtualmachines']}]
    const tenant = await world.management.account('tenant', rules, 'vms')
    await world.management.apply([
      secret('sites', 'east', {kubeconfig: at(closedUrl)}),
      secret('sites', 'west', {kubeconfig: tenant.kubeconfigText, namespace: 'vms'}),
      secret('sites', 'north', {kubeconfig: good}),
      ...capiCluster('sites', 'a', at(closedUrl), on('east')),
      ...capiCluster('sites', 'b', at(closedUrl), on('east')),
      ...capiCluster('sites', 'c', good, on('west', {env: 'prod'})),
      {
        apiVersion: 'infrastructure.cluster.x-k8s.io/v1alpha1',
        kind: 'KubevirtMachine',
        metadata: {namespace: 'sites', name: 'c-0', labels: {'cluster.x-k8s.io/cluster-name': 'c'}},
        spec: {infraClusterSecretRef: {name: 'north'}},
      },
    ])
  })

  it('probes each once, accepts credentials for one namespace, and names the shared cause', async () => {
    const {stdout} = await probe('-n', 'sites', ...PATIENT)
    expect(stdout.match(/^infra +\S+ +\w+/gm)!.map((line) => line.split(/ +/).slice(1).join(' '))).toEqual([
      'sites/east down',
      'sites/north ready',
      'sites/west ready',
    ])
    expect(stdout).toContain(
      'infra cluster sites/east is down (refused), and under it 2 clusters: sites/a, sites/b',
    )
  })

  it('narrows by selector, name and source', async () => {
    const found = async (...args: string[]) =>
      (await probeJson(...args, ...PATIENT)).json.items.map(({name}) => name).sort()
    expect(await found('-A', '-l', 'env=prod')).toEqual(['c', 'north', 'west'])
    expect(await found('-A', 'sites/a', 'west')).toEqual(['a', 'west'])
    expect(await found('-n', 'sites', '--source', 'infra')).toEqual(['east', 'north', 'west'])
  })

  it('cannot tell, within the timeout, where a silent infra cluster hides the route', async () => {
    await world.management.apply([
      secret('dark', 'site', {kubeconfig: at(silent.url)}),
      ...capiCluster('dark', 'a', good, {provider: {infraClusterSecretRef: {name: 'site'}}}),
    ])
    const {items} = await inProcess('dark', {timeoutMs: 1000, requestTimeoutMs: 0})
    expect(verdicts([...items])).toEqual({site: 'down timeout', a: 'unknown no-route'})
  })
})

describe('an internal endpoint', () => {
  const internal = async (name: string, clusterIP: string) => [
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: {namespace: 'inner', name: `${name}-lb`},
      spec: {clusterIP, ports: [{port: 6443}]},
    },
    {
      apiVersion: 'kubevirt.io/v1',
      kind: 'VirtualMachineInstance',
      metadata: {
        namespace: 'inner',
        name,
        labels: {'cluster.x-k8s.io/role': 'control-plane', 'cluster.x-k8s.io/cluster-name': name},
      },
      spec: {domain: {devices: {}}},
      status: {conditions: [{type: 'Ready', status: 'True'}]},
    },
    ...capiCluster('inner', name, at(`https://${clusterIP}:6443`, {'tls-server-name': 'localhost'}), {
      provider: {},
    }),
  ]

  it('is no-route without a tunnel, and is probed through one with verification on', async () => {
    const {management, workload} = world
    await management.apply([
      ...(await internal('open', '127.96.7.1')),
      ...(await internal('shut', '127.96.7.2')),
    ])
    const before = await probeJson('-n', 'inner', ...PATIENT)
    expect({code: before.code, ...verdicts(before.json.items)}).toEqual({
      code: 3,
      open: 'unknown no-route',
      shut: 'unknown no-route',
    })

    const kubevirt = createHttpsServer(await world.authority.serving(), (_, reply) => reply.end('{}'))
    const sockets = new WebSocketServer({noServer: true})
    kubevirt.on('upgrade', (request, socket, head) => {
      const body = JSON.stringify({kind: 'Status', message: 'dialing VM: connection refused'})
      if (request.url!.includes('/shut/'))
        socket.end(`HTTP/1.1 500 Error\r\ncontent-length: ${body.length}\r\n\r\n${body}`)
      else {
        sockets.handleUpgrade(request, socket, head, (webSocket) => {
          const stream = createWebSocketStream(webSocket).on('error', () => {})
          stream.pipe(connect(workload.port, '127.0.0.1').on('error', () => {})).pipe(stream)
        })
      }
    })
    const {port} = kept(await serve(kubevirt))
    const service = {namespace: 'default', name: 'virt-api'}
    await management.apply([
      {
        apiVersion: 'v1',
        kind: 'Service',
        metadata: service,
        spec: {type: 'ExternalName', externalName: 'localhost'},
      },
      {
        apiVersion: 'apiregistration.k8s.io/v1',
        kind: 'APIService',
        metadata: {name: 'v1.subresources.kubevirt.io'},
        spec: {
          ...{group: 'subresources.kubevirt.io', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1},
          service: {...service, port},
          insecureSkipTLSVerify: true,
        },
      },
    ])
    await expect
      .poll(async () =>
        (await inProcess('inner', {})).items.map(({name, cause, route}) => [name, cause, route]),
      )
      .toEqual([
        ['shut', 'refused', 'tunnel'],
        ['open', null, 'tunnel'],
      ])
  })
})

describe('with nothing to probe', () => {
  it.each([
    [['-n', 'empty'], 3, /Found no cluster to probe in namespace empty/],
    [['-n', 'healthy', 'blue', 'typo', ...PATIENT], 3, /Found no cluster named typo/],
    [['--source', 'kubesphere'], 3, /does not serve clusters.cluster.kubesphere.io/],
    [['--source', 'nonsense'], 2, /nonsense/],
    [['--timeout', '0'], 2, /too short/],
    [['--watch', '--wait'], 2, /--watch never ends/],
    [['--failure-threshold', '3'], 2, /without --watch/],
    [['--source', 'capi', '--write-status'], 2, /only to KubeSphere/],
  ])('%j exits %i', async (args, exit, message) => {
    const {code, stderr} = await probe(...args)
    expect(stderr).toMatch(message)
    expect(code).toBe(exit)
  })

  it('fails where the management cluster is down', async () => {
    const {code, stderr} = await capk(['probe'], {
      kubeconfig: world.management.product.kubeconfigWith({server: closedUrl}),
    })
    expect(stderr).toMatch(/^error: Cannot reach the management cluster/)
    expect(code).toBe(1)
  })

  it('names the missing right, and is silent about a source that is not installed', async () => {
    const rules = [
      {verbs: ['list'], apiGroups: ['cluster.x-k8s.io', 'infrastructure.cluster.x-k8s.io'], resources: ['*']},
    ]
    const kubeconfig = await world.management.account('viewer', rules, 'healthy')
    const {json, code, stderr} = await capk(['probe', '-n', 'healthy', '-o', 'json'], {kubeconfig})
    expect({code, stderr}).toEqual({code: 3, stderr: ''})
    expect(json.items).toMatchObject([{cause: 'forbidden', message: expect.stringContaining('secrets')}])
  })
})

describe('over time', () => {
  it('--wait stays until a cluster exists and is ready, and exits 3 when it expires', async () => {
    const proxy = kept(await startFaultProxy(world.workload))
    proxy.goDown()
    const args = ['probe', '-n', 'waited', 'late', '--wait', '--interval', '50ms', '-o', 'json', ...PATIENT]
    const run = startCapk(args, {kubeconfig: world.management.product})
    await create('waited', {late: at(proxy.url)})
    await expect.poll(() => proxy.connections).toBeGreaterThan(1)
    const expired = await capk([...args, '--wait-timeout', '1s'], {kubeconfig: world.management.product})
    expect(expired.stderr).toContain('Not every cluster was ready within 1s.')
    expect(expired.code).toBe(3)
    proxy.restore()
    const {code, json} = await run.ended
    expect({code, ...verdicts(json.items)}).toEqual({code: 0, late: 'ready'})
  })

  it('--watch follows clusters and their Secrets between rounds, and probes no other then', async () => {
    const proxy = kept(await startFaultProxy(world.workload))
    await create('watched', {steady: at(proxy.url)})
    const run = startCapk(['probe', '-n', 'watched', '-w', '--interval', '1h', ...PATIENT], {
      kubeconfig: world.management.product,
    })
    await run.waitFor('watching')
    await create('watched', {fresh: at(closedUrl)})
    await run.waitFor(/watched\/fresh {2}(new|unknown.*) -> down \(refused\)/)
    await create('watched', {fresh: good})
    await run.waitFor('watched/fresh  down (refused) -> ready')
    await world.management.delete(capiCluster('watched', 'fresh')[0])
    await run.waitFor('watched/fresh  ready -> removed')
    expect((await run.stop()).code).toBe(0)
    expect(proxy.connections).toBe(1)
  })

  it('--watch goes on probing while the management cluster is down', async () => {
    const [management, workload] = [
      kept(await startFaultProxy(world.management)),
      kept(await startFaultProxy(world.workload)),
    ]
    await create('orphaned', {blue: at(workload.url)})
    const kubeconfig = world.management.product.kubeconfigWith({server: management.url})
    const run = startCapk(
      ['probe', '-n', 'orphaned', '-w', '--interval', '100ms', '-o', 'json', ...PATIENT],
      {kubeconfig},
    )
    await run.waitFor('watching')
    management.goDown()
    await run.waitFor('Cannot reach the management cluster')
    workload.goDown()
    await run.waitFor('"refused"')
    expect(jsonLines((await run.stop()).stdout).map(({event, status}) => `${event} ${status}`)).toEqual([
      'added ready',
      'changed down',
    ])
  })
})
