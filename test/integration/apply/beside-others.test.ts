import {readFileSync} from 'node:fs'
import {join} from 'node:path'
import {beforeAll, describe, expect, test, vi} from 'vitest'
import {applySetId, Inventory, nameSet} from '../../../src/apply/inventory.js'
import {RunLock} from '../../../src/apply/run-lock.js'
import {parseObjects, ROOT, upstreamMissing, upstreamPath} from '../../support/index.js'
import {cluster} from './cluster.js'
import {
  asAdmin,
  asText,
  configMap,
  deployment,
  item,
  namespace,
  outcomes,
  PART_OF,
  scene,
} from './manifests.js'
import {
  applyTo,
  CLUSTERCTL,
  definition,
  PROVIDER,
  RECORD_CRD,
  record,
  release,
  withMetadata,
} from './toy-provider.js'

const OPERATOR = 'operator.cluster.x-k8s.io'
const apply = (objects: object[] | undefined, ...flags: string[]) => applyTo(cluster, objects, ...flags)
const labelsOf = async (object) => (await cluster.read(object)).metadata.labels
const succeeds = (result) => expect(result.code, result.stderr + result.stdout.slice(0, 4000)).toBe(0)
const QUIET = {code: 0, writes: []}

beforeAll(() => cluster.apply([RECORD_CRD, definition(OPERATOR, 'InfrastructureProvider', 'v1alpha2')]))

describe('components with one provider label', () => {
  test('do not prune each other, and share their Namespace once they have names', async () => {
    const bootstrap = release('twins', {contract: 'bootstrap', controller: 'bootstrap'})
    const controlPlane = release('twins', {contract: 'controlplane', controller: 'control-plane'})
    succeeds(await apply(bootstrap))
    for (const flags of [['--prune'], []])
      expect(await apply(controlPlane, ...flags)).toMatchObject({
        code: 4,
        writes: [],
        json: {
          result: 'refused',
          refusals: [expect.stringMatching(/Deployment twins\/bootstrap.*--set-name/)],
        },
      })
    succeeds(await apply(controlPlane, '--prune', '--set-name', 'twins-cp'))
    expect(await apply(controlPlane, '--prune', '--set-name', 'twins-cp')).toMatchObject(QUIET)
    expect(await apply(bootstrap, '--prune')).toMatchObject(QUIET)
    expect((await labelsOf(controlPlane[2]))[PROVIDER]).toBe('control-plane-twins')
    expect(await cluster.read(record('bootstrap-twins', 'twins'))).toMatchObject({type: 'BootstrapProvider'})

    const renamed = await apply(release('twins', {contract: 'bootstrap', controller: 'renamed'}), '--prune')
    expect(outcomes(renamed.json)).toMatchObject({
      'Deployment/bootstrap': 'pruned',
      'Deployment/renamed': 'created',
    })
  })
})

describe('a shared Namespace', () => {
  const ALL = ['--prune', '--prune-protected']

  test("keeps each set's labels, and is pruned only by the last set to drop it", async () => {
    const s = await scene(cluster)
    const shared = (label: string) => withMetadata(namespace('common'), {labels: {[label]: 'x'}})
    const run = (name: string, ...objects: object[]) =>
      s.apply([configMap(name), ...objects], ['--set-name', name, ...ALL])
    succeeds(await run('a', shared('a'), shared('a')))
    succeeds(await run('b', shared('b')))
    expect(await labelsOf(shared('a'))).toMatchObject({a: 'x', b: 'x'})
    expect(await run('a', shared('a'))).toMatchObject(QUIET)

    expect(item(await run('a'), 'common')).toMatchObject({
      outcome: 'kept',
      message: expect.stringContaining('set "b"'),
    })
    expect(await labelsOf(shared('a'))).not.toHaveProperty('a')
    expect(await run('b', shared('b'))).toMatchObject(QUIET)
    expect(item(await run('b'), 'common').outcome).toBe('pruned')
  })

  test('stays while another set only has objects in it', async () => {
    const s = await scene(cluster)
    await s.apply([configMap('a'), namespace('lodging')])
    await s.apply([configMap('lodger', {}, {namespace: 'lodging'})], ['--set-name', 'lodger'])
    const result = await s.apply([configMap('a')], ALL)
    expect(result).toMatchObject(QUIET)
    expect(item(result, 'lodging').message).toContain('set "lodger"')
  })
})

describe("clusterctl's labels and record", () => {
  test('follow each release, and never tell a version that is not installed', async () => {
    const first = release('plain')
    succeeds(await apply(first))
    for (const object of first)
      expect(await labelsOf(object)).toMatchObject({[CLUSTERCTL]: '', [PROVIDER]: 'infrastructure-plain'})
    const stored = () => cluster.read(record('infrastructure-plain', 'plain'))
    expect(await stored()).toMatchObject({
      metadata: {
        labels: {[CLUSTERCTL]: '', [`${CLUSTERCTL}/core`]: 'inventory', [PROVIDER]: 'infrastructure-plain'},
      },
      providerName: 'plain',
      type: 'InfrastructureProvider',
      version: 'v1.0.0',
    })

    const untagged = release('plain', {tag: 'main'})
    expect(await apply(untagged, '--prune')).toMatchObject({
      code: 4,
      writes: [],
      stderr: expect.stringContaining('--provider-version'),
    })
    const upgrade = await apply(untagged, '--prune', '--provider-version', '1.1.0')
    expect(upgrade.writes.map(({resource}) => resource)).toEqual([
      'configmaps',
      'deployments',
      'providers',
      'configmaps',
    ])
    expect((await stored()).version).toBe('v1.1.0')
    expect(await apply(untagged, '--prune')).toMatchObject(QUIET)
  })

  test('keep the name under which clusterctl installed the provider', async () => {
    const name = 'infrastructure-vendor-alias'
    const installed = release('alias').map((object) =>
      withMetadata(object, {labels: {[CLUSTERCTL]: '', [PROVIDER]: name}}),
    )
    const old = {
      ...record(name, 'alias'),
      providerName: 'vendor-alias',
      type: 'InfrastructureProvider',
      version: 'v1.0.0',
    }
    await asAdmin(cluster, ['create', '--field-manager', 'clusterctl'], [...installed, old])
    succeeds(await apply(release('alias', {tag: 'v2.0.0'}), '--adopt'))
    expect(await cluster.read(old)).toMatchObject({providerName: 'vendor-alias', version: 'v2.0.0'})
    expect((await labelsOf(installed[1]))[PROVIDER]).toBe(name)
    expect(await cluster.read(record('infrastructure-alias', 'alias'))).toBeUndefined()
  })

  test.skipIf(upstreamMissing)(
    'are true once what `clusterctl init` left is adopted and upgraded',
    async () => {
      await cluster.installCrds('upstream/cert-manager')
      const captured = parseObjects(
        readFileSync(upstreamPath('..', 'captures/other/clusterctl-init/management.yaml'), 'utf8'),
      )
        .flatMap((object) => object.items ?? object)
        .sort((a, b) => Number(b.kind === 'Namespace') - Number(a.kind === 'Namespace'))
        .map(({metadata: {uid, resourceVersion, managedFields, ...metadata}, ...object}) => {
          if (object.kind === 'Service')
            object.spec = {...object.spec, clusterIP: undefined, clusterIPs: undefined}
          return {...object, metadata}
        })
      await asAdmin(cluster, ['create', '--field-manager', 'clusterctl', '--validate=false'], captured)
      const run = (version: string, ...flags: string[]) =>
        apply(
          undefined,
          '-f',
          upstreamPath('providers', `capk-${version}.yaml`),
          '--prune',
          '--request-timeout',
          '60s',
          ...flags,
        )
      const stored = (name: string, home: string) => cluster.read(record(name, home))

      succeeds(await run('v0.10.5', '--adopt'))
      expect((await stored('infrastructure-kubevirt', 'capk-system')).version).toBe('v0.10.5')
      const upgrade = await run('v0.11.2')
      succeeds(upgrade)
      expect(await stored('infrastructure-kubevirt', 'capk-system')).toMatchObject({
        providerName: 'kubevirt',
        type: 'InfrastructureProvider',
        version: 'v0.11.2',
      })
      expect((await stored('cluster-api', 'capi-system')).version).toBe('v1.12.7')
      for (const {apiVersion, kind, namespace, name} of upgrade.json.items)
        expect(await labelsOf({apiVersion, kind, metadata: {namespace, name}})).toMatchObject({
          [CLUSTERCTL]: '',
          [PROVIDER]: 'infrastructure-kubevirt',
        })
      expect(await run('v0.11.2')).toMatchObject(QUIET)
    },
  )
})

describe('a provider that runs elsewhere', () => {
  test.each([
    [
      'operated',
      'The Cluster API operator',
      {apiVersion: `${OPERATOR}/v1alpha2`, kind: 'InfrastructureProvider', metadata: {name: 'operated'}},
    ],
    ['recorded', 'clusterctl', record('infrastructure-recorded', '')],
    [
      'running',
      'clusterctl or the Cluster API operator',
      withMetadata(deployment('theirs'), {labels: {[CLUSTERCTL]: '', [PROVIDER]: 'infrastructure-running'}}),
    ],
  ])('gets no second controller: %s', async (name, who, evidence) => {
    const s = await scene(cluster)
    const labels = {
      'provider.cluster.x-k8s.io/name': name,
      'provider.cluster.x-k8s.io/type': 'infrastructure',
    }
    await cluster.apply([
      withMetadata(evidence, {namespace: s.name}),
      s.placed(configMap('v1.0.0', {components: asText(release(name))}, {labels})),
    ])
    const run = (...flags: string[]) => apply(undefined, '--provider', name, '-n', s.name, ...flags)
    const refused = await run()
    expect(refused).toMatchObject({code: 4, writes: []})
    expect(refused.json.refusals).toEqual([
      expect.stringContaining(`${who} runs infrastructure-${name} in namespace ${s.name}`),
    ])
    if (name !== 'recorded') return
    succeeds(await run('--allow-second-controller'))
    expect(await cluster.read(record('infrastructure-recorded', name))).toBeUndefined()
    expect(await run()).toMatchObject(QUIET)
  })
})

describe('ConfigMaps that are named by version', () => {
  const publish = (s, version: string, objects: object[]) =>
    cluster.apply(
      s.placed(configMap(version, {components: asText(objects)}, {labels: {'provider-components': 'own'}})),
    )

  /** Writes a set as the first release did: the file's own labels, and the first inventory format. */
  function storeAsReleased(home: string, name: string, objects: any[]) {
    const [sample] = parseObjects(readFileSync(join(ROOT, 'test/samples/apply/inventory-v1.yaml'), 'utf8'))
    const id = applySetId(`capk-set-${name}`, home)
    const places = objects.map(({apiVersion, kind, metadata}) =>
      [
        kind + apiVersion.replace(/^(.*)\/.*|.*/, (_, group) => (group ? `.${group}` : '')),
        metadata.namespace,
      ]
        .filter(Boolean)
        .join('/'),
    )
    const inventory = withMetadata(
      {...sample, data: {places: `${places.join('\n')}\n`}},
      {name: `capk-set-${name}`, namespace: home, labels: {'applyset.kubernetes.io/id': id}},
    )
    const members = objects.map((object) =>
      withMetadata(object, {labels: {...object.metadata.labels, [PART_OF]: id}}),
    )
    return asAdmin(
      cluster,
      ['apply', '--server-side', '--field-manager', 'kubectl-capk'],
      [inventory, ...members],
    )
  }

  test('make one set, named after the provider inside', async () => {
    const s = await scene(cluster)
    await publish(s, 'v1.0.0', release('inner', {tag: 'main', more: [configMap('dropped')]}))
    await publish(s, 'v1.1.0', release('inner', {tag: 'main'}))
    succeeds(await apply(undefined, '--from-configmap', 'v1.0.0', '-n', s.name))
    const upgrade = await apply(undefined, '--from-configmap', 'v1.1.0', '-n', s.name, '--prune')
    expect([upgrade.json.set.name, item(upgrade, 'dropped').outcome]).toEqual(['inner', 'pruned'])
    expect((await cluster.read(record('infrastructure-inner', 'inner'))).version).toBe('v1.1.0')
  })

  test('take the place of the sets that the first release named after them', async () => {
    const s = await scene(cluster)
    const [, , , leftover] = release('aged', {more: [configMap('leftover')]})
    const stranger = release('stranger')
    await storeAsReleased(s.name, 'v1.1.0', release('aged', {more: [configMap('dropped')]}))
    await storeAsReleased(s.name, 'v1.0.0', [leftover])
    await storeAsReleased(s.name, 'v7.0.0', stranger)
    await publish(s, 'v1.2.0', release('aged', {tag: 'v1.2.0'}))
    const run = (...flags: string[]) => apply(undefined, '--from-configmap', 'v1.2.0', '-n', s.name, ...flags)

    const upgrade = await run()
    succeeds(upgrade)
    expect(outcomes(upgrade.json)).toMatchObject({
      'Deployment/manager': 'configured',
      'ConfigMap/dropped': 'kept',
      'ConfigMap/leftover': 'kept',
    })
    const inventories = await Promise.all(
      ['aged', 'v1.0.0', 'v1.1.0', 'v7.0.0'].map((name) => s.read(configMap(`capk-set-${name}`))),
    )
    expect(inventories.map(Boolean)).toEqual([true, false, false, true])
    expect(await run()).toMatchObject(QUIET)

    const pruned = await run('--prune')
    expect(
      pruned.writes
        .filter(({verb}) => verb === 'delete')
        .map(({name}) => name)
        .sort(),
    ).toEqual(['dropped', 'leftover'])
    expect(Object.keys((await s.read(configMap('capk-set-aged'))).data)).toEqual(['places'])
    expect((await labelsOf(stranger[2]))[PART_OF]).toBe(applySetId('capk-set-v7.0.0', s.name))
  })

  test('leave alone a set with such a name that holds more than the provider', async () => {
    const s = await scene(cluster)
    const [, , , extra] = release('bundled', {more: [configMap('extra')]})
    const unrelated = (name) => s.placed(configMap(name))
    await cluster.apply(namespace('bundled'))
    await storeAsReleased(s.name, 'settings', [extra, unrelated('settings')])
    await publish(s, 'v1.2.0', release('bundled'))
    const run = () => apply(undefined, '--from-configmap', 'v1.2.0', '-n', s.name, '--prune')
    const installed = await run()
    succeeds(installed)
    expect(installed.writes.filter(({verb}) => verb === 'delete')).toEqual([])

    await storeAsReleased(s.name, 'platform-2.0.0', [...release('wrapped'), unrelated('ingress')])
    await publish(s, 'v1.2.0', release('wrapped'))
    expect(await run()).toMatchObject({code: 4, writes: []})
  })

  test("and a file's set of the first release is upgraded under its name, though kubectl also owns its label", async () => {
    const old = release('filed', {more: [configMap('dropped')]})
    await asAdmin(cluster, ['apply'], old)
    await storeAsReleased('default', 'filed', old)
    const upgrade = await apply(release('filed'), '--prune')
    succeeds(upgrade)
    expect(item(upgrade, 'dropped').outcome).toBe('pruned')
    expect(await labelsOf(old[1])).toMatchObject({[CLUSTERCTL]: '', [PROVIDER]: 'infrastructure-filed'})
  })
})

test('a run that is stopped while its last write is being stored leaves the pruned kinds out of the inventory', async () => {
  const {signal} = new AbortController()
  const context: any = {
    client: cluster.client,
    set: nameSet('cut-off', 'default'),
    runName: 'a',
    fieldManager: 'a',
    signal,
  }
  const inventory = await Inventory.read(context)
  const lock = new RunLock(context, inventory)
  await lock.acquire({places: ['ConfigMap/default', 'Secret/default'], formerIds: []})
  const write = inventory.write.bind(inventory)
  vi.spyOn(inventory, 'write').mockImplementationOnce(async (...args) => {
    await write(...args)
    throw new Error('stopped')
  })
  const after = {places: ['ConfigMap/default'], formerIds: []}
  await expect(lock.release(after)).rejects.toThrow('stopped')
  await lock.abandon()
  expect(await Inventory.read(context)).toMatchObject({...after, run: undefined})
})
