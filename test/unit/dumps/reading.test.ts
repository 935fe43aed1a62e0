import {readFileSync, symlinkSync, truncateSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {gzipSync} from 'node:zlib'
import {create, Header} from 'tar'
import {describe, expect, it} from 'vitest'
import {Clusters, Machines} from '../../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {Events, Nodes, Pods} from '../../../src/model/core.js'
import {VirtualMachines} from '../../../src/model/kubevirt.js'
import {asYaml, CAPI, cluster, folderOf, list, object, open, THEN, told, zipOf} from './support.js'

const blue = cluster('blue')
const ALL = [...blue.management, ...blue.infra]
const TEXT = asYaml(...ALL)
const OTHER = {namespace: 'team', name: 'other'}

function tarOf(files: Record<string, string | Buffer>, gzip = true): Buffer {
  const file = join(folderOf(), 'archive')
  create({cwd: folderOf(files), file, gzip, sync: true}, ['.'])
  return readFileSync(file)
}

async function opened(content: string | Buffer, at?: string) {
  return open(join(folderOf({dump: content}), 'dump'), at)
}

describe('forms of a dump', () => {
  const typed = ALL.map(({kind, apiVersion, ...rest}) => list([rest], `${kind}List`, apiVersion))
  it.each<[string, () => string | Buffer]>([
    ['documents', () => TEXT],
    ['a List', () => asYaml(list(ALL))],
    ['a List in JSON', () => JSON.stringify(list(ALL), null, 4)],
    ['Lists within a List', () => asYaml(list([list(ALL)]))],
    [
      "a server's lists, whose items name no kind",
      () => typed.map((each) => JSON.stringify(each)).join('\n'),
    ],
    ['a bare array', () => asYaml(ALL)],
    ['a bare array in JSON', () => JSON.stringify(ALL)],
    ['a byte-order mark and CRLF', () => `\ufeff${TEXT.replaceAll('\n', '\r\n')}`],
    ["PowerShell's UTF-16", () => Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
    ['gzip', () => gzipSync(TEXT)],
    ['tar', () => tarOf({'a/b.txt': TEXT}, false)],
    ['tar and gzip', () => tarOf({'a/b.yaml': TEXT})],
    ['an archive within an archive', () => tarOf({'inner.tar.gz': tarOf({'b.yaml': TEXT})})],
    ['zip', () => zipOf({'a/b.yaml': TEXT, 'a/current.log': 'kind: x'})],
  ])('reads %s', async (_, content) => {
    const source = await opened(content())
    expect(told(source.list(MANAGEMENT, Machines, {}))).toBe('blue-0')
    expect(source.get(blue.infraRef, VirtualMachines, {namespace: 'team', name: 'blue-0'})).toMatchObject({
      value: {kind: 'VirtualMachine', apiVersion: 'kubevirt.io/v1'},
    })
    expect(told(source.get(MANAGEMENT, Machines, OTHER))).toBe('absent')
    expect(source.notices().join()).not.toContain('could not be read')
  })

  it('passes over what is no Kubernetes object, and links that lead in a circle', async () => {
    const folder = folderOf({
      'all.yaml': TEXT,
      'values.yaml': 'image: {{ broken',
      'notes.txt': 'Call me.\nkind: regards',
      'etcd.db': Buffer.from([0, 1, 2, 255]),
      'pod.log': asYaml(object(CAPI, 'Machine', 'team/logged')),
      'audit.json': '{"kind":"Event","level":"Metadata","auditID":"1"}\n{"kind":',
      kubeconfig: 'apiVersion: v1\nkind: Config\nusers: []',
    })
    symlinkSync(folder, join(folder, 'loop'))
    const source = await open(folder)
    expect(told(source.list(MANAGEMENT, Machines, {}))).toBe('blue-0')
    expect(source.notices().join()).not.toContain('could not be read')
  })

  it.each([false, true])(
    'takes the later state of an object that appears twice (reversed: %s)',
    async (isReversed) => {
      const states = [
        object('cluster.x-k8s.io/v1beta1', 'Cluster', 'team/blue', {metadata: {resourceVersion: '10'}}),
        object(CAPI, 'Cluster', 'team/blue', {metadata: {resourceVersion: '9'}}),
      ]
      const source = await opened(asYaml(...(isReversed ? states.toReversed() : states)))
      expect(source.list(MANAGEMENT, Clusters, {})).toMatchObject({value: [states[0]]})
    },
  )

  it('reads an Event of either API, masked', async () => {
    const event = object('events.k8s.io/v1', 'Event', 'team/e', {
      regarding: {name: 'blue-0'},
      note: 'cannot pull https://me:hunter2@localhost/disk',
    })
    const source = await opened(asYaml(...ALL, event))
    const found = source.list(MANAGEMENT, Events, {
      namespace: 'team',
      fields: {'involvedObject.name': 'blue-0'},
    })
    expect(found).toMatchObject({value: [{message: 'cannot pull https://me:***@localhost/disk'}]})
  })
})

describe('a broken file', () => {
  const pods = asYaml(list(['a', 'b'].map((name) => object('v1', 'Pod', `team/${name}`))))
  it.each([
    ['broken YAML', `${pods}  oops: [`, /line \d+: broken YAML/],
    ['a List that is cut short', pods.slice(0, pods.lastIndexOf('kind: List')), /ends too early/],
    ['JSON that is cut short', '{"kind": "PodList", "items": [{"kind": "Pod", "metadata": {', /broken JSON/],
    ['Latin-1', Buffer.from(`${pods}# é`, 'latin1'), /not UTF-8/],
    ['one page', JSON.stringify({...list([], 'PodList'), metadata: {continue: 'x'}}), /first page/],
  ])('is a notice, and only what it held is unknown: %s', async (_, content, cause) => {
    const more = asYaml(object('v1', 'Pod', 'team/c'))
    const source = await open(folderOf({'all.yaml': TEXT, 'more.yaml': more, 'pods.yaml': content}))
    expect(source.notices()[0]).toMatch(cause)
    expect(source.notices()[0]).toContain('pods.yaml')
    expect(told(source.get(MANAGEMENT, Pods, {namespace: 'team', name: 'b'}))).toBe('unknown')
    expect(told(source.get(MANAGEMENT, Pods, {namespace: 'team', name: 'c'}))).toBe('c')
    expect(told(source.get(MANAGEMENT, VirtualMachines, OTHER))).toBe('absent')
  })

  it('keeps its other documents', async () => {
    const source = await opened(`kind: Machine\nmetadata: [\n---\n${TEXT}`)
    expect(told(source.list(MANAGEMENT, Machines, {}))).toBe('blue-0')
    expect(told(source.get(MANAGEMENT, Machines, OTHER))).toBe('unknown')
  })

  it.each([true, false])('leaves nothing absent where an archive is cut short (gzip: %s)', async (gzip) => {
    const file = join(folderOf(), 'cut')
    const noise = Array.from({length: 30_000}, (_, at) => Math.sin(at)).join()
    create({cwd: folderOf({'a.yaml': TEXT, 'b.log': noise}), file, gzip, sync: true}, ['a.yaml', 'b.log'])
    truncateSync(file, 100_000)
    const source = await open(file)
    expect(source.notices()[0]).toContain('the archive ends too early')
    expect(told(source.list(MANAGEMENT, Machines, {}))).toBe('blue-0')
    expect(told(source.get(MANAGEMENT, Machines, OTHER))).toBe('unknown')
  })

  it('has an object with a field of the wrong type unknown, and nulls left out', async () => {
    const source = await opened(
      asYaml(
        ...ALL,
        object('v1', 'Node', 'odd', {status: {conditions: 'Ready'}}),
        object('v1', 'Node', 'bare', {spec: {taints: null}, status: {conditions: [null]}}),
      ),
    )
    expect(told(source.get(MANAGEMENT, Nodes, {name: 'odd'}))).toBe('unknown')
    expect(source.get(MANAGEMENT, Nodes, {name: 'bare'})).toEqual({
      is: 'present',
      value: object('v1', 'Node', 'bare', {spec: {}, status: {conditions: []}}),
    })
    expect(source.notices().join()).toContain('Node odd (conditions)')
  })
})

describe('bad input', () => {
  const refusal = (text: RegExp) => ({exit: 2, message: expect.stringMatching(text)})

  it('says what a dump without Cluster API holds', async () => {
    await expect(opened(asYaml(...blue.workload))).rejects.toMatchObject(refusal(/Node \(1\), Pod \(1\)/))
    await expect(opened('')).rejects.toMatchObject(refusal(/no Kubernetes object.*it is empty/))
    await expect(opened(Buffer.from('fd377a585a00', 'hex'))).rejects.toMatchObject(refusal(/xz is not read/))
    await expect(opened(zipOf({a: TEXT}).subarray(0, 99))).rejects.toMatchObject(
      refusal(/archive is corrupt/),
    )
    await expect(open(`infra=${folderOf({a: TEXT})}`)).rejects.toMatchObject(refusal(/given as the infra/))
  })

  it('names a path that is not there', async () => {
    await expect(open(join(folderOf(), 'gone'))).rejects.toMatchObject(refusal(/gone: there is no such file/))
    await expect(open('workload=')).rejects.toMatchObject(refusal(/names no path/))
  })

  it.each(['yesterday', '2026-03-01', '2026-03-01T12:00:00', '2026-02-30T12:00:00Z'])(
    'refuses --at %s',
    (at) => expect(opened(TEXT, at)).rejects.toMatchObject(refusal(/RFC 3339/)),
  )

  it('refuses by its size a file or an archive that is past a limit', async () => {
    const file = join(folderOf(), 'huge.yaml')
    writeFileSync(file, TEXT)
    truncateSync(file, 501 * 2 ** 20)
    await expect(open(file)).rejects.toMatchObject(refusal(/huge.yaml is larger than 500 MiB/))
    const header = new Header({path: 'a.log', type: 'File', size: 65 * 2 ** 30})
    header.encode()
    await expect(opened(gzipSync(header.block!))).rejects.toMatchObject(refusal(/more than 64 GiB/))
  })

  it('does not write out a flood of aliases', async () => {
    const levels = Array.from({length: 30}, (_, at) => `a${at + 1}: &a${at + 1} [*a${at}, *a${at}]`)
    const source = await opened(`${TEXT}---\nkind: Pod\na0: &a0 [x]\n${levels.join('\n')}`)
    expect(source.notices()[0]).toContain('aliases expand too far')
  })
})

describe('the time', () => {
  const lease = (renewTime: string) =>
    object('coordination.k8s.io/v1', 'Lease', 'capk/l', {spec: {renewTime}})
  const event = (lastTimestamp: string) => object('v1', 'Event', 'team/e', {lastTimestamp})
  const times = (source: any) =>
    [source.now(), source.readAt()].map((time) => time.toISOString().slice(11, 19))

  it('is the newest timestamp, deadlines aside', async () => {
    const pod = object('v1', 'Pod', 'team/p', {
      metadata: {deletionTimestamp: '2026-03-01T13:05:00Z', deletionGracePeriodSeconds: 3600},
      status: {startFailure: {retryAfterTimestamp: '2027-01-01T00:00:00Z'}},
    })
    expect((await opened(TEXT)).now()).toEqual(new Date(THEN))
    expect(times(await opened(asYaml(...ALL, pod)))).toEqual(['12:05:00', '12:05:00'])
  })

  it('is --at, which does not age a Lease', async () => {
    const text = asYaml(...ALL, lease(THEN))
    expect(times(await opened(text, '2026-03-01T16:00:00+01:00'))).toEqual(['15:00:00', '12:00:00'])
    expect(times(await opened(text, '2026-03-01T11:00:00Z'))).toEqual(['11:00:00', '11:00:00'])
  })

  it("is the dump's own, and Leases are judged by when it began", async () => {
    const timestamp = '2026-03-01 14:00:00.5 +0100 CET m=+0.1\n2026-03-01 14:20:00.25 +0100 CET m=+1200\n'
    const source = await open(folderOf({timestamp, 'all.yaml': asYaml(...ALL, lease(THEN))}))
    expect(times(source)).toEqual(['13:20:00', '13:00:00'])
  })

  it.each([
    ['12:03:00', '12:00:00'],
    ['13:00:00', '12:50:00'],
  ])('allows for Leases that were saved before an Event of %s', async (last, readAt) => {
    const files = {
      'all.yaml': asYaml(...ALL, event(`2026-03-01T${last}Z`)),
      'leases.yaml': asYaml(lease(THEN)),
    }
    expect(times(await open(folderOf(files)))).toEqual([last, readAt])
  })
})
