// The manifests in deploy/, applied for real. No kubelet runs their pods, so each replica is a process here.
import {exec} from 'node:child_process'
import {cpSync, readFileSync, symlinkSync} from 'node:fs'
import {basename, join} from 'node:path'
import {promisify} from 'node:util'
import {afterAll, beforeAll, expect, it} from 'vitest'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {Clusters, Machines} from '../../../src/model/cluster-api.js'
import {Leases} from '../../../src/model/core.js'
import {capk, type Fleet, freePort, kubectl, ROOT, Running, startFleet} from '../../support/index.js'
import {clusterIn, jsonLines, page, scrape} from '../../support/replica.js'
import {ref, withoutEvents} from '../../support/staging.js'

const NAMESPACE = 'capk-system'
const ACCOUNT = `system:serviceaccount:${NAMESPACE}:kubectl-capk`
const LEASE = 'controller-leader-election-capk'
const names = [0, 1, 2].map((index) => clusterIn('default', index, 3))

let fleet: Fleet
let entrypoint: string[]
let shards: Replica[]
let standby: Replica
const replicas: Replica[] = []

type Replica = Awaited<ReturnType<typeof startReplica>>
const asAdmin = (...args: string[]) => kubectl(args, {kubeconfig: fleet.management.admin})
const list = async (resource): Promise<any[]> => (await fleet.management.client.list(resource)).items
const allRunning = (count: number) =>
  expect
    .poll(async () => (await list(Machines)).map(({status}) => status?.phase), {timeout: 120_000})
    .toEqual(Array(count).fill('Running'))

/** Does what the Dockerfile says, but for installing, away from the checkout. Gives its entry point. */
async function stageImage(): Promise<string[]> {
  const context = join(fleet.folder, 'src')
  for (const [, path] of readFileSync(join(ROOT, '.dockerignore'), 'utf8').matchAll(/^!(.*)/gm))
    cpSync(join(ROOT, path), join(context, path), {recursive: true})
  symlinkSync(join(ROOT, 'node_modules'), join(context, 'node_modules'))
  const [, build, stage] = readFileSync(join(ROOT, 'Dockerfile'), 'utf8').split(/^FROM /m)
  await promisify(exec)([...build.matchAll(/^RUN (.*)/gm)].at(-1)![1], {cwd: context})

  const workdir = /^WORKDIR (.*)/m.exec(stage)![1]
  const folder = join(fleet.folder, workdir)
  for (const [, line] of stage.matchAll(/^COPY --from=build (.*)/gm)) {
    const sources = line.split(' ')
    const target = sources.pop()!
    for (const source of sources) {
      const to = join(folder, target.endsWith('/') ? basename(source) : target)
      cpSync(join(fleet.folder, source), to, {recursive: true})
    }
  }
  return JSON.parse(/^ENTRYPOINT (.*)/m.exec(stage)![1].replace(workdir, folder))
}

/** As its Deployment says, with a token of its own, but listening on loopback only. */
async function startReplica(deployment: string) {
  const {spec} = await fleet.management.read(ref('apps/v1', 'Deployment', NAMESPACE, deployment))
  const {serviceAccountName, containers} = spec.template.spec
  const [{args, ports, livenessProbe, readinessProbe}] = containers
  const token = (await asAdmin('create', 'token', '-n', NAMESPACE, serviceAccountName)).stdout.trim()
  const port = {health: await freePort(), metrics: await freePort()}
  const local = args.map((arg: string) =>
    ports.reduce(
      (text, {name, containerPort}) => text.replace(`=:${containerPort}`, `=127.0.0.1:${port[name]}`),
      arg.replace('$(POD_NAMESPACE)', NAMESPACE),
    ),
  )
  expect(local.filter((arg: string) => arg.includes('=:'))).toEqual([])
  const {url, server} = fleet.management
  const connection = ['--server', url, '--certificate-authority', join(server.setup.folder, 'ca.crt')]
  const [program, ...rest] = entrypoint
  const replica = {
    run: new Running(program, [...rest, ...local, ...connection, '--token', token]),
    credential: `JTI=${JSON.parse(Buffer.from(token.split('.')[1], 'base64url').toString()).jti}`,
    metrics: () => scrape(port.metrics),
    probes: () =>
      Promise.all(
        [livenessProbe, readinessProbe].map(
          async ({httpGet}) => (await page(port[httpGet.port], httpGet.path)).status,
        ),
      ),
  }
  replicas.push(replica as any)
  return replica
}

beforeAll(async () => {
  fleet = await startFleet({infra: 'central'})
  entrypoint = await stageImage()
  await asAdmin('label', 'namespace', NAMESPACE, 'pod-security.kubernetes.io/warn=restricted')
})
afterAll(async () => {
  await Promise.all(replicas.map(({run}) => run.stop('SIGKILL')))
  await fleet?.stop()
})

it('both kustomizations apply, as restricted pods with no right to spare', async () => {
  for (const folder of ['deploy', 'deploy/sharded'])
    expect(await asAdmin('apply', '-k', join(ROOT, folder))).toMatchObject({code: 0, stderr: ''})
  const may = async (words: string) =>
    (await asAdmin('auth', 'can-i', '--as', ACCOUNT, ...words.split(' '))).code === 0
  await expect.poll(() => may(`update leases/${LEASE}-shard-2-of-3 -n ${NAMESPACE}`)).toBe(true)
  for (const words of [
    'update leases/controller-leader-election-capi -n capi-system',
    'create leases -n capi-system',
    'create pods',
    'patch deployments',
    'delete machines.cluster.x-k8s.io',
    'delete kubevirtmachines',
  ])
    expect([words, await may(words)]).toEqual([words, false])
})

it('three shards bring up a cluster each, and reach into no other', async () => {
  shards = await Promise.all([0, 1, 2].map((index) => startReplica(`kubectl-capk-shard-${index}`)))
  for (const name of names)
    await fleet.addCluster({
      name,
      serviceType: 'LoadBalancer',
      checkStrategy: 'none',
      persistent: true,
      pooled: 1,
    })
  for (const {run} of shards) await run.waitFor('Leading')
  standby = await startReplica('kubectl-capk-shard-1')
  await allRunning(6)

  const clusters = await list(Clusters)
  for (const [index, shard] of shards.entries()) {
    const metrics = await shard.metrics()
    const hosts = new Set(Object.keys(metrics).flatMap((series) => /host="(.*?)"/.exec(series)?.[1] ?? []))
    const {host, port} = clusters.find(({metadata}) => metadata.name === names[index]).spec
      .controlPlaneEndpoint
    expect(hosts).toEqual(new Set([new URL(fleet.management.url).host, `${host}:${port}`]))
    expect(metrics).toMatchObject({
      [`leader_election_master_status{name="${LEASE}-shard-${index}-of-3"}`]: 1,
      'capk_may_write{controller="kubevirtmachine"}': 1,
      'controller_runtime_reconcile_errors_total{controller="kubevirtcluster"}': 0,
    })
    expect(metrics[`leader_election_master_status{name="${LEASE}"}`]).toBe(index === 0 ? 1 : undefined)
    for (const series of [
      'controller_runtime_reconcile_total{controller="kubevirtmachine",result="success"}',
      'controller_runtime_reconcile_time_seconds_sum{controller="kubevirtmachine"}',
      'workqueue_adds_total{name="kubevirtmachine",controller="kubevirtmachine"}',
      'workqueue_queue_duration_seconds_sum{name="kubevirtmachine",controller="kubevirtmachine"}',
      'capk_writes_total{controller="kubevirtmachine",cluster="infra",verb="create"}',
      'process_resident_memory_bytes',
    ])
      expect(metrics[series], series).toBeGreaterThan(0)
    expect(await shard.probes()).toEqual([200, 200])
  }
})

it('a standby, an unsharded controller and single runs all keep out', async () => {
  const unsharded = await startReplica('kubectl-capk')
  const runs = await Promise.all(
    [[], ['--only', 'machine-node']].map((args) =>
      capk(['reconcile', ...args], {kubeconfig: fleet.management.product}),
    ),
  )
  for (const {code, stderr} of runs)
    expect([code, stderr]).toEqual([4, expect.stringContaining('for 3 shards')])
  await unsharded.run.waitFor(/Standing by.*for 3 shards/)
  await standby.run.waitFor(/Standing by.*shard-1-of-3 is held by/)
  for (const replica of [standby, unsharded]) {
    await expect.poll(replica.probes).toEqual([200, 200])
    expect((await replica.metrics())['capk_may_write{controller="machine"}']).toBe(0)
  }
  expect((await unsharded.run.stop('SIGTERM')).code).toBe(0)
  const writers = (await fleet.management.audit.writes()).map(({credential}) => credential)
  expect(new Set(writers)).toEqual(new Set(shards.map(({credential}) => credential)))
})

it('the standby takes over from a shard that is killed, and each machine has one writer at a time', async () => {
  const scale = (name: string) =>
    asAdmin('patch', 'machinedeployment', `${name}-md`, '--type=merge', '-p', '{"spec":{"replicas":2}}')
  await Promise.all(names.map(scale))
  await expect.poll(async () => (await list(KubevirtMachines)).length).toBe(9)
  await shards[1].run.stop('SIGKILL')
  await standby.run.waitFor('Leading')
  await allRunning(9)
  const machines = (await list(KubevirtMachines)).map(({metadata}) => metadata.name)
  // The one right that the manual leaves to whoever has pools.
  await asAdmin('create', 'role', 'pools', '--verb=get', '--resource=sandboxmachinepools')
  await asAdmin('create', 'rolebinding', 'pools', '--role=pools', `--user=${ACCOUNT}`)
  await expect
    .poll(async () => (await asAdmin('auth', 'can-i', '--as', ACCOUNT, 'get', 'sandboxmachinepools')).code)
    .toBe(0)
  for (const cluster of await list(Clusters)) await fleet.management.delete(cluster)
  await expect.poll(() => list(Clusters), {timeout: 120_000}).toEqual([])

  const writes = withoutEvents(await fleet.management.audit.writes(undefined, ACCOUNT))
  const by = ({credential}: Replica) => writes.filter((write) => write.credential === credential)
  const nameIn = ({name, body}) => name ?? body.metadata.name
  const turnsAt = (isMeant: (name: string) => boolean) =>
    writes
      .filter((write) => isMeant(nameIn(write)))
      .map(({credential}) => credential)
      .filter((credential, at, all) => credential !== all[at - 1])
  const expected = [[shards[0]], [shards[1], standby], [shards[2]]].map((turns) =>
    turns.map(({credential}) => credential),
  )
  for (const [index, cluster] of names.entries()) {
    expect(turnsAt((name) => name === cluster || name.startsWith(`${cluster}-`))).toEqual(expected[index])
    for (const machine of machines.filter((name) => name.startsWith(`${cluster}-`))) {
      // The newest may have had no write before the kill.
      expect([expected[index], expected[index].slice(-1)]).toContainEqual(
        turnsAt((name) => name.startsWith(machine)),
      )
    }
  }
  const lastRenewal = by(shards[1]).findLast(({resource}) => resource === 'leases')
  const [takeover] = by(standby)
  expect(takeover).toMatchObject({resource: 'leases', name: `${LEASE}-shard-1-of-3`})
  expect(takeover.receivedAt - lastRenewal.receivedAt).toBeGreaterThanOrEqual(15_000)
  expect(takeover.receivedAt).toBeGreaterThan(by(shards[1]).at(-1).receivedAt)
  const refused = (await fleet.management.audit.requests(undefined, ACCOUNT)).filter(({code}) => code === 403)
  expect(refused.map(({verb, uri}) => `${verb} ${uri}`)).toEqual([])
})

it('describe blames a shard that is down, for its own clusters only', async () => {
  expect((await shards[2].run.stop('SIGTERM')).code).toBe(0)
  for (const index of [0, 2])
    await fleet.addCluster({
      name: clusterIn('default', index, 3, 'late'),
      workers: 0,
      checkStrategy: 'none',
      faults: {controlPlane: ['unschedulable']},
    })
  const why = () => capk(['describe', '-o', 'json'], {kubeconfig: fleet.management.admin})
  await expect
    .poll(async () => (await why()).json.blockers.map(({reason}) => reason).sort())
    .toEqual(['ControllerDown', 'Unschedulable'])
  expect((await why()).stderr).toMatch(/Shard 2\/3 of the provider's controller is down.*nobody holds it/)
})

it("shards release their own Leases but not the provider's, and have logged only JSON", async () => {
  for (const {run} of [shards[0], standby]) expect((await run.stop('SIGTERM')).code).toBe(0)
  const held = (await list(Leases)).filter(
    ({metadata, spec}) => metadata.namespace === NAMESPACE && spec.holderIdentity,
  )
  expect(held.map(({metadata}) => metadata.name)).toEqual([LEASE])
  for (const {run} of replicas) {
    expect(jsonLines(run.stderr)).toContainEqual({
      time: expect.any(String),
      level: 'info',
      message: 'watching',
    })
    expect(jsonLines(run.stdout).filter(({outcome}) => !outcome)).toEqual([])
  }
  const said = jsonLines(standby.run.stderr).map(({message}) => message)
  expect(said.filter((message, at) => message === said[at - 1])).toEqual([])
  expect(jsonLines(standby.run.stdout)).toContainEqual(
    expect.objectContaining({kind: 'KubevirtMachine', reason: 'Deleted'}),
  )
})
