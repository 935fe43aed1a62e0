import {renameSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {Readable} from 'node:stream'
import {describe, expect, onTestFinished, test} from 'vitest'
import {apply} from '../../../src/services/apply.js'
import {type Account, startCapk, startFaultProxy} from '../../support/index.js'
import {cluster, world} from './cluster.js'
import {asText, configMap, crd, deployment, role, scene, secret, webhooks, widget} from './manifests.js'

async function watching(
  objects: object[] | undefined,
  flags: string[] = [],
  account: Account | string = cluster.product,
  s?,
) {
  s ??= await scene(cluster)
  const file = join(world.folder, `${s.name}.yaml`)
  const save = (content: object[] | string) => {
    writeFileSync(`${file}.new`, asText(content))
    renameSync(`${file}.new`, file)
  }
  if (objects) save(objects)
  const source = objects ? ['-f', file] : []
  const run = startCapk(
    ['apply', ...source, '-n', s.name, '--set-name', 'demo', '--watch', '-o', 'json', ...flags],
    {kubeconfig: account},
  )
  onTestFinished(async () => void (await run.stop('SIGKILL')))
  await run.waitFor(/^watching$/m)
  const lines = () =>
    run.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
  const dataOf = (name: string) => expect.poll(async () => (await s.read(configMap(name)))?.data)
  return {...s, run, save, lines, dataOf}
}

describe('--watch', () => {
  test('drops 60 status updates without a pass, and repairs a deletion', async () => {
    const [app, marker] = [deployment('app'), deployment('marker')]
    const w = await watching([app, marker])
    for (let replicas = 1; replicas <= 60; replicas++) await w.patch(app, {status: {replicas}})
    // It comes over the same watch, so its pass shows that all 60 have been seen.
    await cluster.delete(w.placed(marker))
    await expect.poll(() => w.lines().length).toBe(2)
    expect(w.lines()[1].cause).toBe(`Deployment ${w.name}/marker is gone from the set`)
    expect(await w.read(marker)).toBeDefined()

    const {code, stderr} = await w.run.stop()
    const {type, counts} = w.lines().at(-1)
    expect([code, type, counts.passes, counts.events - counts.dropped]).toEqual([0, 'SUMMARY', 2, 1])
    expect(counts.dropped).toBeGreaterThanOrEqual(60)
    expect(stderr).toMatch(/Stopped after 2 passes\. 6\d events seen, 6\d dropped/)
  })

  test('settles after a CA injection with no further write', async () => {
    const hooks = webhooks('injected', 'nowhere', ['a'], {caBundle: 'Cg=='})
    const w = await watching([hooks], ['--force-conflicts'])
    const mark = cluster.mark()
    const caBundle = btoa('a real bundle')
    await w.patch(
      hooks,
      {webhooks: [{name: hooks.webhooks[0].name, clientConfig: {caBundle}}]},
      'injector',
      'strategic-merge',
    )
    await expect.poll(() => w.lines().length).toBe(2)
    await w.run.stop('SIGTERM')
    expect(await cluster.product.writes(mark)).toEqual([])
    expect((await w.read(hooks)).webhooks[0].clientConfig.caBundle).toBe(caBundle)
  })

  test('follows its file, and keeps the last good input through a broken edit', async () => {
    const w = await watching([configMap('a'), configMap('b')], ['--prune'])
    w.save([configMap('a', {a: '2'}), secret('s', {k: 'v'})])
    await w.dataOf('b').toBeUndefined()
    await w.dataOf('a').toEqual({a: '2'})
    w.save('kind: [')
    await w.run.waitFor('last good input')
    await cluster.delete(w.placed(secret('s', {})))
    await expect.poll(() => w.read(secret('s', {}))).toBeDefined()
  })

  test('follows its ConfigMap, and reports a conflict until it is resolved', async () => {
    const s = await scene(cluster)
    const publish = (a: string) =>
      cluster.apply(s.placed(configMap('source', {components: asText([configMap('a', {a})])})))
    await publish('1')
    const w = await watching(undefined, ['--from-configmap', 'source'], cluster.product, s)
    await publish('2')
    await w.dataOf('a').toEqual({a: '2'})
    await w.patch(configMap('a'), {data: {a: 'theirs'}}, 'tuner')
    await w.run.waitFor('owned by tuner')
    await w.patch(configMap('a'), {data: {a: null}}, 'tuner')
    await w.dataOf('a').toEqual({a: '2'})
  })

  test('polls where it may neither list nor watch', async () => {
    const user = await cluster.account('poller', [
      {apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'create', 'patch']},
    ])
    const w = await watching([configMap('a')], ['--sync-period', '200ms'], user)
    await cluster.delete(w.placed(configMap('a')))
    await w.dataOf('a').toEqual({a: '1'})
  })

  test('catches up after an outage', async () => {
    const proxy = await startFaultProxy(cluster)
    onTestFinished(() => proxy.close())
    const w = await watching([configMap('a')], [], cluster.product.kubeconfigWith({server: proxy.url}))
    await proxy.goDown()
    w.save([configMap('a'), configMap('b')])
    await w.run.waitFor('Cannot reach')
    await cluster.delete(w.placed(configMap('a')))
    await proxy.restore()
    await w.dataOf('a').toEqual({a: '1'})
    await w.dataOf('b').toEqual({a: '1'})
  })
})

test('a run that is cut off after any of its writes is finished by the next, even with other input', async () => {
  /** Runs in this process, to be stopped at an exact request. Says whether it got to its end. */
  const run = (namespace: string, objects: object[], mostWrites = Number.POSITIVE_INFINITY) => {
    const stop = new AbortController()
    let writes = 0
    const log = (line: string) => {
      if (!/^GET|dryRun|accessreviews/.test(line) && ++writes >= mostWrites) stop.abort()
    }
    return apply({
      connection: {kubeconfig: cluster.product.kubeconfig, namespace, env: {}, log},
      input: {
        paths: ['-'],
        recursive: false,
        images: [],
        stdin: () => Readable.from([Buffer.from(asText(objects))]),
      },
      policy: {
        fieldManager: 'kubectl-capk',
        prune: true,
        pruneProtected: false,
        forceConflicts: false,
        adopt: false,
        takeFromSets: false,
        allowFieldLoss: false,
        allowSecondController: false,
        timeoutMs: 60_000,
        dryRun: false,
        diff: false,
      },
      setName: 'demo',
      signal: stop.signal,
      notice() {},
      progress() {},
    }).then(
      ({result}) => result,
      (error) => (stop.signal.aborted ? 'cut' : Promise.reject(error)),
    )
  }
  let writes = 0
  for (let result = 'cut'; result === 'cut'; ) {
    const s = await scene(cluster)
    const first = [configMap('stays'), role('old', ['get'], ['pods']), webhooks(s.name, 'nowhere')]
    const [definition, lasting] = [crd(`${s.name}.test`), widget(`${s.name}.test/v1`)]
    const second = [configMap('stays', {a: '2'}), secret('passing', {}), definition, lasting]
    await run(s.name, first)
    result = await run(s.name, second, ++writes)
    expect(await run(s.name, [configMap('stays', {a: '3'}), definition, lasting])).toBe('applied')
    const left = await Promise.all([first[1], first[2], second[1]].map(s.read))
    expect(left, `cut after write ${writes}`).toEqual([undefined, undefined, undefined])
    expect(await s.read(lasting)).toBeDefined()
    expect((await s.read(configMap('capk-set-demo'))).data.places).not.toMatch(/Role|Secret|Webhook/)
  }
  expect(writes).toBeGreaterThanOrEqual(8)
})
