import {join} from 'node:path'
import {create} from 'tar'
import {expect, it} from 'vitest'
import {LIMITS} from '../../../src/fleet/sources/files/limits.js'
import {LogTails} from '../../../src/fleet/sources/files/log-tails.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {asYaml, cluster, folderOf, open} from './support.js'

const objects = {'all.yaml': asYaml(...cluster('blue').management)}
const log = (rest = {}) => ({
  cluster: MANAGEMENT,
  pod: {namespace: 'vms', name: 'p-1'},
  container: 'guest-console-log',
  ...rest,
})

it.each([
  ['namespaces/vms/pods/p-1/guest-console-log/guest-console-log/logs/current.log', {}],
  ['namespaces/vms/pods/p-1/compute/compute/logs/previous.log', {container: 'compute', previous: true}],
  ['namespaces/vms/core/pods/logs/p-1-guest-console-log.log', {}],
  ['namespaces/vms/core/pods/logs/p-1-manager-previous.log', {container: 'manager', previous: true}],
  ['cluster-resources/pods/logs/vms/p-1/importer.log', {container: 'importer'}],
  ['namespaces/vms/v1/pod/p-1/guest-console-log/current.log', {}],
  ['clusters/bootstrap/logs/vms/capk/p-1/manager.log', {container: 'manager'}],
])('reads %s, masked', async (path, which) => {
  const source = await open(folderOf({...objects, [path]: '\u001b[1mtoken abcdef.0123456789abcdef\r\nend'}))
  expect(source.log(log(which))).toEqual({is: 'present', value: [{text: 'token ***'}, {text: 'end'}]})
  expect(source.log(log({container: 'other'}))).toMatchObject({is: 'unknown', why: 'not-dumped'})
})

it('keeps the same whole lines of a long log, from a folder and from an archive', async () => {
  const text = Array.from({length: 200_000}, (_, at) => `line ${at}\n`).join('')
  const folder = folderOf({...objects, 'pods/logs/vms/p-1/guest-console-log.log': text})
  const file = join(folderOf(), 'dump.tgz')
  await create({file, cwd: folder, gzip: true}, ['.'])
  const {value} = (await open(folder)).log(log())
  expect([value[0].text, value.at(-1).text]).toEqual([
    `line ${200_000 - Math.floor(2 ** 18 / 12)}`,
    'line 199999',
  ])
  expect((await open(file)).log(log()).value).toEqual(value)
})

it('keeps less of each log as there are more', () => {
  const tails = new LogTails()
  const bytes = Buffer.from(`${`${'x '.repeat(500)}x\n`.repeat(300)}end\n`)
  const logs = Array.from({length: 1000}, (_, at) => log({pod: {name: `p-${at}`}}))
  for (const one of logs) {
    const sink = tails.sinkFor(one)
    sink.write(bytes)
    sink.end()
  }
  for (const lines of [tails.get(logs[0]), tails.get(logs[999])]) {
    expect(lines.at(-1).text).toBe('end')
    expect((lines.length - 1) * 1002 * logs.length).toBeLessThanOrEqual(LIMITS.logBytes)
  }
})
