import {readFileSync} from 'node:fs'
import {join} from 'node:path'
import {describe, expect, test} from 'vitest'
import {ConfigMaps} from '../../../src/model/core.js'
import {capk, parseObjects, ROOT} from '../../support/index.js'
import {cluster} from './cluster.js'
import {
  asAdmin,
  asText,
  configMap,
  crd,
  deployment,
  item,
  namespace,
  outcomes,
  PART_OF,
  RBAC,
  scene,
  secret,
  webhooks,
  widget,
} from './manifests.js'

const inventory = configMap('capk-set-demo')

const untilBlocked = (inNamespace: string) =>
  expect
    .poll(() =>
      cluster.client
        .create(ConfigMaps, configMap('x', {}, {namespace: inNamespace}), {dryRun: true})
        .catch(String),
    )
    .toMatch(/failed calling webhook/)

describe('ownership', () => {
  test('names the old owner of a dropped key, which --adopt removes', async () => {
    const s = await scene(cluster)
    await asAdmin(cluster, ['apply', '-n', s.name], [configMap('c', {a: '1', b: '2'})])
    for (const outcome of ['configured', 'unchanged']) {
      const shared = await s.apply([configMap('c')])
      expect(item(shared, 'c')).toMatchObject({
        outcome,
        message: expect.stringMatching(/^data\.b: .*kubectl-client-side-apply.*--adopt/),
      })
    }
    const diff = await s.apply([configMap('c')], ['--adopt', '--diff'])
    expect(diff.writes).toEqual([])
    expect(item(diff, 'c').changes).toContainEqual({path: 'data.b', from: '2', to: null})
    await s.apply([configMap('c')], ['--adopt'])
    const {data, metadata} = await s.read(configMap('c'))
    expect([data, metadata.annotations, metadata.managedFields.map(({manager}) => manager)]).toEqual([
      {a: '1'},
      undefined,
      ['kubectl-capk'],
    ])
    expect((await s.apply([configMap('c')], ['--adopt'])).writes).toEqual([])
  })

  test("adopts clusterctl's install, and spares its labels and other managers' fields", async () => {
    const s = await scene(cluster)
    const labels = {'clusterctl.cluster.x-k8s.io': '', 'cluster.x-k8s.io/provider': 'infrastructure-toy'}
    const labelled = (object) => ({...object, metadata: {...object.metadata, labels}})
    const old = [
      deployment('d', {env: [{name: 'OLD', value: '1'}]}),
      deployment('probed', {livenessProbe: {httpGet: {port: 80}}}),
      configMap('dropped'),
    ]
    await asAdmin(cluster, ['create', '-n', s.name, '--field-manager', 'clusterctl'], old.map(labelled))
    await s.patch(old[0], {metadata: {annotations: {note: 'stays'}}}, 'kubectl-annotate')
    await cluster.apply(s.placed(configMap('bare', {a: '0', b: '2'})))
    await s.patch(configMap('bare'), {metadata: {managedFields: [{}]}})

    const next = [
      deployment('d', {image: 'localhost/app:2'}),
      deployment('probed', {livenessProbe: {tcpSocket: {port: 80}}}),
      configMap('bare'),
    ]
    expect(item(await s.apply(next), 'd').message).toMatch(/owned by clusterctl.*--adopt/)
    const adopted = await s.apply(next, ['--adopt', '--prune'])
    expect(adopted.code, adopted.stdout).toBe(0)
    expect(
      item(adopted, 'd')
        .changes.map(({path}) => path.replace(/^.*\]\./, ''))
        .sort(),
    ).toEqual(['env[name=OLD]', 'image', `metadata.labels["${PART_OF}"]`])
    expect(adopted.stderr).toContain(`also has ConfigMap ${s.name}/dropped`)
    const {metadata, spec} = await s.read(old[0])
    expect(metadata).toMatchObject({labels, annotations: {note: 'stays'}})
    expect(spec.template.spec.containers[0].env).toBeUndefined()
    expect((await s.read(old[1])).spec.template.spec.containers[0].livenessProbe.httpGet).toBeUndefined()
    expect((await s.read(configMap('bare'))).data).toEqual({a: '1'})
    expect((await s.apply(next, ['--adopt'])).writes).toEqual([])
  })

  test('sets owner references only where they are legal and safe', async () => {
    const s = await scene(cluster)
    const clusterRole = (name: string) => ({apiVersion: `${RBAC}/v1`, kind: 'ClusterRole', metadata: {name}})
    await cluster.apply([s.placed(configMap('boss')), clusterRole('chief')])
    const objects = [
      configMap('near'),
      configMap('far', {}, {namespace: 'default'}),
      clusterRole('owned'),
      crd('owned.test'),
      namespace('owned'),
    ]
    const ownersAfter = async (owner: string) => {
      expect((await s.apply(objects, ['--owner', owner])).code).toBe(0)
      return Promise.all(
        objects.map(async (object) =>
          (await s.read(object)).metadata.ownerReferences?.map(({name}) => name).join(),
        ),
      )
    }
    expect(await ownersAfter('cm/boss')).toEqual(['boss', undefined, undefined, undefined, undefined])
    expect(await ownersAfter('clusterrole/chief')).toEqual(['chief', 'chief', 'chief', undefined, undefined])
    expect(await s.text(objects, ['--owner', 'cm/nobody'])).toMatchObject({code: 2, writes: []})
    expect(
      item(await s.apply([configMap('heir')], ['--owner', 'cm/near', '--prune', '--dry-run']), 'near')
        .outcome,
    ).toBe('kept')
  })
})

describe('pruning', () => {
  test("deletes only the set's own, and keeps Namespaces and CRDs unless told", async () => {
    const s = await scene(cluster)
    const dropped = [configMap('gone'), namespace('dropped'), crd('dropped.test')]
    await s.apply([configMap('stays'), ...dropped])
    await s.apply([configMap('of-b')], ['--set-name', 'b'])
    const {uid, labels} = (await s.read(dropped[0])).metadata
    await cluster.client.create(ConfigMaps, s.placed(configMap('copycat', {}, {labels})), {
      fieldManager: 'kubectl-capk',
    })

    expect(outcomes((await s.apply([configMap('stays')])).json)['ConfigMap/gone']).toBe('kept')
    expect(await s.text('# nothing\n', ['--prune'])).toMatchObject({code: 2, writes: []})
    const pruned = await s.apply([configMap('stays')], ['--prune'])
    expect(outcomes(pruned.json)).toEqual({
      'ConfigMap/stays': 'unchanged',
      'ConfigMap/gone': 'pruned',
      'Namespace/dropped': 'kept',
      'CustomResourceDefinition/widgets.dropped.test': 'kept',
    })
    expect(pruned.writes).toMatchObject([
      {name: 'capk-set-demo'},
      {verb: 'delete', name: 'gone', body: {preconditions: {uid}}},
      {name: 'capk-set-demo'},
    ])
    expect(pruned.stderr).toContain('copycat')

    const all = await s.apply([configMap('stays')], ['--prune', '--prune-protected'])
    expect(
      all.writes
        .filter(({verb}) => verb === 'delete')
        .map(({name}) => name)
        .sort(),
    ).toEqual(['dropped', 'widgets.dropped.test'])
    expect((await s.read(inventory)).data.places).toBe(`ConfigMap/${s.name}\n`)
  })

  test('keeps a Namespace or CRD that the set still uses, and copes with a kind that is gone', async () => {
    const s = await scene(cluster)
    const users = [configMap('inside', {}, {namespace: 'in-use'}), widget('in-use.test/v1')]
    await s.apply([namespace('in-use'), crd('in-use.test'), ...users])
    expect(await s.apply(users, ['--prune', '--prune-protected'])).toMatchObject({code: 0, writes: []})
    await cluster.delete(crd('in-use.test'))
    await expect.poll(async () => (await s.apply(users.slice(0, 1), ['--prune'])).code).toBe(0)
  })

  test('does not prune after a failure at a later stage', async () => {
    const s = await scene(cluster)
    await s.apply([configMap('old')])
    const stopped = await s.apply(
      [
        namespace('late'),
        configMap('Bad_Name', {}, {namespace: 'late'}),
        configMap('sibling'),
        deployment('d'),
      ],
      ['--prune'],
    )
    expect(stopped.code).toBe(1)
    expect(outcomes(stopped.json)).toEqual({'Namespace/late': 'created', 'ConfigMap/Bad_Name': 'failed'})
    expect(stopped.json.skipped.map(({name}) => name)).toEqual(['sibling', 'd', 'old'])
    expect(await s.read(configMap('old'))).toBeDefined()
  })

  test('removes a dropped mutating webhook first, though it blocks every dry run', async () => {
    const s = await scene(cluster)
    const hook = webhooks('abandoned', s.name)
    await s.apply([configMap('a'), configMap('old'), hook, deployment('d')])
    await untilBlocked(s.name)
    const next = [configMap('a', {a: '2'}), secret('new-kind', {}), deployment('d')]
    expect(await s.apply(next)).toMatchObject({code: 1, writes: []})
    expect(await s.apply(next.with(2, deployment('d', {}, 'other')), ['--prune'])).toMatchObject({
      code: 1,
      writes: [],
    })

    const upgrade = await s.apply(next, ['--prune'])
    expect(upgrade.code, upgrade.stdout + upgrade.stderr).toBe(0)
    expect(upgrade.writes.find(({code}) => code < 300)).toMatchObject({verb: 'delete', name: 'abandoned'})
    expect([await s.read(hook), await s.read(configMap('old')), (await s.read(next[0])).data]).toEqual([
      undefined,
      undefined,
      {a: '2'},
    ])
  })

  test("is still blocked by somebody else's webhook", async () => {
    const s = await scene(cluster)
    await s.apply([configMap('a'), webhooks('harmless', 'nowhere')])
    await cluster.apply(webhooks('foreign', s.name))
    await untilBlocked(s.name)
    expect(await s.apply([configMap('a', {a: '2'})], ['--prune'])).toMatchObject({code: 1, writes: []})
  })

  test('opens an inventory in the first format, and refuses a later one', async () => {
    const [sample] = parseObjects(readFileSync(join(ROOT, 'test/samples/apply/inventory-v1.yaml'), 'utf8'))
    const labels = {[PART_OF]: sample.metadata.labels['applyset.kubernetes.io/id']}
    const member = {
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      metadata: {name: 'old', namespace: 'kube-public', labels},
    }
    await asAdmin(cluster, ['apply', '--server-side', '--field-manager', 'kubectl-capk'], [sample, member])
    const run = () =>
      capk(['apply', '-f', '-', '-n', 'default', '--set-name', 'sample', '--prune', '-o', 'json'], {
        kubeconfig: cluster.product,
        input: asText([configMap('sampled')]),
      })
    expect(outcomes((await run()).json)).toEqual({
      'ConfigMap/sampled': 'created',
      'ServiceAccount/old': 'pruned',
    })
    await cluster.client.patch(ConfigMaps, sample.metadata, {
      metadata: {annotations: {'applyset.kubernetes.io/tooling': 'kubectl-capk/v2'}},
    })
    expect(await run()).toMatchObject({code: 1, stderr: expect.stringContaining('later release')})
  })
})
