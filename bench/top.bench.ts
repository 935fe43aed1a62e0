// `top` beside k9s, each in tmux, on one API server that holds a large fleet.
import {execFileSync, spawnSync} from 'node:child_process'
import {mkdirSync, readFileSync, writeFileSync} from 'node:fs'
import {dirname, join} from 'node:path'
import {setTimeout as sleep} from 'node:timers/promises'
import {KubevirtMachines} from '../src/model/capk.js'
import {Machines} from '../src/model/cluster-api.js'
import {VirtualMachineInstances, VirtualMachines} from '../src/model/kubevirt.js'
import type {ObjectKey} from '../src/model/object.js'
import {
  churn,
  keepNodesOfFirstCluster,
  lastMachineKey,
  machineKey,
  seedFleet,
  setPhase,
} from '../test/integration/top/large-fleet.js'
import {startClusters, startInTerminal, tmuxMissing} from '../test/support/index.js'
import {growth, median, memoryOf, percentile, report, timed} from './measure.js'
import {controlOf} from './tmux-control.js'

const CLUSTERS = Number(process.env.BENCH_CLUSTERS ?? 200)
const MACHINES_EACH = 50
const SIZE = {columns: 160, rows: 40}
const ROUNDS = 3
const IDLE_MS = 10_000
const SECOND_PROBES_MS = 75_000
const UPDATES_A_SECOND = 100
const A_ROW = /c\d{3}-md-0-/
const TICKS_A_SECOND = Number(execFileSync('getconf', ['CLK_TCK'], {encoding: 'utf8'}))

type Terminal = Awaited<ReturnType<typeof startInTerminal>>

const ms = (time: number) => `${Math.round(time)} ms`
const spread = (times: number[]) =>
  `median ${ms(median(times))}, 90% within ${ms(percentile(times, 0.9))}, worst ${ms(percentile(times, 1))} of ${times.length}`

async function cpuShare(pid: number, forMs: number): Promise<number> {
  const used = () => {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ')
    return (Number(fields[11]) + Number(fields[12])) / TICKS_A_SECOND
  }
  const before = used()
  await sleep(forMs)
  return (used() - before) / (forMs / 1000)
}

/** Once it has caught up, or has had a minute to. A shorter lull may only be a wait for a long list. */
async function idleCpu(pid: number): Promise<string> {
  for (let tries = 12; tries > 0 && (await cpuShare(pid, 5000)) > 0.1; ) tries--
  return `${(100 * (await cpuShare(pid, IDLE_MS))).toFixed(1)}% of a core`
}

/** k9s gets a home of its own, and is told not to look for a newer release. */
function k9sIn(folder: string): {program: string; env: Record<string, string>} | undefined {
  const env = {PATH: [process.env.KUBEBUILDER_ASSETS, process.env.PATH].filter(Boolean).join(':')}
  const program = spawnSync('/bin/sh', ['-c', 'command -v k9s'], {env, encoding: 'utf8'}).stdout.trim()
  const config = join(folder, 'k9s', 'config.yaml')
  mkdirSync(dirname(config))
  writeFileSync(config, 'k9s:\n  skipLatestRevCheck: true\n')
  const home = dirname(config)
  return program ? {program, env: {HOME: home, K9S_CONFIG_DIR: home, K9S_LOGS_DIR: home}} : undefined
}

export default async function (): Promise<void> {
  if (tmuxMissing) return report('top', 'skipped: tmux is not installed')
  const world = await startClusters({management: {crds: ['cluster-api', 'capk', 'kubevirt']}})
  const {client, product} = world.management
  let mark = world.management.mark()
  const requests = async () => `${(await product.requests(mark)).length} requests`
  const open: Terminal[] = []
  /** Gives the time to each of the screens that it should come to. */
  const start = async (command: string[], steps: Record<string, (screen: string) => boolean>, env = {}) => {
    // The shell holds the program back, so that starting tmux is not timed.
    mark = world.management.mark()
    const held = ['/bin/sh', '-c', 'read _; exec "$@"', 'sh', ...command]
    const terminal = await startInTerminal(held, {...SIZE, kubeconfig: product, env})
    const control = await controlOf(terminal)
    open.push(terminal)
    const startedAt = performance.now()
    await control.type('\r')
    const times: Record<string, number> = {}
    for (const [step, isShown] of Object.entries(steps))
      times[step] = await control.shown(isShown).then(() => performance.now() - startedAt)
    control.close()
    return {terminal, times}
  }
  const close = () => Promise.all(open.splice(0).map((terminal) => terminal.close()))
  let changes = 0
  /** From sending the write, so the server's own time is included. */
  const changeTimes = async (terminal: Terminal, count: number) => {
    const control = await controlOf(terminal)
    const times: number[] = []
    while (times.length < count) {
      const phase = `Step${++changes}x`
      const sentAt = performance.now()
      await setPhase(client, machineKey(0, 1), phase)
      await control.shown((screen) => screen.includes(phase))
      times.push(performance.now() - sentAt)
      await sleep(100 + Math.random() * 100)
    }
    control.close()
    return times
  }
  /** Both programs meet a server whose caches hold all that was seeded. */
  const untilCached = async (key: ObjectKey) => {
    for (const resource of [Machines, KubevirtMachines, VirtualMachines, VirtualMachineInstances]) {
      const query = {resourceVersion: 0, fieldSelector: `metadata.name=${key.name}`}
      const cached = () => client.call(resource, {verb: 'list', key: {}, query}).catch(() => '')
      while (!(await cached()).includes(key.name)) await sleep(200)
    }
  }
  /** The quickest way that there is: both at once, whole, from the server's cache, and never parsed. */
  const bareLists = () =>
    Promise.all(
      [Machines, KubevirtMachines].map((resource) =>
        product.client.call(resource, {verb: 'list', key: {}, query: {resourceVersion: 0}}),
      ),
    )
  /** The last run is left open. The one stuck machine is the last of every list. */
  const loading = async (clusters: number) => {
    const stuck = lastMachineKey(clusters, MACHINES_EACH).name
    const bytes = await seedFleet(world, clusters, MACHINES_EACH, stuck)
    await untilCached(machineKey(clusters - 1, MACHINES_EACH - 1))
    const counted = `${(clusters * MACHINES_EACH).toLocaleString('en')} machines`
    report(`${counted} of ${bytes} bytes`, 'each with a KubevirtMachine, a VM, a VMI and a Node')
    const steps = {
      'first rows': (screen: string) => A_ROW.test(screen),
      'the stuck machine': (screen: string) => screen.includes(stuck),
      'its cause': (screen: string) => screen.includes('Unschedulable'),
      'every row with its VM and VMI': (screen: string) =>
        screen.includes(counted) && !/loading|reading/.test(screen) && screen.includes('host-'),
    }
    const runs: Record<string, number>[] = []
    while (runs.length < ROUNDS) {
      await close()
      const bare = await timed(bareLists)
      const {terminal, times} = await start(['kubectl', 'capk', 'top', 'machines', '-A'], steps)
      await sleep(2000)
      runs.push({...times, bare, megabytes: memoryOf(terminal.pid).peak})
    }
    const usual = (figure: string) => median(runs.map((run) => run[figure]!))
    report(`  the bare lists of Machines and KubevirtMachines, median of ${ROUNDS}`, ms(usual('bare')))
    for (const step of Object.keys(steps))
      report(`  top: ${step}`, `${ms(usual(step))}, ${(usual(step) / usual('bare')).toFixed(2)}×`)
    return {ms: usual('every row with its VM and VMI'), megabytes: usual('megabytes'), usual}
  }

  try {
    const small = await loading(CLUSTERS / 10)
    await close()
    // This seeds the first tenth again, whose stuck machine is then well.
    const large = await loading(CLUSTERS)
    report('top: ten times the machines, until every row is whole', growth(small, large))
    const terminal = open[0]!
    await sleep(2000)
    report('top: change on screen', spread(await changeTimes(terminal, 15)))
    report('top: idle CPU', await idleCpu(terminal.pid))
    const ours = memoryOf(terminal.pid)
    report('top: memory', `${Math.round(ours.now)} MB, at its peak ${Math.round(ours.peak)} MB`)
    report('top: asked of the management cluster so far', await requests())

    const load = churn(client, CLUSTERS, MACHINES_EACH, UPDATES_A_SECOND)
    const keyTimes: number[] = []
    const control = await controlOf(terminal)
    await sleep(1000)
    for (const filter of ['c001-md', 'host-42 run', '7d9f8-04', 'running !c1', 'c150 host-7']) {
      await terminal.press('/')
      for (let length = 1; length <= filter.length; length++) {
        await sleep(100)
        // The echo is the last line of the frame that holds the filtered rows.
        const echo = `/${filter.slice(0, length)}▏`
        keyTimes.push(
          await timed(() =>
            control
              .type(filter.charAt(length - 1))
              .then(() => control.shown((screen) => screen.includes(echo))),
          ),
        )
      }
      await terminal.press('Escape')
      await sleep(150)
    }
    report(
      `top: a key of a filter, under ${Math.round(await load.stop())} updates a second`,
      spread(keyTimes),
    )
    control.close()

    const message = '容量が足りません。 0/97 nodes are available\n'.repeat(580)
    const failing = {type: 'VMProvisioned', status: 'False', reason: 'Unschedulable', message}
    for (let machine = 0; machine < SIZE.rows; machine++) {
      const conditions = [
        {type: 'Ready', status: 'False'},
        {...failing, type: 'PodScheduled'},
      ]
      await client.patch(VirtualMachineInstances, machineKey(1, machine), {
        status: {conditions, phase: 'Scheduling'},
      })
      await client.patch(
        VirtualMachines,
        machineKey(1, machine),
        {status: {conditions}},
        {subresource: 'status'},
      )
    }
    await terminal.resize(80, 24)
    await terminal.waitFor(`${SIZE.rows + 1} blocked`)
    report(
      `top: idle CPU with a ${Math.round(Buffer.byteLength(message) / 1000)} KB message in every row, at 80×24`,
      await idleCpu(terminal.pid),
    )
    await close()
    // A probe reads its cluster's Nodes, and here every cluster would have those of the whole fleet.
    await keepNodesOfFirstCluster(world)
    const {terminal: probing} = await start(['kubectl', 'capk', 'top', 'clusters', '-A'], {
      probed: (screen) => /c\d{3} +ready/.test(screen),
      read: (screen) => screen.includes(`${CLUSTERS} clusters`) && !/loading|reading/.test(screen),
    })
    // The first round meets a server that is busy with the lists, and probes that fail then are repeated.
    await sleep(SECOND_PROBES_MS)
    report('top: idle CPU while it probes the clusters', await idleCpu(probing.pid))
    await close()

    const k9s = k9sIn(world.folder)
    if (!k9s) return report('k9s', 'skipped: it is not on PATH')
    const flags = [
      '--kubeconfig',
      product.kubeconfig,
      '--readonly',
      '--splashless',
      '--headless',
      '-A',
      '-c',
      'machines',
    ]
    const {terminal: rival, times} = await start(
      [k9s.program, ...flags],
      {rows: (screen) => A_ROW.test(screen)},
      k9s.env,
    )
    const rivalMs = times.rows!
    report(
      'k9s: first rows',
      `${ms(rivalMs)}; top shows the stuck machine in ${(large.usual('the stuck machine') / rivalMs).toFixed(2)} of that`,
    )
    report('k9s: change on screen', `${ms(median(await changeTimes(rival, 1)))}, once`)
    report('k9s: idle CPU', await idleCpu(rival.pid))
    report('k9s: asked of it', await requests())
    const theirs = memoryOf(rival.pid)
    report(
      'k9s: memory, for Machines alone',
      `${Math.round(theirs.now)} MB, at its peak ${Math.round(theirs.peak)} MB; top's peak is ${(ours.peak / theirs.peak).toFixed(2)} of that`,
    )
  } finally {
    await close()
    await world.stop()
  }
}
