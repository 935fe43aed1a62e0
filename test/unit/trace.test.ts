import {mkdtempSync, readFileSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {afterAll, describe, expect, test} from 'vitest'
import {replay} from '../../src/services/trace.js'
import {parseSubjects} from '../../src/services/trace-arguments.js'
import {Analysis} from '../../src/trace/analysis.js'
import {describeChange} from '../../src/trace/changes.js'
import {Channel} from '../../src/trace/channel.js'
import {markingMask} from '../../src/trace/kinds.js'
import {WatchLife} from '../../src/trace/watch-life.js'

const at = (ms) => new Date(ms).toISOString()

function findingsIn(entries) {
  const analysis = new Analysis(at(0))
  const said = entries.flatMap((entry) =>
    analysis.take({cluster: 'management', resource: 'widgets', ...entry}),
  )
  const {findings} = analysis.summary(at(0))
  expect(said.map(({finding}) => finding)).toEqual(findings.map(({finding}) => finding))
  return findings.map(({message}) => message)
}

describe('findings', () => {
  const write = (ms, manager, changes = {}, name = 'w') => ({
    ...{time: at(ms), type: 'MODIFIED', kind: 'Widget', namespace: 'a', name, manager},
    changes: Object.entries(changes).map(([path, to]) => ({path, from: null, to})),
  })
  /** `a=1 b=2`: who wrote which value, a minute apart. */
  const turns = (text, fields = (value, _) => ({x: value}) as object) =>
    text.split(' ').map((turn, minute) => write(minute * 60_000, turn[0], fields(turn.slice(2), turn[0])))

  test('a fight is two managers, and a value that is put back', () => {
    expect(findingsIn(turns('a=1 b=2 a=1 b=3 b=4 a=1', (value) => ({x: value, y: value})))).toEqual([
      'a and b are fighting over x, y of Widget a/w: 4 flips.',
    ])
    expect(findingsIn(turns('a=1 a=2 a=1 a=2 a=1'))).toEqual([])
    expect(findingsIn(turns('a=1 b=2 a=3 b=4 a=5'))).toEqual([])
    expect(findingsIn(turns('a=1 b=2 a=1'))).toEqual([])
    expect(findingsIn(turns('a=1 b=1 a=2 b=2 a=1 b=1', (value, manager) => ({[manager]: value})))).toEqual([])
  })

  test('a hot loop is one object, written fast or once a second for long', () => {
    const every = (ms, count, name = (_) => 'w') =>
      Array.from({length: count}, (_, pass) => write(pass * ms, 'a', {}, name(pass)))
    expect(findingsIn(every(1000, 61))).toEqual([
      'Widget a/w is in a hot loop: rewritten 61 times in 1m (1 a second) by a, changing nothing but its bookkeeping.',
    ])
    expect(findingsIn(every(2000, 500))).toEqual([])
    expect(findingsIn(every(10, 19))).toEqual([])
    expect(findingsIn(every(1, 500, (pass) => `w${pass % 100}`))).toEqual([])
  })

  test("writes that are read in one burst go by the server's times", () => {
    const backlog = (ms) =>
      Array.from({length: 61}, (_, pass) => ({...write(pass, 'a'), writtenAt: at(1e6 + pass * ms)}))
    expect(findingsIn(backlog(2000))).toEqual([])
    expect(findingsIn(backlog(1000))).toEqual([expect.stringContaining('61 times in 59s (1 a second)')])
  })

  test('without managed fields, a burst is no hot loop until it lasts', () => {
    const burst = (count) =>
      Array.from({length: count}, (_, pass) => ({...write(pass * 10, null), writtenAt: null}))
    expect(findingsIn(burst(200))).toEqual([])
    expect(findingsIn(burst(601))).toEqual([expect.stringContaining('601 times in 6s')])
  })

  test('a calm spell does not water down the rate of a hot loop', () => {
    const burst = (start) => Array.from({length: 21}, (_, pass) => write(start + pass * 100, 'a'))
    expect(findingsIn([...burst(0), ...burst(600_000)])).toEqual([expect.stringContaining('42 times in 4s')])
  })

  test('a watch that is dropped behind a slow reader is not blamed on a proxy', () => {
    const endsOf = (heldUpMs) => {
      const steps: any[] = []
      const life = new WatchLife((step) => steps.push({time: at(0), type: 'WATCH', ...step}))
      for (let round = 0; round < 4; round++) {
        life.moved({type: 'watching', resourceVersion: '1'})
        life.heldUp(heldUpMs)
        life.ended({type: 'ended', by: 'server', isEarly: true, ageMs: 10_000})
      }
      return steps
    }
    expect(endsOf(9000).at(-1).endedBy).toBe('backlog')
    expect(findingsIn(endsOf(9000))).toEqual([])
    expect(findingsIn(endsOf(3000))).toHaveLength(1)
  })

  test('short watches are those that end early, and always at the same age or after the same quiet', () => {
    const ends = (seconds, rest?) =>
      seconds.map((age) => ({
        time: at(0),
        type: 'WATCH',
        state: 'ended',
        endedBy: 'server',
        ageMs: age * 1000,
        ...rest,
      }))
    expect(findingsIn(ends([7, 9.9, 10.1, 9.98, 10]))).toEqual([
      expect.stringMatching(/age of about 10s \(4 times: widgets\).* a timeout of 10s/),
    ])
    expect(findingsIn(ends([61, 200, 95], {quietMs: 60_000}))).toEqual([
      expect.stringContaining('an idle timeout of 1m'),
    ])
    expect(findingsIn(ends([10, 40, 3, 10, 100, 25, 10]))).toEqual([])
    expect(findingsIn(ends([0.01, 0.01, 0.01]))).toEqual([])
    for (const endedBy of ['timeout', 'crd', 'error'])
      expect(findingsIn(ends([10, 10, 10], {endedBy}))).toEqual([])
  })
})

describe('recordings', () => {
  const samplePath = join(import.meta.dirname, '../samples/trace-v1.jsonl')
  const sample = readFileSync(samplePath, 'utf8')
  const lines = sample.trimEnd().split('\n')
  const folder = mkdtempSync(join(tmpdir(), 'capk-trace-'))
  afterAll(() => rmSync(folder, {recursive: true}))

  async function replayText(text) {
    const path = join(folder, 'recording')
    writeFileSync(path, text)
    const notices: string[] = []
    const listener = {onEntry: () => undefined, onNotice: (notice) => notices.push(notice)}
    return {...(await replay(path, listener, new AbortController().signal)).summary, notices}
  }

  test('version 1 opens, also with other line ends and with entries of a later release', async () => {
    const later = [lines[0], '{"type":"LATER"}', ...lines.slice(1)].join('\r\n')
    for (const text of [sample, later]) {
      expect(await replayText(text)).toMatchObject({
        ...{added: 2, modified: 25, deleted: 1, notices: []},
        findings: [{finding: 'fight'}, {finding: 'hot-loop'}, {finding: 'short-watches'}],
      })
    }
  })

  test('a last line that was cut off is left out, with a notice', async () => {
    const result = await replayText(`${lines.slice(0, -2).join('\n')}\n${lines.at(-2)!.slice(0, 40)}`)
    expect(result.notices).toEqual([expect.stringContaining(`(line ${lines.length - 1}) was cut off`)])
    expect(result.findings).toHaveLength(3)
  })

  test.each([
    ['an empty file', '', 'is not a recording'],
    ['a manifest', 'kind: Secret\n', 'is not a recording'],
    ['entries without a header', lines.slice(1).join('\n'), 'is not a recording'],
    ['a file without lines', 'x'.repeat(1e6), 'is not a recording'],
    ['a later version', lines[0].replace('"version":1', '"version":2'), 'version 2'],
    ['a broken line in the middle', [lines[0], '{"ty', lines[1]].join('\n'), 'Line 2'],
    ['an entry of the wrong shape', [lines[0], lines[1], '{"type":"MODIFIED"}'].join('\n'), 'Line 3'],
  ])('%s is refused', async (_, text, cause) => {
    await expect(replayText(text)).rejects.toMatchObject({exit: 2, message: expect.stringContaining(cause)})
  })
})

test('arguments are types, and names where they are no type', () => {
  const served = [
    ['cluster.kubesphere.io', 'Cluster'],
    ['', 'Pod'],
    ['', 'Node'],
  ].map(([group, kind]) => ({
    group,
    kind,
    versions: ['v1'],
    plural: `${kind.toLowerCase()}s`,
    verbs: ['list'],
  }))
  const parse = (line) =>
    parseSubjects(line.split(' '), served as any).map(({kind, name}) =>
      name ? `${kind.name}/${name}` : kind.name,
    )
  expect(parse('pod a b nodes vmi/c')).toEqual([
    'pods/a',
    'pods/b',
    'nodes',
    'virtualmachineinstances.kubevirt.io/c',
  ])
  expect(parse('pods,nodes pod/a Pod')).toEqual(['pods', 'nodes'])
  expect(parse('cluster clusters.cluster.kubesphere.io')).toEqual([
    'clusters.cluster.x-k8s.io',
    'clusters.cluster.kubesphere.io',
  ])
  expect(() => parse('pod/a b')).toThrow('no type "b"')
  expect(() => parse('pod/..')).toThrow('cannot name')
})

test('ready means ready for the present generation', () => {
  const isReady = (status, spec = {}) =>
    describeChange(
      {after: {apiVersion: 'cluster.x-k8s.io/v1', metadata: {name: 'a', generation: 2}, spec, status}},
      'watch',
    ).ready
  expect(isReady({conditions: [{type: 'Available', status: 'True'}]})).toBe(true)
  expect(isReady({readyReplicas: 2}, {replicas: 2})).toBe(true)
  expect(isReady({conditions: [{type: 'Ready', status: 'True', observedGeneration: 1}]})).toBeUndefined()
  expect(isReady({phase: 'Running', conditions: [{type: 'Ready', status: 'False'}]})).toBeUndefined()
  expect(isReady(undefined)).toBeUndefined()
})

test('a built-in kind is ready as it is for apply --wait', () => {
  const isReady = (apiVersion, kind, status?, spec?) =>
    describeChange({after: {apiVersion, kind, metadata: {name: 'a'}, spec, status}}, 'watch').ready ?? false
  const conditions = [
    {type: 'Available', status: 'True'},
    {type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable'},
  ]
  const rolledOut = {conditions, replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2}
  expect(isReady('apps/v1', 'Deployment', rolledOut, {replicas: 2})).toBe(true)
  expect(isReady('apps/v1', 'Deployment', {...rolledOut, updatedReplicas: 1}, {replicas: 2})).toBe(false)
  expect(isReady('apps/v1', 'DaemonSet', {observedGeneration: 1, desiredNumberScheduled: 1})).toBe(false)
  expect(isReady('apps/v1', 'DaemonSet', {observedGeneration: 1, desiredNumberScheduled: 0})).toBe(true)
  expect(isReady('v1', 'ConfigMap')).toBe(true)
  expect(isReady('batch/v1', 'Job', {startTime: at(0)})).toBe(false)
})

test("kubectl's copy of what it applied is noise", () => {
  const applied = (size) => ({
    metadata: {name: 'a', annotations: {'kubectl.kubernetes.io/last-applied-configuration': size}},
    spec: {size},
  })
  const {changes, noise} = describeChange({before: applied('1'), after: applied('2')}, 'watch')
  expect(changes.map(({path}) => path)).toEqual(['spec.size'])
  expect(noise).toHaveLength(1)
})

test('marks tell secrets apart within a trace, and mean nothing outside it', () => {
  const mask = markingMask()
  expect(mask('a')).toBe(mask('a'))
  expect(mask('a')).not.toBe(mask('b'))
  expect(mask('a')).not.toBe(markingMask()('a'))
})

test('a writer stays only a little ahead of a slow reader', async () => {
  const stopping = new AbortController()
  const channel = new Channel<number>(stopping.signal)
  let written = 0
  const write = async () => {
    for (; written < 5000; await channel.room()) channel.push(written++)
    stopping.abort()
  }
  channel.run(write())
  let expected = 0
  for await (const item of channel.read()) {
    await new Promise(setImmediate)
    expect(item).toBe(expected++)
    expect(written - item).toBeLessThan(600)
  }
  expect(expected).toBe(5000)
})
