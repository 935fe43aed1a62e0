// Leases run on real time, so these tests wait side by side, each with a Lease of its own.
import {writeFileSync} from 'node:fs'
import {createServer} from 'node:https'
import {join} from 'node:path'
import yaml from 'js-yaml'
import {afterAll, beforeAll, describe, it} from 'vitest'
import {LeaderElection} from '../../../src/engine/leader-election.js'
import {ShardElection} from '../../../src/engine/shard-election.js'
import {systemClock} from '../../../src/kube/clock.js'
import {SHARDS_ANNOTATION} from '../../../src/model/annotations.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {Leases} from '../../../src/model/core.js'
import {VirtualMachines} from '../../../src/model/kubevirt.js'
import {parseShard} from '../../../src/model/shard.js'
import {until} from '../../../src/sandbox/until.js'
import {hostedFor} from '../../../src/services/reconcile/shard.js'
import {ClusterCache} from '../../../src/watch/cluster-cache.js'
import {
  capk,
  freePort,
  listen,
  startCapk,
  startClusters,
  startFaultProxy,
  type TestCluster,
} from '../../support/index.js'
import {clusterIn, jsonLines, page, scrape} from '../../support/replica.js'
import {ref, stageTenant, withoutEvents} from '../../support/staging.js'

let world: Awaited<ReturnType<typeof startClusters<'management'>>>
let management: TestCluster
const cleanUps: (() => unknown)[] = []
beforeAll(async () => {
  world = await startClusters({management: {crds: ['cluster-api', 'capk', 'kubevirt']}})
  management = world.management
})
afterAll(async () => {
  await Promise.all(cleanUps.map((cleanUp) => cleanUp()))
  await world?.stop()
})

function watch(args: string[], kubeconfig: any = management.product) {
  const run = startCapk(['reconcile', '--watch', ...args], {kubeconfig})
  cleanUps.push(() => run.stop('SIGKILL'))
  return run
}

/** Candidates for one provider's Lease, and a record of any two that led at once for the same clusters. */
function contest(name: string) {
  const lease = {namespace: 'default', name}
  const entrants: {shard?: string; isLeading(): boolean}[] = []
  const clashes: string[] = []
  const mayShare = (a?: string, b?: string) =>
    a && b && a !== b && parseShard(a).count === parseShard(b).count

  async function enter(shard?: string, {skewMs = 0, client = management.client} = {}) {
    const stopping = new AbortController()
    const options = {
      lease,
      signal: stopping.signal,
      clock: {...systemClock, now: () => new Date(Date.now() + skewMs)},
      onChange({is}) {
        const others = is === 'leading' ? entrants.filter((each) => each !== entrant && each.isLeading()) : []
        for (const other of others)
          if (!mayShare(shard, other.shard)) clashes.push(`${shard} beside ${other.shard}`)
      },
    }
    const election = shard
      ? new ShardElection(client, {...options, shard: parseShard(shard)})
      : new LeaderElection(client, options)
    const isLeading = () => election.leadership.is === 'leading'
    const entrant = {
      shard,
      isLeading,
      leads: () => until(`${shard} to lead`, isLeading),
      standsBy: (why: RegExp) =>
        until(`${shard} to say ${why}`, () => why.test((election.leadership as any).why ?? '')),
      term: () => (election.leadership as any).term as AbortSignal,
      stop() {
        stopping.abort()
        return election.release()
      },
    }
    cleanUps.push(entrant.stop)
    entrants.push(entrant)
    await election.start()
    return entrant
  }
  return {lease, clashes, enter, read: async () => (await management.client.get(Leases, lease))!}
}

describe.concurrent('replicas', () => {
  it('of another count wait, whatever their clocks say, until every old shard has stopped', async ({
    expect,
  }) => {
    const {enter, clashes, read} = contest('recount')
    const old = [await enter('0/2', {skewMs: -3_600_000}), await enter('1/2', {skewMs: 3_600_000})]
    const next = [await enter('0/3', {skewMs: 3_600_000}), await enter('1/3')]
    for (const shard of old) await shard.leads()
    for (const shard of next) await shard.standsBy(/for 2 shards\. This is shard .\/3/)
    expect(Math.abs(Date.parse((await read()).spec!.renewTime!) - Date.now())).toBeLessThan(60_000)

    await old[0].stop()
    await old[1].standsBy(/Shard 0\/2 has stopped renewing/)
    for (const shard of next) await shard.leads()
    await old[1].standsBy(/for 3 shards/)
    expect(clashes).toEqual([])
  })

  it('that are cut off stop before an unsharded controller starts', async ({expect}) => {
    const {enter, clashes, read} = contest('cut-off')
    const proxy = await startFaultProxy(management)
    const cache = new ClusterCache({...management.admin.endpoint, server: proxy.url}, {env: {}})
    cleanUps.push(
      () => cache.close(),
      () => proxy.close(),
    )
    const [first, second] = [await enter('0/2'), await enter('1/2', {client: cache.registry.management})]
    const unsharded = await enter()
    await second.leads()
    const term = second.term()
    proxy.goSilent()
    await first.stop()
    await unsharded.leads()
    expect([term.aborted, clashes, (await read()).metadata.annotations]).toEqual([true, [], undefined])
  })

  it("are not misled by the count that upstream's controller leaves on the Lease", async ({expect}) => {
    const {enter, lease, read} = contest('upstream')
    const [first, second] = [await enter('0/2'), await enter('1/2')]
    await second.leads()
    await first.stop()
    // As client-go does: the spec changes, and the annotations stay.
    const hold = (holderIdentity: string) =>
      management.client.patch(Leases, lease, {spec: {holderIdentity, leaseDurationSeconds: 600}})
    await hold('capk-pod')
    const successor = await enter('0/2')
    for (const shard of [second, successor]) await shard.standsBy(/is held by capk-pod\. /)
    expect(await read()).toMatchObject({
      metadata: {annotations: {[SHARDS_ANNOTATION]: expect.stringContaining('"count":2')}},
      spec: {holderIdentity: 'capk-pod'},
    })
    await hold('')
    for (const shard of [second, successor]) await shard.leads()
  })

  it("pass the provider's Lease to shard 0's standby without waiting for it to run out", async ({expect}) => {
    const {enter, clashes, read} = contest('rollout')
    const [first, standby] = [await enter('0/2'), await enter('0/2')]
    await first.leads()
    await standby.standsBy(/shard-0-of-2 is held by/)
    const before = await read()
    await first.stop()
    await management.client.patch(Leases, before.metadata, {spec: {leaseDurationSeconds: 600}})
    await standby.leads()
    await until(
      'the handover',
      async () => (await read()).spec?.holderIdentity !== before.spec?.holderIdentity,
    )
    expect([clashes, (await read()).spec?.leaseTransitions]).toEqual([[], 1])
  })

  it('do not take a Lease at once because it was deleted', async ({expect}) => {
    const {enter, clashes, lease} = contest('deleted')
    const [first, second] = [await enter('0/2'), await enter('1/2')]
    const unsharded = await enter()
    await second.leads()
    await first.stop()
    await management.client.delete(Leases, lease)
    const deletedAt = performance.now()
    await unsharded.leads()
    expect(clashes).toEqual([])
    expect(performance.now() - deletedAt).toBeGreaterThan(10_000)
  })

  it('write nothing after a pause in which their standby took over', async ({expect}) => {
    const team = await stageTenant(management, 'paused')
    const [one, two] = await Promise.all(['one', 'two'].map((user) => management.adminAccount(user)))
    const args = ['-A', '--shard', '0/1', '--lease-namespace', 'paused']
    const first = watch(args, one)
    await first.waitFor(/settled .*kubevirtcluster/)
    const second = watch(args, two)
    await second.waitFor(/Standing by.*is held by/)
    first.signal('SIGSTOP')
    await team.addMachine('w')
    await second.waitFor(/create .*kubevirtmachine\/w +VirtualMachine/)

    const mark = management.mark()
    first.signal('SIGCONT')
    await first.waitFor(/Leading[\s\S]*Standing by.*is held by/)
    await first.stop('SIGTERM')
    // A renewal that was under way may still be sent, and is refused.
    expect(
      (await one.writes(mark)).filter(({resource, code}) => resource !== 'leases' || code !== 409),
    ).toEqual([])
    expect(
      withoutEvents(await two.writes()).filter(({resource}) => resource === 'virtualmachines'),
    ).toHaveLength(1)
  })

  it("keep only the names of other shards' VMs, and read one live if they must", async ({expect}) => {
    const vm = (index: number) => ({
      ...ref('kubevirt.io/v1', 'VirtualMachine', 'shared', `vm-${index}`),
      metadata: {
        namespace: 'shared',
        name: `vm-${index}`,
        labels: {
          'cluster.x-k8s.io/cluster-name': clusterIn('team', index, 2),
          'capk.cluster.x-k8s.io/kubevirt-machine-namespace': 'team',
        },
      },
      spec: {runStrategy: 'Halted', template: {}},
    })
    const [, other] = await management.apply([vm(0), vm(1)])
    const cache = new ClusterCache(management.admin.endpoint, {
      env: {},
      keepsWhole: hostedFor({index: 0, count: 2}),
    })
    cleanUps.push(() => cache.close())
    const held: any = await cache.list(MANAGEMENT, VirtualMachines, {namespace: 'shared'})
    expect(held.value.map(({spec}) => spec?.runStrategy)).toEqual(['Halted', undefined])
    expect(await cache.get(MANAGEMENT, VirtualMachines, other.metadata)).toMatchObject({
      value: {spec: other.spec},
    })
  })

  it("are unhealthy while the management cluster's watches are stale, but not for a tenant's", async ({
    expect,
  }) => {
    const infra = management.product.kubeconfigTextWith({server: `https://127.0.0.1:${await freePort()}`})
    await stageTenant(management, 'probed', {infra})
    const proxy = await startFaultProxy(management)
    cleanUps.push(() => proxy.close())
    const port = await freePort()
    const addresses = ['--health-addr', '--metrics-addr'].flatMap((flag) => [flag, `127.0.0.1:${port}`])
    const run = watch(
      ['-n', 'probed', '--force', '--sync-period', '2s', '--log-format', 'json', '-v', ...addresses],
      management.product.kubeconfigWith({server: proxy.url}),
    )
    const probes = () =>
      Promise.all(['/healthz', '/readyz'].map(async (path) => (await page(port, path)).status))
    await run.waitFor('InfraUnreachable')
    expect([await probes(), (await page(port, '/other')).status]).toEqual([[200, 200], 404])

    await proxy.goDown()
    await expect.poll(probes).toEqual([503, 503])
    expect((await page(port, '/healthz')).text).toMatch(
      /^The watch of \S+ has been stale for .*Cannot reach the management/,
    )
    const failures = `rest_client_requests_total{code="<error>",method="GET",host="${new URL(proxy.url).host}"}`
    expect((await scrape(port))[failures]).toBeGreaterThan(0)
    await proxy.restore()
    await expect.poll(probes).toEqual([200, 200])
    const {code, stderr} = await run.stop('SIGTERM')
    expect([code, new Set(jsonLines(stderr).map(({level}) => level))]).toEqual([
      0,
      new Set(['info', 'debug']),
    ])
  })

  it('are alive but not ready without the right to list their objects', async ({expect}) => {
    const account = await management.account('newcomer')
    const port = await freePort()
    const run = watch(['--force', '--sync-period', '1s', '--health-addr', `127.0.0.1:${port}`], account)
    await run.waitFor(/^watching$/m)
    expect(await page(port, '/readyz')).toEqual({
      status: 503,
      text: expect.stringContaining('list kubevirtmachines'),
    })
    expect(await page(port, '/healthz')).toEqual({status: 200, text: 'ok'})
    await account.grant([{verbs: ['get', 'list', 'watch'], apiGroups: ['*'], resources: ['*']}])
    await expect.poll(() => page(port, '/readyz')).toEqual({status: 200, text: 'ok'})
    await run.stop()
  })

  it('say what is wrong with their flags, in JSON, before any request', async ({expect}) => {
    const account = await management.adminAccount('mistaken')
    const taken = `127.0.0.1:${management.port}`
    for (const [args, code, message] of [
      [
        ['--watch', '--health-addr', '127.0.0.1:0', '--metrics-addr', taken],
        1,
        `${taken}: something else listens there`,
      ],
      [['--watch', '--health-addr', '9440'], 2, '"9440" is not an address'],
      [['--watch', '--shard', '3/3'], 2, 'There is no shard 3/3'],
      [['--watch', '--shard', '0/3', '--force'], 2, '--force'],
      [['--shard', '0/3'], 2, '--watch'],
      [['-o', 'yaml'], 2, 'cannot print -o yaml'],
    ] as const) {
      const result = await capk(['reconcile', '--log-format=json', ...args], {kubeconfig: account})
      expect([result.code, result.stdout, jsonLines(result.stderr).at(-1)]).toMatchObject([
        code,
        '',
        {level: 'error', message: expect.stringContaining(message), next: expect.any(String)},
      ])
    }
    expect(await account.requests()).toEqual([])
  })

  it("log a login plugin's words, Node's warnings and a crash as JSON too", async ({expect}) => {
    const [kubeconfig, preload] = ['login.kubeconfig', 'crash.cjs'].map((name) => join(world.folder, name))
    const credential = {
      apiVersion: 'client.authentication.k8s.io/v1',
      kind: 'ExecCredential',
      status: {token: 't'},
    }
    const script = `echo 'Logging in' >&2; echo '${JSON.stringify(credential)}'`
    const exec = {
      apiVersion: credential.apiVersion,
      command: 'sh',
      args: ['-c', script],
      interactiveMode: 'Never',
    }
    const config: any = yaml.load(management.product.kubeconfigText)
    writeFileSync(kubeconfig, JSON.stringify({...config, users: [{...config.users[0], user: {exec}}]}))
    const login = await capk(['reconcile', '--log-format', 'json'], {kubeconfig})
    expect(jsonLines(login.stderr)).toContainEqual(
      expect.objectContaining({level: 'warn', message: 'Logging in'}),
    )

    writeFileSync(
      preload,
      "process.on('SIGUSR2', () => { process.emitWarning('odd'); setImmediate(() => null.x) })",
    )
    const run = startCapk(['reconcile', '--watch', '--force', '--log-format', 'json'], {
      kubeconfig: management.product,
      env: {NODE_OPTIONS: `--require ${preload}`},
    })
    await run.waitFor('"watching"')
    const {code, stderr} = await run.stop('SIGUSR2')
    expect([code, ...jsonLines(stderr).slice(-2)]).toMatchObject([
      1,
      {level: 'warn', message: 'odd'},
      {level: 'error', stack: expect.stringContaining('crash.cjs')},
    ])
  })

  it.for([
    [4, 0, /Nothing to reconcile/],
    [Infinity, 1, /^error: Cannot list kubevirtclusters.*429/],
  ] as const)('whose first list gets %d 429s exit with %d', async ([refusals, code, said], {expect}) => {
    let lists = 0
    const front = createServer(await world.authority.serving(), ({url = ''}, reply) => {
      if (url.includes('/customresourcedefinitions/kubevirtclusters'))
        reply.end('{"metadata": {}, "spec": {"versions": []}}')
      if (!url.includes('/kubevirtclusters?') || url.includes('watch=')) return
      if (++lists <= refusals) reply.writeHead(429, {'retry-after': '0'}).end()
      else reply.end('{"items": []}')
    })
    cleanUps.push(() => front.close().closeAllConnections())
    const kubeconfig = management.product.kubeconfigWith({server: `https://127.0.0.1:${await listen(front)}`})
    const result = await capk(['reconcile', '--only', 'kubevirt-cluster', '--sync-period', '100ms'], {
      kubeconfig,
    })
    expect([result.code, result.stderr, lists]).toEqual([code, expect.stringMatching(said), 5])
  })
})
