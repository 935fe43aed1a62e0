// `top` beside k9s, each in tmux, on one API server that holds a large fleet.
import {execFileSync, spawnSync} from 'node:child_process'
import {mkdirSync, readFileSync, writeFileSync} from 'node:fs'
import {dirname, join} from 'node:path'
import {setTimeout as sleep} from 'node:timers/promises'
import {KubevirtMachines} from '../src/model/capk.js'
import {Machines} from '../src/model/cluster-api.js'
import {VirtualMachineInstances, VirtualMachines} from '../src/model/kubevirt.js'
import {
  churn,
  keepNodesOfFirstCluster,
  machineKey,
  seedFleet,
  setPhase,
} from '../test/integration/top/large-fleet.js'
import {startClusters, startInTerminal, tmuxMissing} from '../test/support/index.js'
import {median, memoryOf, percentile, report, timed} from './measure.js'
import {controlOf} from './tmux-control.js'

const CLUSTERS = Number(process.env.BENCH_CLUSTERS ?? 200)
const MACHINES_EACH = 50
const TOTAL = CLUSTERS * MACHINES_EACH
const SIZE = {columns: 160, rows: 40}
const PATIENCE_MS = 90_000
const IDLE_MS = 10_000
const UPDATES_A_SECOND = 100
const A_ROW = /c\d{3}-md-0-/
const TICKS_A_SECOND = Number(execFileSync('getconf', ['CLK_TCK'], {encoding: 'utf8'}))

type Terminal = Awaited<ReturnType<typeof startInTerminal>> & {startedAt: number}

const ms = (time: number) => `${Math.round(time)} ms`
const spread = (times: number[]) =>
  `median ${ms(median(times))}, 90% within ${ms(percentile(times, 0.9))}, worst ${ms(percentile(times, 1))} of ${times.length}`

/** Looks at the screen over and over. Each look is a tmux command, so a time is too long by up to two of those. */
async function shownAt(
  terminal: Terminal,
  isShown: (screen: string) => boolean,
  pauseMs = 5,
): Promise<number> {
  const deadline = performance.now() + PATIENCE_MS
  while (!isShown(await terminal.screen())) {
    if (performance.now() > deadline) throw new Error(`Never shown: ${isShown}\n${await terminal.screen()}`)
    await sleep(pauseMs)
  }
  return performance.now()
}

async function cpuShare(pid: number, forMs: number): Promise<string> {
  const used = () => {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1]!.split(' ')
    return (Number(fields[11]) + Number(fields[12])) / TICKS_A_SECOND
  }
  const before = used()
  await sleep(forMs)
  return `${(((used() - before) / (forMs / 1000)) * 100).toFixed(1)}% of a core`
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
  const start = async (command: string[], env = {}) => {
    // The shell holds the program back, so that starting tmux is not timed.
    mark = world.management.mark()
    const held = ['/bin/sh', '-c', 'read _; exec "$@"', 'sh', ...command]
    const terminal = {
      ...(await startInTerminal(held, {...SIZE, kubeconfig: product, env})),
      startedAt: performance.now(),
    }
    open.push(terminal)
    await terminal.press('Enter')
    return terminal
  }
  const top = (view: string) => start(['kubectl', 'capk', 'top', view, '-A'])
  const close = () => Promise.all(open.splice(0).map((terminal) => terminal.close()))
  let changes = 0
  /** From sending the write, so the server's own time is included. */
  const changeTimes = async (terminal: Terminal, count: number, pauseMs?: number) => {
    const times: number[] = []
    while (times.length < count) {
      const phase = `Step${++changes}x`
      const sentAt = performance.now()
      await setPhase(client, machineKey(0, 1), phase)
      times.push((await shownAt(terminal, (screen) => screen.includes(phase), pauseMs)) - sentAt)
      await sleep(100 + Math.random() * 100)
    }
    return times
  }
  const firstRows = async (launch: () => Promise<Terminal>, row: RegExp, pauseMs: number) => {
    const terminal = await launch()
    return {
      terminal,
      time: (await shownAt(terminal, (screen) => row.test(screen), pauseMs)) - terminal.startedAt,
    }
  }

  try {
    const bytes = await seedFleet(world, CLUSTERS, MACHINES_EACH)
    report(
      `${CLUSTERS} clusters; each machine has a KubevirtMachine, a VM, a VMI and a Node`,
      `${TOTAL} Machines of ${bytes} bytes`,
    )
    // Both programs meet a server whose caches are warm.
    for (const resource of [Machines, KubevirtMachines, VirtualMachines, VirtualMachineInstances]) {
      const isCached = () =>
        client
          .call(resource, {verb: 'list', key: {}, query: {resourceVersion: 0, labelSelector: 'none'}})
          .catch(() => '')
      while (!(await isCached())) await sleep(200)
    }

    const starts: number[] = []
    while (starts.length < 2) {
      starts.push((await firstRows(() => top('machines'), A_ROW, 20)).time)
      await close()
      await sleep(500)
    }
    const {terminal, time} = await firstRows(() => top('machines'), A_ROW, 20)
    report('top: first rows', spread([...starts, time]))
    const since = (at: number) => ms(at - terminal.startedAt)
    const counted = `${TOTAL.toLocaleString('en')} machines`
    const isListed = (screen: string) => screen.includes(counted) && !screen.includes('loading')
    report('top: every Machine', since(await shownAt(terminal, isListed, 100)))
    report(
      'top: every Machine joined with its VM and VMI',
      since(
        await shownAt(terminal, (screen) => !screen.includes('reading') && screen.includes('host-'), 200),
      ),
    )
    await sleep(5000)
    report('top: change on screen', spread(await changeTimes(terminal, 15)))
    report('top: idle CPU', await cpuShare(terminal.pid, IDLE_MS))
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
          await timed(() => control.type(filter.charAt(length - 1)).then(() => control.shown(echo))),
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
    await shownAt(terminal, (screen) => screen.includes(`${SIZE.rows} blocked`))
    await sleep(2000)
    report(
      `top: idle CPU with a ${Math.round(Buffer.byteLength(message) / 1000)} KB message in every row, at 80×24`,
      await cpuShare(terminal.pid, IDLE_MS),
    )
    // A probe reads its cluster's Nodes, and here every cluster would have those of the whole fleet.
    await keepNodesOfFirstCluster(world)
    await sleep(3000)
    await terminal.press('1')
    await sleep(9000)
    report('top: idle CPU while it probes the clusters', await cpuShare(terminal.pid, IDLE_MS))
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
    const rival = await firstRows(() => start([k9s.program, ...flags], k9s.env), A_ROW, 100)
    report(
      'k9s: first rows',
      `${ms(rival.time)}; top takes ${(median([...starts, time]) / rival.time).toFixed(2)} of that`,
    )
    report('k9s: change on screen', `${ms(median(await changeTimes(rival.terminal, 1, 100)))}, once`)
    report('k9s: idle CPU', await cpuShare(rival.terminal.pid, IDLE_MS))
    report('k9s: asked of it', await requests())
    const theirs = memoryOf(rival.terminal.pid)
    report(
      'k9s: memory, for Machines alone',
      `${Math.round(theirs.now)} MB, at its peak ${Math.round(theirs.peak)} MB; top's peak is ${(ours.peak / theirs.peak).toFixed(2)} of that`,
    )
  } finally {
    await close()
    await world.stop()
  }
}
