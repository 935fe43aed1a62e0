import {mkdtempSync, readdirSync, rmSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {afterEach, beforeEach, expect, test} from 'vitest'
import {capk, type Running, startCapk} from '../support/index.js'
import {processesMentioning} from '../support/processes.js'

let folder: string
let demo: Running
const start = (...flags: string[]) => {
  demo = startCapk(['demo', ...flags], {env: {TMPDIR: folder, HOME: folder}})
  return demo
}
const leftovers = () => [...readdirSync(folder), ...processesMentioning(folder).map(({command}) => command)]
const hasStarted = (program: string) =>
  expect.poll(() => leftovers().join('\n'), {interval: 10}).toContain(`/${program} --`)

beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), 'capk-demo-'))
})
afterEach(async () => {
  await demo.stop()
  rmSync(folder, {recursive: true})
})

test('machines go from nothing to ready through the tunnel, and nothing is left', async () => {
  const {code, stdout, stderr} = await start().ended
  expect(stderr).toMatch(/^Writing to context "sandbox".*\n$/)
  expect(stdout.match(/^blue-\S+ +Running +host-\d +127\.\S+ +Ready +kubevirt:/gm)).toHaveLength(3)
  expect(stdout.match(/create .* VirtualMachine tenants\/\S+ on infra/g)).toHaveLength(3)
  expect(Number(/(\d+) SSH checks/.exec(stdout)?.[1])).toBeGreaterThanOrEqual(3)
  expect(stdout).toContain('kubectl capk sandbox up')
  expect(code).toBe(0)
  expect(leftovers()).toEqual([])
})

test('--keep stays up for other commands until Ctrl-C', async () => {
  await start('--keep').waitFor('export KUBECONFIG=')
  const kubeconfig = /export KUBECONFIG='(.*)'/.exec(demo.stdout)![1]
  const {json} = await capk(['sandbox', 'fault', '-o', 'json'], {kubeconfig})
  expect(new Set(json.items.flatMap(({faults}) => faults))).toEqual(
    new Set(['host-down', 'unschedulable', 'api-down']),
  )
  expect((await demo.stop()).code).toBe(0)
  expect(leftovers()).toEqual([])
})

test.each([
  ['etcd starts', () => hasStarted('etcd')],
  ['the API servers start', () => hasStarted('kube-apiserver')],
  ['a VM boots', () => demo.waitFor('VirtualMachine tenants/')],
])('Ctrl-C while %s leaves nothing', async (_, moment) => {
  start()
  await moment()
  const {code, stderr} = await demo.stop('SIGINT')
  expect(stderr).not.toMatch(/error/i)
  expect(code).toBe(130)
  expect(leftovers()).toEqual([])
})

test('even SIGKILL leaves nothing', async () => {
  start()
  await hasStarted('kube-apiserver')
  await demo.stop('SIGKILL')
  await expect.poll(leftovers).toEqual([])
})
