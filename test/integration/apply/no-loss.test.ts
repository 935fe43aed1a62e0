import {spawnSync} from 'node:child_process'
import {readFileSync} from 'node:fs'
import {dirname, join} from 'node:path'
import {Readable} from 'node:stream'
import {describe, expect, onTestFinished, test} from 'vitest'
import type {Policy} from '../../../src/apply/context.js'
import {Child} from '../../../src/sandbox/servers/child.js'
import {apply} from '../../../src/services/apply.js'
import {parseObjects, ROOT, startCapk} from '../../support/index.js'
import {cluster, world} from './cluster.js'
import {
  asAdmin,
  asText,
  configMap,
  crd,
  deployment,
  item,
  outcomes,
  scene,
  secret,
  widget,
} from './manifests.js'
import {applyTo} from './toy-provider.js'

const RUN = 'capk.cluster.x-k8s.io/run.v1'
const inventory = configMap('capk-set-demo')
const text = {type: 'string'}

describe('a CRD that lacks a field', () => {
  const disks = (properties: object) => ({type: 'array', items: {type: 'object', properties}})

  test('is refused while stored objects use it, and passes otherwise', async () => {
    const s = await scene(cluster)
    const version = (properties: object) => [
      crd('loss.test', ['v1'], {properties}),
      configMap('c', {at: String(Object.keys(properties))}),
    ]
    await s.apply(
      version({unused: text, filled: {...text, default: 'x'}, disks: disks({name: text, bus: text})}),
    )
    await cluster.apply(s.placed(widget('loss.test/v1', {disks: [{name: 'a'}, {name: 'b', bus: 'sata'}]})))

    const downgrade = version({disks: disks({name: text})})
    const refused = await s.apply(downgrade, ['--force-conflicts'])
    expect(refused).toMatchObject({code: 4, writes: []})
    expect(item(refused, 'widgets.loss.test').message).toBe(
      `Stored objects would lose spec.disks[].bus (set in ${s.name}/w), which the new schema lacks. --allow-field-loss applies it all the same.`,
    )
    const blind = await cluster.account('blind', [
      {apiGroups: ['', 'apiextensions.k8s.io'], resources: ['*'], verbs: ['*']},
    ])
    const harmless = version({disks: disks({name: text, bus: text})})
    expect(item(await s.apply(harmless, [], blind), 'widgets.loss.test')).toMatchObject({
      outcome: 'conflict',
      message: expect.stringContaining('is unknown'),
    })
    expect((await s.apply(harmless)).code).toBe(0)
    expect(item(await s.apply(downgrade, ['--allow-field-loss']), 'widgets.loss.test')).toMatchObject({
      outcome: 'configured',
      warnings: [expect.stringContaining('spec.disks[].bus')],
    })
  })

  test('is refused where a new storage version lacks it', async () => {
    const s = await scene(cluster)
    const old = crd('storage.test', ['v1'], {properties: {a: text}})
    await s.apply([old])
    await cluster.apply(s.placed(widget('storage.test/v1', {a: '1'})))
    const next = crd('storage.test', ['v1', 'v2'], {properties: {b: text}})
    next.spec.versions[0].schema = old.spec.versions[0].schema
    expect(await s.text([next])).toMatchObject({
      code: 4,
      writes: [],
      stdout: expect.stringContaining('spec.a'),
    })
  })
})

describe('two runs of one set', () => {
  const start = (s, objects: object[]) => {
    const run = startCapk(['apply', '-f', '-', '-n', s.name, '--set-name', 'demo', '--prune'], {
      kubeconfig: cluster.product,
      input: asText(objects),
    })
    onTestFinished(async () => void (await run.stop('SIGKILL')))
    return run
  }

  /** Runs in this process. `onProgress` is called at each step, and holds the run up for as long as it blocks. */
  const inProcess = (s, objects: object[], onProgress: (text: string) => void) =>
    apply({
      connection: {kubeconfig: cluster.product.kubeconfig, namespace: s.name, env: {}},
      input: {
        paths: ['-'],
        recursive: false,
        images: [],
        stdin: () => Readable.from([Buffer.from(asText(objects))]),
      },
      policy: {fieldManager: 'kubectl-capk', prune: true, timeoutMs: 60_000} as Policy,
      setName: 'demo',
      signal: new AbortController().signal,
      notice() {},
      progress: onProgress,
    })

  /** A whole run of another process, during which this one stands still. */
  const meanwhile = (s, objects: object[], ...flags: string[]) =>
    spawnSync(
      process.execPath,
      [
        join(ROOT, 'bin/run.js'),
        'apply',
        '-f',
        '-',
        '-n',
        s.name,
        '--set-name',
        'demo',
        '--prune',
        '--kubeconfig',
        cluster.product.kubeconfig,
        ...flags,
      ],
      {input: asText(objects), encoding: 'utf8', env: {HOME: world.folder}},
    )

  test('a run whose verdict is overtaken starts over, and loses no member', async () => {
    const s = await scene(cluster)
    await s.apply([configMap('a'), secret('old', {})])
    let other
    const report = await inProcess(s, [configMap('a')], (text) => {
      if (text.startsWith('Checking'))
        other ??= meanwhile(s, [configMap('a'), secret('old', {}), secret('new', {})])
    })
    expect(other.status, other.stderr).toBe(0)
    expect(outcomes(report)).toEqual({
      'ConfigMap/a': 'unchanged',
      'Secret/old': 'pruned',
      'Secret/new': 'pruned',
    })
    expect((await s.read(inventory)).metadata.annotations[RUN]).toBeUndefined()
  })

  test('a run that stands still keeps others out for a while, and stops once they have taken over', async () => {
    const s = await scene(cluster)
    const others: any[] = []
    const report = await inProcess(s, [secret('first', {}), deployment('late')], (text) => {
      if (!text.startsWith('Applying') || others.length > 0) return
      others.push(meanwhile(s, [configMap('b')], '--timeout', '0'))
      others.push(meanwhile(s, [configMap('b')]))
    })
    expect(others).toMatchObject([
      {status: 4, stderr: expect.stringMatching(/Another run .* is applying set demo.*--timeout/s)},
      {status: 0, stderr: expect.stringContaining('Waiting for its turn')},
    ])
    expect(report.result).toBe('stopped')
    expect(item({json: report}, 'late').message).toContain('Another run took over')
    expect([await s.read(secret('first', {})), await s.read(deployment('late'))]).toEqual([
      undefined,
      undefined,
    ])
  })

  test('runs that start together take turns', async () => {
    const s = await scene(cluster)
    const inputs = [secret('x', {}), configMap('x'), deployment('x')]
    const ends = await Promise.all(inputs.map((object) => start(s, [object]).ended))
    expect(ends.map(({code}) => code)).toEqual([0, 0, 0])
    const left = (await Promise.all(inputs.map(s.read))).filter(Boolean)
    expect(left).toHaveLength(1)
    expect((await s.read(inventory)).data.places).toMatch(new RegExp(`^${left[0].kind}.*\\n$`))
  })

  test('the stored lock, former ids and sharing label of the first format are understood', async () => {
    const [held, member, shared] = parseObjects(
      readFileSync(join(ROOT, 'test/samples/apply/inventory-v1-held.yaml'), 'utf8'),
    )
    await asAdmin(cluster, ['apply', '--server-side', '--field-manager', 'kubectl-capk'], [held, member])
    await asAdmin(
      cluster,
      ['apply', '--server-side', '--field-manager', 'kubectl-capk/default/held'],
      [shared],
    )
    const {json} = await applyTo(
      cluster,
      [configMap('sampled')],
      '--set-name',
      'held',
      '--prune',
      '--timeout',
      '0',
    )
    expect(outcomes(json)).toEqual({
      'ConfigMap/sampled': 'created',
      'ServiceAccount/of-former-set': 'pruned',
      'Namespace/shared-sample': 'kept',
    })
    expect((await cluster.read(held)).metadata.annotations[RUN]).toBeUndefined()
  })
})

describe('what is kept', () => {
  test("outlives its owner's pruning, under the real garbage collector", async () => {
    const program = join(dirname(cluster.server.setup.program), 'kube-controller-manager')
    const flags = [
      '--kubeconfig',
      cluster.admin.kubeconfig,
      '--controllers=garbagecollector',
      '--leader-elect=false',
      '--secure-port=0',
    ]
    const collector = new Child(
      'The garbage collector',
      [program, ...flags],
      join(world.folder, 'collector.log'),
    )
    onTestFinished(() => collector.kill())

    const s = await scene(cluster)
    const claim = (name: string) => ({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: {name},
      spec: {accessModes: ['ReadWriteOnce'], resources: {requests: {storage: '1Gi'}}},
    })
    const own = async (owner, dependant) => {
      const {apiVersion, kind, metadata} = await s.read(owner)
      await s.patch(dependant, {
        metadata: {ownerReferences: [{apiVersion, kind, name: metadata.name, uid: metadata.uid}]},
      })
    }
    const [parent, grandparent, patron, free] = ['parent', 'grandparent', 'patron', 'free'].map((name) =>
      configMap(name),
    )
    const [between, witness, stays] = ['between', 'witness', 'stays'].map((name) => configMap(name))
    await s.apply([parent, grandparent, patron, free, stays, claim('direct'), claim('indirect')])
    await cluster.apply([between, witness].map(s.placed))
    await own(parent, claim('direct'))
    await own(grandparent, between)
    await own(between, claim('indirect'))
    await own(patron, stays)
    await own(free, witness)

    const pruned = await s.apply([stays], ['--prune'])
    expect(pruned.json.items.filter(({outcome}) => outcome === 'pruned').map(({name}) => name)).toEqual([
      'free',
    ])
    expect(item(pruned, 'grandparent').message).toContain(
      `would also delete PersistentVolumeClaim ${s.name}/indirect`,
    )
    await expect.poll(() => s.read(witness)).toBeUndefined()
    for (const object of [claim('direct'), claim('indirect'), stays, between])
      expect((await s.read(object)).metadata.deletionTimestamp).toBeUndefined()

    expect(outcomes((await s.apply([stays], ['--prune', '--prune-protected'])).json)).toMatchObject({
      'ConfigMap/parent': 'pruned',
      'ConfigMap/grandparent': 'pruned',
      'ConfigMap/patron': 'kept',
    })
  })
})
