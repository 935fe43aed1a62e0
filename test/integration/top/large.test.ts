import {readFileSync} from 'node:fs'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, test} from 'vitest'
import {Machines} from '../../../src/model/cluster-api.js'
import {VirtualMachineInstances, VirtualMachines} from '../../../src/model/kubevirt.js'
import {widthOf} from '../../../src/print/terminal-text.js'
import {until} from '../../../src/sandbox/until.js'
import {capk, startClusters, type TestClusters, tmuxMissing} from '../../support/index.js'
import {churn, machineKey, seedFleet, setPhase} from './large-fleet.js'
import {namesIn, selected, startTop} from './screen.js'

// More than two pages of a list. The benchmark has ten times as many.
const CLUSTERS = 20
const MACHINES_EACH = 55
const NAME = /c\d{3}-md\S+/
const nameOf = (cluster: number, machine: number) => machineKey(cluster, machine).name

let world: TestClusters<'management'>
let options

describe.skipIf(tmuxMissing)('top on a large fleet', () => {
  beforeAll(async () => {
    world = await startClusters({management: {crds: ['cluster-api', 'capk', 'kubevirt']}})
    options = {kubeconfig: world.management.product}
    await seedFleet(world, CLUSTERS, MACHINES_EACH)
  })
  afterAll(() => world?.stop())

  async function settledTop(...args: string[]) {
    const terminal = await startTop(['machines', ...args], options)
    await terminal.waitFor(/^[\d,]+ machines +worst first[\s\S]*Running +Running/m)
    return terminal
  }

  test('every key that moves, at a cost per kind and with no connection to a cluster that is off screen', async () => {
    const mark = world.management.mark()
    const terminal = await settledTop('-A')
    expect(await terminal.screen()).toContain('1,100 machines')
    const secrets = (await world.management.product.requests(mark)).filter(
      ({verb, resource}) => verb === 'get' && resource !== 'customresourcedefinitions' && resource,
    )
    expect(secrets.map(({name}) => name).filter((name) => name !== 'c000-kubeconfig')).toEqual([])

    const page = 19
    const moves: [string, number][] = [
      ['j', 1],
      ['Down', 2],
      ['k', 1],
      ['Up', 0],
      ['C-f', page],
      ['PageDown', 2 * page],
      ['C-b', page],
      ['PageUp', 0],
      ['Space', page],
      ['C-d', page + 10],
      ['C-u', page],
      ['g', 0],
    ]
    for (const [key, row] of moves) await terminal.after(key, selected(nameOf(0, row)))
    await terminal.after('G', selected(nameOf(9, MACHINES_EACH - 1)))
    await terminal.after('Home', selected(nameOf(0, 0)))
    await terminal.after('End', selected(nameOf(9, MACHINES_EACH - 1)))
  })

  test('the selection stays on its object while updates reorder the rows and a filter is typed', async () => {
    const {client} = world.management
    const terminal = await settledTop('-A')
    const mine = selected(nameOf(0, 3))
    await terminal.after('j j j', mine)
    await terminal.after('s s s s', 'PHASE↑')
    const load = churn(client, CLUSTERS, MACHINES_EACH, 100)
    try {
      await terminal.press('/')
      const filter = 'c000-md-0-7d9f8-00'
      for (let length = 1; length <= filter.length; length++) {
        await terminal.type(filter.charAt(length - 1))
        expect(await terminal.waitFor(`/${filter.slice(0, length)}▏`)).toMatch(mine)
      }
      await until('the selected machine and its neighbours to change', () => load.state.done > 10 * CLUSTERS)
    } finally {
      await load.stop()
    }
    await setPhase(client, machineKey(0, 3), 'Zzz')
    const screen = await terminal.waitFor(selected('Zzz'))
    expect(namesIn(screen, NAME)).toHaveLength(10)
    expect(namesIn(screen, NAME).at(-1)).toBe(nameOf(0, 3))

    await client.patch(Machines, machineKey(0, 3), {metadata: {finalizers: null}})
    await client.delete(Machines, machineKey(0, 3))
    expect(await terminal.waitFor('9 of 1,099')).toMatch(selected(namesIn(screen, NAME).at(-2)!))
  })

  test('a 30 KB message takes one line of the table, and all of it is in the details', async () => {
    const {client} = world.management
    const lines = Array.from(
      {length: 600},
      (_, at) => `容量が足りません 🚧 line-${at}-end 再試行\u001b[2J\u0007`,
    )
    const message = lines.join('\n')
    expect(Buffer.byteLength(message)).toBeGreaterThan(30_000)
    const conditions = [
      {type: 'Ready', status: 'False'},
      {type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message},
    ]
    for (const machine of [0, 1, 2]) {
      const key = machineKey(1, machine)
      await client.patch(VirtualMachineInstances, key, {status: {conditions, phase: 'Scheduling'}})
      await client.patch(VirtualMachines, key, {status: {conditions}}, {subresource: 'status'})
    }
    const terminal = await startTop(['machines', '-n', 'team-1'], options)
    const screen = await terminal.waitFor(/3 blocked.*\n.*NAME[\s\S]*容量が足りません/)
    // The pane below takes the other half.
    expect(namesIn(screen, NAME)).toEqual(Array.from({length: 10}, (_, machine) => nameOf(1, machine)))
    expect(Math.max(...screen.split('\n').map(widthOf))).toBeLessThanOrEqual(80)
    expect(screen).toContain('… Enter shows all.')
    expect(screen.split('\n')[23]).toContain('q quit')

    await terminal.after('g Enter', 'line-0-end')
    await terminal.resize(80, 1500)
    const whole = await terminal.waitFor('line-599-end')
    expect(new Set(whole.match(/line-\d+-end/g)).size).toBe(lines.length)
    await terminal.resize(80, 24)
    // tmux passes on a second resize late, and a search in the tall screen would not scroll.
    await terminal.waitFor(/\b1-\d\d of \d+/)
    await terminal.enter('/line-30', 'line-30-end')
    await terminal.after('n', 'line-300-end')
    await terminal.after('N', 'line-30-end')
  })

  test('a printout has every row, and opens no watch and takes no list from the cache', async () => {
    const mark = world.management.mark()
    const {json} = await capk(['top', 'machines', '-A', '-o', 'json'], options)
    expect(json.items).toHaveLength((await world.management.client.list(Machines)).items.length)
    const requests = await world.management.product.requests(mark)
    expect(requests.filter(({verb, uri}) => verb === 'watch' || uri.includes('NotOlderThan'))).toEqual([])
  })

  test('only lines that changed are written, the screen is never cleared, and Ctrl-L writes them all', async () => {
    const terminal = await startTop(['machines', '-n', 'team-2'], {...options, columns: 120})
    const file = join(world.folder, 'terminal-output')
    await terminal.tmux('pipe-pane', `cat > '${file}'`)
    const written = async (text: string) => {
      await expect.poll(() => readFileSync(file, 'utf8')).toContain(text)
      return readFileSync(file, 'utf8')
    }
    await terminal.waitFor(/(^.*host-\d+.*\n){19}/m)
    await setPhase(world.management.client, machineKey(2, 18), 'Begun')
    await written('Begun')
    await setPhase(world.management.client, machineKey(2, 50), 'Hidden')
    await setPhase(world.management.client, machineKey(2, 5), 'Shown')
    const output = (await written('Shown')).split('Begun').at(-1)!
    expect(output.match(new RegExp(NAME, 'g'))).toEqual([nameOf(2, 5)])
    expect(output).not.toMatch(/\[[23]?J/)
    await terminal.press('C-l')
    await expect.poll(() => readFileSync(file, 'utf8').split('Shown').at(-1)).toContain(nameOf(2, 17))
  })
})
