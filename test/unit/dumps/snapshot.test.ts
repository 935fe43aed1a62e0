import {readFileSync, rmSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {describe, expect, it} from 'vitest'
import {describe as diagnose} from '../../../src/diagnose/describe.js'
import {Clusters, Machines, Nodes, Pods, VirtualMachines} from '../../../src/fleet/kinds.js'
import {packed} from '../../../src/fleet/snapshot/archive.js'
import {snapshotOf} from '../../../src/fleet/snapshot/contents.js'
import {Recorder} from '../../../src/fleet/snapshot/recorder.js'
import {sourceOf} from '../../../src/fleet/sources/files/index.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {record} from '../../../src/services/snapshot.js'
import {CAPTURES, capturesMissing, objectsOf} from '../../support/capture-files.js'
import {ROOT} from '../../support/upstream.js'
import {asYaml, cluster, folderOf, object, open, THEN, told} from './support.js'

const ABOUT = {writtenBy: 'a test', subject: {}}
const now = new Date(THEN)
const blue = cluster('blue')
const filesOf = (recorder: Recorder) => Object.fromEntries(snapshotOf(recorder, ABOUT, '').files)
const recorded = (objects: object) => record(sourceOf(objects, {now, complete: true}), {}).recorder

it('opens a snapshot of format 1', async () => {
  const source = await open(join(ROOT, 'test/samples/snapshot-v1.tgz'))
  const {blockers, notices} = diagnose(source, {namespace: 'team'})
  expect(blockers.map(({reason, clusterName}) => `${clusterName} ${reason}`).sort()).toEqual([
    'blue Unschedulable',
    'green BootstrapUnfinished',
  ])
  expect(notices.join()).not.toMatch(/lack|could not be read/)
  expect(told(source.list(MANAGEMENT, Clusters, {}))).toBe('blue,green')
})

describe.skipIf(capturesMissing)('the captures', () => {
  it.each(CAPTURES)(
    '$name is judged the same from a snapshot, whole and machine by machine',
    async (capture) => {
      const {recordedAt, lastedMinutes = 0} = {...capture.about, ...capture.case} as any
      const roles = ['management', 'infra', 'workload'] as const
      const source = sourceOf(Object.fromEntries(roles.map((role) => [role, objectsOf(capture, role)])), {
        now: new Date(Date.parse(recordedAt) + lastedMinutes * 60_000),
        complete: true,
      })
      const file = join(folderOf(), 'saved.tgz')
      writeFileSync(file, await packed(snapshotOf(record(source, {}).recorder, ABOUT, '')))
      const replayed = await open(file)
      const machines = (source.list(MANAGEMENT, Machines, {}) as any).value ?? []
      for (const subject of [{}, ...machines.map(({metadata: key}) => ({resource: Machines, key}))])
        expect(diagnose(replayed, subject)).toEqual(diagnose(source, subject))

      // As `top` does, look at all of a snapshot of one machine.
      const last = machines.at(-1)
      if (!last) return
      const {recorder} = record(source, {resource: Machines, key: last.metadata})
      const faultsOf = (of: any) =>
        diagnose(of, {})
          .blockers.filter(({severity}) => severity === 'blocked')
          .map(({reason, at}) => `${reason} ${at.name}`)
      expect(faultsOf(source)).toEqual(
        expect.arrayContaining(faultsOf(await open(folderOf(filesOf(recorder))))),
      )
    },
  )
})

it('hides what pods are given, and says so', () => {
  const containers = [{name: 'db', args: ['-p', 'hunter2'], env: [{name: 'DSN', value: 'hunter2'}]}]
  const pod = object('v1', 'Pod', 'shop/db', {spec: {containers}})
  const recorder = new Recorder(
    sourceOf({management: blue.management, workload: [...blue.workload, pod]}, {now}),
  )
  recorder.list(blue.workloadRef, Pods, {namespace: 'shop'})
  const files = filesOf(recorder)
  expect(files['workload/team/blue/shop/pods.yaml']).toContain('name: DSN')
  expect(Object.values(files).join()).not.toContain('hunter2')
  expect(JSON.parse(files['index.json']).masked).toEqual({
    Pod: ['spec.containers.args', 'spec.containers.env.value'],
  })
})

it('keeps every path within its folder, whatever a name holds', () => {
  const odd = cluster('..', {namespace: '../..'})
  const paths = Object.keys(filesOf(recorded({management: odd.management, workload: odd.workload})))
  expect(paths.length).toBeGreaterThan(3)
  expect(paths.filter((path) => path.split('/').includes('..'))).toEqual([])
})

describe('an unpacked snapshot', () => {
  const unpacked = () => folderOf(filesOf(recorded({management: [...blue.management, ...blue.infra]})))

  it('has no absences once a file is gone', async () => {
    const folder = unpacked()
    const other = {namespace: 'team', name: 'other'}
    expect(told((await open(folder)).get(MANAGEMENT, Machines, other))).toBe('absent')
    rmSync(join(folder, 'management/team/virtualmachines.kubevirt.io.yaml'))
    const source = await open(folder)
    expect(told(source.get(MANAGEMENT, Machines, other))).toBe('unknown')
    expect(told(source.get(MANAGEMENT, VirtualMachines, {namespace: 'team', name: 'blue-0'}))).toBe('unknown')
    expect(source.notices().join()).toMatch(/holds 4 of the 5 objects/)
  })

  it('takes a cluster that it lacks from another file, but no second snapshot', async () => {
    const source = await open([unpacked(), `workload=${folderOf({a: asYaml(...blue.workload)})}`])
    expect(told(source.list(blue.workloadRef, Nodes, {}))).toBe('blue-0')
    await expect(open([unpacked(), unpacked()])).rejects.toThrow('two snapshots')
  })

  it.each([
    ['"version": 1', '"version": 2', /format 2, and this plugin reads formats up to 1/],
    ['"clusters": [', '"clusters": [1,', /is damaged/],
  ])('is refused where its index has %s as %s', async (from, to, message) => {
    const index = join(unpacked(), 'index.json')
    writeFileSync(index, readFileSync(index, 'utf8').replace(from, to))
    await expect(open(join(index, '..'))).rejects.toMatchObject({
      exit: 2,
      message: expect.stringMatching(message),
    })
  })
})
