// `why --watch`. The longest-lived run is that of deploy/alerts, with its arguments and its account.
import {join} from 'node:path'
import {afterAll, beforeAll, expect, onTestFinished, test} from 'vitest'
import {microTime} from '../../../src/engine/lease.js'
import {RIVAL_LEASES} from '../../../src/engine/rival-watch.js'
import {Clusters, Machines} from '../../../src/model/cluster-api.js'
import {Leases} from '../../../src/model/core.js'
import {until} from '../../../src/sandbox/until.js'
import {setHalted} from '../../../src/sandbox/vm-controls.js'
import {
  capk,
  type Fleet,
  freePort,
  INFRA_NAMESPACE,
  INFRA_SECRET,
  infraSecret,
  kubectl,
  ROOT,
  type Running,
  startCapk,
  startFaultProxy,
  startFleet,
} from '../../support/index.js'
import {promtool, promtoolMissing} from '../../support/promtool.js'
import {jsonLines, page, scrape} from '../../support/replica.js'
import {CAPI, ref, stageTenant} from '../../support/staging.js'
import {whyInProcess} from '../../support/verdicts.js'

const NAME = 'kubectl-capk-alerts'
const ACCOUNT = `system:serviceaccount:capk-system:${NAME}`
const CENTRAL = ['unschedulable', 'quota', 'no-storage-class', 'import-fails', 'join-fails'] as const
const INFRA = `capk_source_stale{role="infra",cluster="${INFRA_SECRET.namespace}/${INFRA_SECRET.name}"}`

let fleet: Fleet
let proxy
let deployed: Running
let port: number
let worker: {namespace: string; name: string}

const asAdmin = (...args: string[]) => kubectl(args, {kubeconfig: fleet.management.admin})
const whyNow = () => whyInProcess({kubeconfig: fleet.management.admin.kubeconfig, allNamespaces: true}, [])
const metric = async (series: string) => (await scrape(port))[series]
const healthOf = async (cluster: string) =>
  Object.entries(await scrape(port)).flatMap(([series, value]) =>
    value ? (new RegExp(`cluster="${cluster}",health="(.*)"`).exec(series)?.[1] ?? []) : [],
  )
const told = (run: Running, name: string) =>
  jsonLines(run.stdout).flatMap(({subject, type, reason}) =>
    subject.name === name ? `${type} ${reason}` : [],
  )
const lastTold = (run: Running, name: string) => told(run, name).at(-1)

/** What a reader of the stream holds by now. */
function openIn(run: Running) {
  const latest = new Map(jsonLines(run.stdout).map((event) => [JSON.stringify(event.subject), event]))
  return [...latest.values()].filter(({type}) => type !== 'CLEARED')
}

const gist = (blockers) =>
  blockers
    .map(({subject, reason, severity, at, message, clusterName}) =>
      [clusterName, subject.kind, subject.name, reason, severity, at.kind, at.name, message].join(' '),
    )
    .sort()

function watch(...args: string[]) {
  const run = startCapk(['why', '--watch', '--timeout=60s', ...args], {kubeconfig: fleet.management.product})
  onTestFinished(() => void run.stop('SIGKILL'))
  return run
}

beforeAll(async () => {
  fleet = await startFleet({infra: 'both'})
  proxy = await startFaultProxy(fleet.infra)
  await fleet.management.apply(infraSecret({...fleet.infra.product.access, server: proxy.url}))
  const common = {serviceType: 'LoadBalancer', checkStrategy: 'none'} as const
  await fleet.addCluster({...common, name: 'blue', namespace: 'well', workers: 1, persistent: true})
  for (const name of CENTRAL) {
    const persistent = name === 'import-fails'
    const faults = {controlPlane: [name]}
    await fleet.addCluster({
      ...common,
      name,
      namespace: 'stuck',
      central: true,
      workers: 0,
      persistent,
      faults,
    })
  }
  const controller = startCapk(['reconcile', '-A', '--watch'], {kubeconfig: fleet.management.admin})
  const applied = await asAdmin('apply', '-k', join(ROOT, 'deploy/alerts'))
  expect(applied).toMatchObject({code: 0, stderr: ''})

  const {spec} = await fleet.management.read(ref('apps/v1', 'Deployment', 'capk-system', NAME))
  const {serviceAccountName, containers} = spec.template.spec
  const token = (await asAdmin('create', 'token', '-n', 'capk-system', serviceAccountName)).stdout.trim()
  port = await freePort()
  const args = containers[0].args.map((arg: string) => arg.replace('=:8080', `=127.0.0.1:${port}`))
  expect(args).toContain(`--metrics-addr=127.0.0.1:${port}`)
  const {url, server} = fleet.management
  const connection = ['--server', url, '--certificate-authority', join(server.setup.folder, 'ca.crt')]
  // In a pod the route is direct by itself.
  deployed = startCapk([...args, ...connection, '--token', token, '--route=direct', '--timeout=60s'])

  const machines = async () => (await fleet.management.client.list(Machines, {namespace: 'well'})).items
  const running = async () => (await machines()).filter(({status}) => status?.phase === 'Running')
  await until('two running machines', async () => (await running()).length === 2)
  await fleet.simulators.idle()
  await controller.stop()
  const {metadata} = (await machines()).find(({metadata}) => metadata.name.includes('-md-'))!
  worker = {namespace: INFRA_NAMESPACE, name: metadata.name}
})
afterAll(async () => {
  await deployed?.stop('SIGKILL')
  await proxy?.close()
  await fleet?.stop()
})

test('having seen a fleet come up, it holds the blockers that a single why gives', async () => {
  await deployed.waitFor(/^watching$/m)
  await fleet.simulators.idle()
  const {blockers} = await whyNow()
  expect(new Set(blockers.map(({clusterName}) => clusterName))).toEqual(new Set(CENTRAL))
  await expect.poll(() => gist(openIn(deployed))).toEqual(gist(blockers))

  const metrics = await scrape(port)
  const labels = '{namespace="stuck",cluster="quota",reason="QuotaExceeded",severity="blocked"}'
  expect(metrics).toMatchObject({
    'capk_cluster_health{namespace="well",cluster="blue",health="ready"}': 1,
    'capk_cluster_health{namespace="well",cluster="blue",health="blocked"}': 0,
    'capk_cluster_health{namespace="stuck",cluster="quota",health="blocked"}': 1,
    [`capk_blockers${labels}`]: 1,
    [`capk_blocker_oldest_age_seconds${labels}`]: expect.any(Number),
    'capk_source_stale{role="management",cluster=""}': 0,
    [INFRA]: 0,
  })
  for (const path of ['/healthz', '/readyz']) expect((await page(port, path)).status).toBe(200)
})

test.skipIf(promtoolMissing)('promtool accepts its metrics', async () => {
  expect(promtool(['check', 'metrics'], (await page(port, '/metrics')).text)).toEqual({status: 0, output: ''})
})

test('a fault is told to whoever follows its machine, and neither silence nor a failed read clears it', async () => {
  await fleet.management.client.patch(
    Clusters,
    {namespace: 'well', name: 'blue'},
    {metadata: {labels: {env: 'prod'}}},
  )
  const text = watch('-n', 'well', '-o', 'wide')
  const others = [['-A', '-l', 'env=prod'], [worker.name], ['cluster/blue', '-A']].map((words) =>
    watch(...words, '-o', 'json'),
  )
  const runs = [deployed, ...others]
  for (const run of [text, ...others]) await run.waitFor(/^watching$/m)
  expect([text, ...others].map(({stdout}) => stdout)).toEqual(['', '', '', ''])
  for (const {stderr} of [text, ...others]) expect(stderr).not.toContain('No cluster matches')

  await setHalted(fleet.infra.client, worker, true)
  for (const run of runs) await expect.poll(() => lastTold(run, worker.name)).toMatch(/ED VMStopped/)
  await text.waitFor(
    new RegExp(
      `^[\\d:]{8}  \\w+ ✗  well/blue  Machine/${worker.name}  VMStopped \\(blocked.*\\n  at .*\\n(.*\\n)*  next  kubectl `,
      'm',
    ),
  )
  expect(await healthOf('blue')).toEqual(['blocked'])
  await fleet.simulators.idle()
  const before = told(deployed, worker.name).length

  proxy.goDown()
  await setHalted(fleet.infra.client, worker, false)
  await expect.poll(() => metric(INFRA)).toBe(1)
  await deployed.waitFor(/^The infra cluster of Secret \S+ is stale/m)
  await fleet.simulators.idle()
  // New credentials make a new connection, which holds nothing and whose reads fail.
  const {access} = await fleet.infra.adminAccount('rotated')
  await fleet.management.apply(infraSecret({...access, server: proxy.url}))
  await deployed.waitFor(/BLOCKED.*InfraUnreachable/)
  expect([await metric(INFRA), await healthOf('blue')]).toEqual([1, ['blocked']])
  expect(told(deployed, worker.name).slice(before)).toEqual([])

  proxy.restore()
  for (const run of runs) await expect.poll(() => lastTold(run, worker.name)).toBe('CLEARED VMStopped')
  await expect.poll(async () => [await metric(INFRA), await healthOf('blue')]).toEqual([0, ['ready']])
  await deployed.waitFor(/^The infra cluster of Secret \S+ is no longer stale/m)

  const ends = await Promise.all([text.stop('SIGINT'), others[0].stop('SIGTERM'), others[1].stop('SIGHUP')])
  expect(ends.map(({code}) => code)).toEqual([0, 0, 0])
})

test('a cluster that rests on a stale source is not ready', async () => {
  proxy.goDown()
  onTestFinished(() => proxy.restore())
  await expect.poll(() => healthOf('blue')).toEqual(['unknown'])
})

test('a wait becomes blocked with no event, and a stray is followed too', async () => {
  await fleet.management.apply(ref('v1', 'Namespace', undefined, 'strays'))
  const run = watch('-n', 'strays', '--stuck-after=3s', '-o', 'json')
  await run.waitFor(/^watching$/m)
  expect(run.stderr).toContain('No cluster matches yet.')
  const stray = {
    ...ref('infrastructure.cluster.x-k8s.io/v1alpha1', 'KubevirtCluster', 'strays', 'loose'),
    spec: {},
  }
  await fleet.management.apply(stray)
  await run.waitFor('CHANGED')
  const [first, second] = jsonLines(run.stdout)
  expect(first).toMatchObject({type: 'BLOCKED', severity: 'waiting', clusterName: '', machine: null})
  expect(second).toMatchObject({type: 'CHANGED', severity: 'blocked', previous: {reason: first.reason}})
  expect(Date.parse(second.time) - Date.parse(second.since)).toBeGreaterThanOrEqual(3000)

  // A reader that has had enough ends it at its next line.
  run.child.stdout.destroy()
  await fleet.management.delete(stray)
  expect(await run.ended).toMatchObject({code: 0})
})

test('a controller that is down is told once, however its age grows', async () => {
  const renew = (agoMs: number) =>
    fleet.management.apply({
      ...ref('coordination.k8s.io/v1', 'Lease'),
      metadata: RIVAL_LEASES.provider,
      spec: {
        holderIdentity: 'capk-0',
        leaseDurationSeconds: 15,
        renewTime: microTime(new Date(Date.now() - agoMs)),
      },
    })
  const age = async () =>
    Object.entries(await scrape(port)).find(([series]) => /age.*"late".*ControllerDown/.test(series))?.[1] ??
    0
  await renew(600_000)
  onTestFinished(() => fleet.management.client.delete(Leases, RIVAL_LEASES.provider))
  await fleet.addCluster({name: 'late', namespace: 'late', central: true, workers: 0})
  await expect.poll(age).toBeGreaterThanOrEqual(600)
  await deployed.waitFor(/^The provider's controller is down/m)
  await fleet.simulators.idle()
  const lines = () => jsonLines(deployed.stdout).filter(({reason}) => reason === 'ControllerDown')
  await expect.poll(() => lines().length).toBeGreaterThan(0)
  await renew(7_200_000)
  await expect.poll(age).toBeGreaterThanOrEqual(7200)
  expect(lines().filter(({message}) => message.includes('2h ago'))).toEqual([])
  expect(deployed.stderr.match(/^The provider's controller is down/gm)).toHaveLength(1)
})

test('series and watches go with their cluster, once its last machine has', async () => {
  await fleet.simulators.stop('cluster-api', 'garbage-collector')
  const {management, infra} = fleet
  const tenant = await stageTenant(management, 'brief', {name: 'brief', infra: infra.product.kubeconfigText})
  const provider = await tenant.addMachine('m0')
  const series = async () => Object.keys(await scrape(port)).filter((name) => name.includes('brief'))
  await expect.poll(series).toContain('capk_source_stale{role="infra",cluster="brief/infra"}')
  const watches = async () =>
    (await infra.product.requests()).filter(({verb, namespace}) => verb === 'watch' && namespace === 'brief')
  await expect.poll(async () => (await watches()).length).toBeGreaterThan(0)

  await management.delete(tenant.cluster)
  await expect.poll(() => lastTold(deployed, 'brief')).toMatch(/ED ClusterNotFound/)
  expect(await healthOf('brief')).toEqual(['blocked'])
  for (const object of [ref(CAPI, 'Machine', 'brief', 'm0'), provider, tenant.provider])
    await management.delete(object)
  await expect.poll(series).toEqual([])
  expect(openIn(deployed).filter(({clusterName}) => clusterName === 'brief')).toEqual([])
  await expect.poll(async () => (await watches()).filter(({completedAt}) => !completedAt)).toEqual([])
})

test('what is deleted is cleared, although its cluster is stale and partly unread', async () => {
  const {management, infra} = fleet
  const own = await startFaultProxy(infra)
  onTestFinished(() => own.close())
  const kubeconfig = infra.product.kubeconfigText.replace(infra.url, own.url)
  const tenant = await stageTenant(management, 'cut', {name: 'cut', infra: kubeconfig})
  await tenant.addPool('unread', ['other://n0'])
  await tenant.addMachine('doomed')
  await expect.poll(() => lastTold(deployed, 'doomed')).toMatch(/^(BLOCKED|CHANGED)/)
  const stale = () => metric('capk_source_stale{role="infra",cluster="cut/infra"}')
  await expect.poll(stale).toBe(0)
  own.goDown()
  await expect.poll(stale).toBe(1)

  await management.delete(ref(CAPI, 'Machine', 'cut', 'doomed'))
  const machines = () =>
    openIn(deployed).filter(({subject: {kind, name}}) => kind === 'Machine' && name === 'doomed')
  await expect.poll(machines).toEqual([])
})

test('its role let it read all that it asked for, and allows nothing but reading', async () => {
  const requests = await fleet.management.audit.requests(undefined, ACCOUNT)
  expect(requests.filter(({code}) => code === 403).map(({verb, uri}) => `${verb} ${uri}`)).toEqual([])
  expect(new Set(requests.map(({verb}) => verb))).toEqual(new Set(['get', 'list', 'watch']))
  expect(requests.some(({subresource}) => subresource === 'log')).toBe(true)
  for (const name of [NAME, `${NAME}-central-infra`]) {
    const {rules} = await fleet.management.read(
      ref('rbac.authorization.k8s.io/v1', 'ClusterRole', undefined, name),
    )
    expect(new Set(rules.flatMap(({verbs}) => verbs))).toEqual(new Set(['get', 'list', 'watch']))
  }
  expect(await fleet.management.product.writes()).toEqual([])
})

test('what cannot be watched fails at once, and says why', async () => {
  const nobody = await fleet.management.account('nobody')
  const cases = [
    [['-w', '--from', 'dump.tgz'], 2, /--from.*--watch|--watch.*--from/],
    [['--metrics-addr', '127.0.0.1:0'], 2, /--watch/],
    [['-w', 'cluster/none', '-n', 'well'], 2, /does not exist/],
    [['-w', '--metrics-addr', `127.0.0.1:${port}`], 1, /something else listens there/],
    [['-w', '--kubeconfig', nobody.kubeconfig], 1, /clusters/],
  ] as const
  await Promise.all(
    cases.map(async ([words, code, said]) =>
      expect(await capk(['why', ...words], {kubeconfig: fleet.management.product})).toMatchObject({
        code,
        stdout: '',
        stderr: expect.stringMatching(said),
      }),
    ),
  )
})
