import {gzipSync} from 'node:zlib'
import {beforeAll, describe, expect, onTestFinished, test} from 'vitest'
import {capk, kubectl, startCapk, startFaultProxy} from '../../support/index.js'
import {cluster} from './cluster.js'
import {
  asAdmin,
  asText,
  binding,
  configMap,
  crd,
  deployment,
  item,
  namespace,
  outcomes,
  PART_OF,
  RBAC,
  role,
  scene,
  secret,
  webhooks,
  widget,
} from './manifests.js'

let realBundle: string
beforeAll(() => {
  realBundle = /certificate-authority-data"?: "?([\w+/=]+)/.exec(cluster.admin.kubeconfigText)![1]
})

const inventory = configMap('capk-set-demo')
const CONFIG_MAP_RIGHTS = {apiGroups: [''], resources: ['configmaps'], verbs: ['*']}

describe('applying', () => {
  test('stops at a CRD whose names are taken, and says why', async () => {
    const s = await scene(cluster)
    await cluster.apply(crd('taken.test'))
    const rival = {
      ...crd('taken.test', ['v1'], undefined, {names: {kind: 'Widget', plural: 'gadgets'}}),
      metadata: {name: 'gadgets.taken.test'},
    }
    const run = await s.apply([rival, crd('free.test'), configMap('later')])
    expect(run.code).toBe(1)
    expect(outcomes(run.json)).toEqual({
      'CustomResourceDefinition/gadgets.taken.test': 'failed',
      'CustomResourceDefinition/widgets.free.test': 'created',
    })
    expect(item(run, 'gadgets.taken.test').message).toMatch(/^Applied, but not established .*already in use/)
    expect(await s.read(configMap('later'))).toBeUndefined()
  })

  test('goes in stages, marks what a dry run cannot verify, and records an ApplySet', async () => {
    const s = await scene(cluster)
    const inNew = {namespace: 'staged'}
    const objects = [
      webhooks('staged', 'nowhere'),
      widget('staged.test/v1'),
      binding('b', 'r', inNew),
      role('r', ['get'], ['pods'], inNew),
      crd('staged.test'),
      namespace('staged'),
    ]
    const dry = await s.apply(objects, ['--dry-run', '--exit-code'])
    expect(dry).toMatchObject({code: 3, writes: []})
    expect(dry.json.items.filter(({unverified}) => unverified).map(({name}) => name)).toEqual(['w', 'b', 'r'])

    const real = await s.apply(objects)
    expect(real.code, real.stdout).toBe(0)
    const order = real.writes.map(({resource}) => resource)
    expect(order.slice(1, 3).sort()).toEqual(['customresourcedefinitions', 'namespaces'])
    expect([order[0], ...order.slice(3)]).toEqual([
      'configmaps',
      'roles',
      'rolebindings',
      'widgets',
      'mutatingwebhookconfigurations',
      'configmaps',
    ])
    expect(
      real.requests
        .filter(({resource, code}) => resource === 'widgets' && code === 201)
        .map(({dryRun}) => dryRun),
    ).toEqual([true, false])

    const {metadata} = await s.read(inventory)
    expect((await s.read(objects[1])).metadata.labels[PART_OF]).toBe(
      metadata.labels['applyset.kubernetes.io/id'],
    )
    expect(metadata.annotations).toMatchObject({
      'applyset.kubernetes.io/additional-namespaces': 'staged',
      'applyset.kubernetes.io/contains-group-kinds': `CustomResourceDefinition.apiextensions.k8s.io,MutatingWebhookConfiguration.admissionregistration.k8s.io,Namespace,Role.${RBAC},RoleBinding.${RBAC},Widget.staged.test`,
    })
    const rival = await kubectl(
      ['apply', '-n', s.name, '--prune', '--applyset=configmap/capk-set-demo', '-f', '-'],
      {
        kubeconfig: cluster.admin,
        input: asText([configMap('a')]),
        env: {KUBECTL_APPLYSET: 'true'},
      },
    )
    expect(rival.stderr).toContain('managed by tooling "kubectl-capk"')
    expect(await s.apply(objects, ['--prune'])).toMatchObject({code: 0, writes: []})
  })

  test('keeps its inventory in a namespace that the set itself brings, and needs one otherwise', async () => {
    const run = (objects) =>
      capk(['apply', '-f', '-', '-n', 'own-home', '--set-name', 'demo'], {
        kubeconfig: cluster.product,
        input: asText(objects),
      })
    expect(await run([configMap('a', {}, {namespace: 'default'})])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Namespace own-home does not exist'),
    })
    expect((await run([configMap('a'), namespace('own-home')])).code).toBe(0)
    expect((await cluster.read(configMap('capk-set-demo', {}, {namespace: 'own-home'}))).data.places).toBe(
      'ConfigMap/own-home\nNamespace\n',
    )
  })

  test('reads per kind when nothing changed, and repairs what has drifted', async () => {
    const s = await scene(cluster)
    const maps = Array.from({length: 30}, (_, at) => configMap(`m${at}`, {a: '1', b: '2'}))
    const objects = [
      ...maps,
      deployment('d', {ports: [{containerPort: 80}], env: [{name: 'A', value: 'b'}]}),
      secret('s', {k: 'v'}),
    ]
    await s.apply(objects)
    const repeat = await s.apply(objects)
    expect(new Set(Object.values(outcomes(repeat.json)))).toEqual(new Set(['unchanged']))
    expect(
      repeat.requests
        .filter(({resource}) => resource)
        .map(({verb}) => verb)
        .sort(),
    ).toEqual(['get', 'list', 'list', 'list'])

    await cluster.delete(s.placed(maps[0]))
    await s.patch(maps[1], {data: {a: null}})
    await s.patch(maps[2], {data: {theirs: 'stays'}})
    await s.patch(maps[3], {metadata: {labels: null}})
    const repair = await s.apply(
      objects.with(4, configMap('m4', {a: '1'})).with(31, secret('s', {other: 'v'})),
    )
    expect(repair.writes.map(({name}) => name).sort()).toEqual([
      'capk-set-demo',
      'capk-set-demo',
      'm0',
      'm1',
      'm3',
      'm4',
      's',
    ])
    expect(item(repair, 'm1').changes).toEqual([{path: 'data.a', from: null, to: '1'}])
    expect((await s.read(maps[4])).data).toEqual({a: '1'})
    expect(Object.keys((await s.read(objects[31])).data)).toEqual(['other'])
  })

  test('stores what kubectl stores from the same YAML', async () => {
    const s = await scene(cluster)
    await cluster.apply(crd('yaml.test'))
    const text = (name: string, big = '9007199254740993') => String.raw`
apiVersion: yaml.test/v1
kind: Widget
metadata: {name: ${name}}
spec:
  words: [yes, No, on, OFF, y, N, tRue, "yes", 2024-01-02, 2001-12-14T21:59:43Z, 1:30, =, .5, 1., 1e3, +1, 0x1F, 0o17, 0b11, 089, 1_000, -0644, 1.2.3, _1]
  mode: 0644
  big: ${big}
  twice: 1
  twice: 2
  base: &base {a: 1, b: 1}
  other: &other {a: 3, c: 3}
  merged: {a: 0, <<: [*base, *other], b: 2}
  on: key
  010: octal key
  tagged: [!!str 1, !!binary aGk=, !custom x]
  text: "\x7f \x85 \u2028 \uFEFF é 😀"
  __proto__: {x-kubernetes-from: kept}
`
    await asAdmin(
      cluster,
      ['apply', '--server-side', '-n', s.name],
      text('theirs').replace(/ {2}text.*\n/, ''),
    )
    expect((await s.apply(text('ours'))).code).toBe(0)
    const stored = async (name: string) =>
      (
        await kubectl(['get', 'widgets.yaml.test', name, '-n', s.name, '-o', 'jsonpath={.spec}'], {
          kubeconfig: cluster.admin,
        })
      ).stdout
    const ours = await stored('ours')
    expect(ours.replace(/"text":"[^"]*",/, '')).toBe(await stored('theirs'))
    expect(ours).toContain('"big":9007199254740993')
    expect(JSON.parse(ours).text).toBe('\x7f \x85 \u2028 \uFEFF é 😀')
    expect((await s.apply(text('ours'))).writes).toEqual([])
    expect(item(await s.apply(text('ours', '9007199254740992')), 'ours').changes).toEqual([
      {path: 'spec.big', from: '9007199254740993', to: '9007199254740992'},
    ])
  })

  test('upgrades a CRD together with objects that need its new field or version', async () => {
    const s = await scene(cluster)
    const schema = (...names: string[]) => ({
      properties: Object.fromEntries(names.map((name) => [name, {type: 'string'}])),
    })
    await s.apply([crd('grow.test', ['v1'], schema('a')), widget('grow.test/v1', {a: '1'})])
    const field = await s.apply([
      crd('grow.test', ['v1'], schema('a', 'b')),
      widget('grow.test/v1', {b: '2'}),
    ])
    expect(field.code, field.stdout).toBe(0)
    const version = await s.apply(
      [crd('grow.test', ['v1', 'v2'], schema('a', 'b')), widget('grow.test/v2', {b: '3'})],
      ['--prune'],
    )
    expect(Object.values(outcomes(version.json))).toEqual(['configured', 'configured'])
    expect((await s.read(widget('grow.test/v2'))).spec).toEqual({b: '3'})
  })

  test('applies the status of a kind that has no status subresource', async () => {
    const s = await scene(cluster)
    const definition: any = crd('status.test')
    definition.spec.versions[0].schema.openAPIV3Schema.properties.status = {type: 'string'}
    await s.apply([definition, {...widget('status.test/v1'), status: 'one'}])
    const next = await s.apply([definition, {...widget('status.test/v1'), status: 'two'}])
    expect(item(next, 'w').changes).toEqual([{path: 'status', from: 'one', to: 'two'}])
    definition.spec.versions[0].schema.openAPIV3Schema.properties.status.maxLength = 9
    expect((await s.text([definition], ['--diff'])).stdout).toContain('+ schema[v1].status (maxLength): 9\n')
  })

  test('shows a diff with secrets masked, new rights and lost flags', async () => {
    const s = await scene(cluster)
    await s.apply([
      secret('s', {key: 'old-secret'}),
      role('r', ['get'], ['pods']),
      deployment('d', {args: ['--leader-elect', '--v=1']}),
    ])
    const next = [
      secret('s', {key: 'new-secret'}),
      secret('fresh', {key: 'third-secret'}),
      role('r', ['get'], ['pods', 'secrets']),
      deployment('d', {args: ['--v=2']}),
    ]
    const diff = await s.text(next, ['--diff', '-v'])
    expect(diff).toMatchObject({code: 0, writes: []})
    expect(diff.stdout).toContain('~ data.key: *** → *** (changed)')
    expect(diff.stdout).toContain('! New rights: get on secrets\n')
    expect(diff.stdout).toContain('! Lost flags: container manager no longer has --leader-elect\n')
    const printed = diff.stdout + diff.stderr + (await s.apply(next, ['--diff'])).stdout
    for (const value of ['old-secret', 'new-secret', 'third-secret'])
      for (const form of [value, btoa(value)]) expect(printed).not.toContain(form)
  })

  test('waits as kstatus does', async () => {
    const s = await scene(cluster)
    const app = deployment('d')
    const expired = await s.apply([app, configMap('a')], ['--wait', '--timeout', '100ms'])
    expect(expired.code).toBe(3)
    expect(expired.json.items.map(({readiness}) => readiness.status)).toEqual(['InProgress', 'Current'])

    const waiting = startCapk(['apply', '-f', '-', '-n', s.name, '--set-name', 'demo', '--wait'], {
      kubeconfig: cluster.product,
      input: asText([app]),
    })
    await waiting.waitFor('Waiting: 0 of 1 ready')
    const counts = {
      observedGeneration: 1,
      replicas: 1,
      updatedReplicas: 1,
      readyReplicas: 1,
      availableReplicas: 1,
    }
    const conditions = (reason: string) => [
      {type: 'Available', status: 'True'},
      {type: 'Progressing', status: 'True', reason},
    ]
    await s.patch(app, {status: {...counts, conditions: conditions('NewReplicaSetAvailable')}})
    expect(await waiting.ended).toMatchObject({code: 0, stderr: expect.stringContaining('All are ready')})

    await s.patch(app, {status: {conditions: conditions('ProgressDeadlineExceeded')}})
    expect((await s.apply([app], ['--wait'])).code).toBe(1)
  })

  test('takes a provider from the newest of its ConfigMaps, without the environment', async () => {
    const s = await scene(cluster)
    const labels = (version: string) => ({
      'provider.cluster.x-k8s.io/name': 'toy',
      'provider.cluster.x-k8s.io/type': 'infrastructure',
      'provider.cluster.x-k8s.io/version': version,
    })
    const components = (version: string) => asText([configMap('settings', {version, mode: '${MODE:=plain}'})])
    await cluster.apply([
      s.placed(configMap('toy', {components: components('old')}, {labels: labels('v0.9.0')})),
      s.placed({
        ...configMap('newer', {}, {labels: labels('v0.10.0')}),
        binaryData: {components: gzipSync(components('new')).toString('base64')},
      }),
    ])
    const run = async (...flags: string[]) => {
      const result = await capk(['apply', '-n', s.name, ...flags], {
        kubeconfig: cluster.product,
        env: {MODE: 'from-env'},
      })
      expect(result.stderr).toContain('Set toy:')
      return (await s.read(configMap('settings'))).data
    }
    expect(await run('--provider', 'toy')).toEqual({version: 'new', mode: 'plain'})
    expect(await run('--provider', 'infrastructure-toy:v0.9.0', '--var-env')).toEqual({
      version: 'old',
      mode: 'from-env',
    })
    expect(await run('--from-configmap', 'newer', '--var', 'MODE=x')).toEqual({version: 'new', mode: 'x'})
    expect(
      (await capk(['apply', '-n', s.name, '--provider', 'none'], {kubeconfig: cluster.product})).code,
    ).toBe(2)
  })
})

describe('a long input', () => {
  const long = configMap('long', {text: 'x'.repeat(250_000)})
  const provided = (provider: string) =>
    configMap(provider, {}, {labels: {'cluster.x-k8s.io/provider': provider}})

  test('has its set read ahead, and nothing read twice', async () => {
    const s = await scene(cluster)
    await s.apply([long, secret('s', {k: 'v'})])
    const repeat = await s.apply([long, secret('s', {k: 'v'})])
    expect(outcomes(repeat.json)).toEqual({'ConfigMap/long': 'unchanged', 'Secret/s': 'unchanged'})
    const verbs = repeat.requests.filter(({resource}) => resource).map(({verb}) => verb)
    expect(verbs).toEqual(['get', 'list', 'list'])
    const upgrade = await s.apply([long, configMap('new')], ['--prune'])
    expect(outcomes(upgrade.json)).toEqual({
      'ConfigMap/long': 'unchanged',
      'ConfigMap/new': 'created',
      'Secret/s': 'pruned',
    })
  })

  test('takes nothing from a set that it only seemed to name', async () => {
    const s = await scene(cluster)
    await s.apply([provided('other'), secret('s', {k: 'v'})], ['--set-name', 'other'])
    const input = `# cluster.x-k8s.io/provider: other\n${asText([provided('mine'), long])}`
    const flags = ['-f', '-', '-n', s.name, '--prune', '-o', 'json']
    const {json} = await capk(['apply', ...flags], {kubeconfig: cluster.product, input})
    expect(json.set.name).toBe('mine')
    expect(outcomes(json)).toEqual({'ConfigMap/mine': 'created', 'ConfigMap/long': 'created'})
    expect((await s.read(configMap('capk-set-mine'))).data.places).toBe(`ConfigMap/${s.name}\n`)
  })

  test('has its faults told while the server is silent', async () => {
    const proxy = await startFaultProxy(cluster)
    onTestFinished(() => proxy.close())
    proxy.goSilent()
    const {code, stderr} = await capk(['apply', '-f', '-', '--set-name', 'demo', '--request-timeout', '0'], {
      kubeconfig: cluster.product.kubeconfigWith({server: proxy.url}),
      input: asText([long, configMap('')]),
    })
    expect([code, stderr]).toEqual([2, expect.stringContaining('metadata.name is missing')])
  })
})

describe('the verdict', () => {
  test('names the owner of a conflicting field, and forces only when told', async () => {
    const s = await scene(cluster)
    await s.apply([configMap('a')])
    await s.patch(configMap('a'), {data: {a: 'theirs'}}, 'tuner')
    const objects = [configMap('new'), configMap('a')]
    const refused = await s.apply(objects)
    expect(refused).toMatchObject({code: 4, writes: []})
    expect(refused.json.items).toMatchObject([
      {
        name: 'a',
        outcome: 'conflict',
        message: expect.stringMatching(/data\.a \(owned by tuner\).*--force-conflicts/),
      },
    ])
    expect(refused.json.skipped).toMatchObject([{name: 'new'}])
    expect((await s.apply(objects, ['--adopt'])).code).toBe(4)
    expect((await s.apply(objects, ['--force-conflicts'])).code).toBe(0)
    expect((await s.read(configMap('a'))).data).toEqual({a: '1'})
  })

  test('lists every obstacle at once, and writes nothing', async () => {
    const s = await scene(cluster)
    await s.apply([deployment('d'), binding('b', 'old'), crd('stored.test', ['v1alpha1'])])
    const refused = await s.apply(
      [
        configMap('fine'),
        deployment('d', {}, 'other'),
        binding('b', 'new'),
        role('new', ['get'], ['pods']),
        crd('stored.test', ['v1']),
        widget('unknown.test/v1'),
        configMap('lost', {}, {namespace: 'no-such-namespace'}),
        {...secret('typo', {key: 'hush-hush'}), dta: {}},
      ],
      ['--prune'],
    )
    expect(refused).toMatchObject({code: 1, writes: []})
    expect(Object.fromEntries(refused.json.items.map(({name, message}) => [name, message]))).toEqual({
      d: expect.stringContaining('spec.selector: field is immutable'),
      b: expect.stringContaining('roleRef is immutable'),
      'widgets.stored.test': expect.stringMatching(
        /widgets\.stored\.test may be stored as v1alpha1, which this release drops/,
      ),
      w: expect.stringContaining('neither served'),
      lost: expect.stringContaining('no-such-namespace'),
      typo: expect.stringContaining('.dta'),
    })
  })

  test('finds duplicates that only the scope of a kind reveals', async () => {
    const s = await scene(cluster)
    const result = await s.text([
      namespace('twin'),
      {...namespace('twin'), metadata: {name: 'twin', namespace: 'x', labels: {a: 'b'}}},
    ])
    expect(result).toMatchObject({
      code: 2,
      writes: [],
      stderr: expect.stringContaining('stdin:3: Namespace twin is a duplicate of the one at stdin:1'),
    })
  })

  test("refuses another set's object and another tool's inventory", async () => {
    const s = await scene(cluster)
    await s.apply([configMap('a'), configMap('b')], ['--set-name', 'first'])
    const refused = await s.apply([configMap('a')], ['--force-conflicts', '--adopt'])
    expect(refused).toMatchObject({code: 4, writes: []})
    expect(item(refused, 'a').message).toMatch(/"first".*--take-from-sets/)
    expect((await s.apply([configMap('a')], ['--take-from-sets', '--field-manager', 'second'])).code).toBe(0)
    expect((await s.apply([configMap('b')], ['--set-name', 'first', '--prune'])).writes).toEqual([])

    await cluster.apply(s.placed(configMap('capk-set-taken')))
    expect(await s.text([configMap('c')], ['--set-name', 'taken'])).toMatchObject({code: 4, writes: []})
  })

  test('finds missing rights, also for what cannot be dry-run', async () => {
    const s = await scene(cluster)
    const user = await cluster.account('limited', [
      CONFIG_MAP_RIGHTS,
      {apiGroups: [''], resources: ['namespaces'], verbs: ['*']},
      {apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list']},
      {apiGroups: [RBAC], resources: ['roles', 'rolebindings'], verbs: ['get', 'list', 'create', 'patch']},
    ])
    const inNew = {namespace: 'rights'}
    const allowed = [
      namespace('rights'),
      role('modest', ['get'], ['configmaps'], inNew),
      binding('to-modest', 'modest', inNew),
      role('here', ['get'], ['configmaps']),
      binding('to-here', 'here'),
    ]
    const denied = [
      secret('now', {}),
      {...secret('later', {}), metadata: {name: 'later', ...inNew}},
      role('greedy', ['delete'], ['pods'], inNew),
      binding('to-greedy', 'greedy', inNew),
    ]
    const refused = await s.apply([...allowed, ...denied], [], user)
    expect(refused).toMatchObject({code: 1, writes: []})
    expect(refused.json.items.map(({message}) => message)).toEqual([
      expect.stringContaining('cannot patch resource "secrets"'),
      expect.stringContaining('may not create secrets, patch secrets in namespace rights'),
      expect.stringMatching(/delete pods.*escalate/),
      expect.stringMatching(/delete pods.*bind/),
    ])
    const applied = await s.apply(allowed, [], user)
    expect(applied.code, applied.stdout).toBe(0)
    const pruning = await s.apply([...allowed.slice(0, -1), configMap('new')], ['--prune'], user)
    expect(pruning).toMatchObject({code: 1, writes: []})
    expect(item(pruning, 'to-here').message).toContain('cannot delete')
  })

  test('works by name for an account that may not list, but will not prune blind', async () => {
    const s = await scene(cluster)
    const user = await cluster.account(
      'by-name',
      [{...CONFIG_MAP_RIGHTS, verbs: ['get', 'create', 'patch', 'delete']}],
      s.name,
    )
    expect((await s.apply([configMap('a'), configMap('b')], [], user)).code).toBe(0)
    expect(await s.apply([configMap('a')], [], user)).toMatchObject({code: 0, writes: []})
    expect(await s.apply([configMap('c')], ['--prune'], user)).toMatchObject({
      code: 1,
      writes: [],
      stderr: expect.stringContaining('cannot list'),
    })
  })
})

describe('no fights', () => {
  test('leaves placeholder bundles and aggregated rules to their controllers', async () => {
    const s = await scene(cluster)
    const conversion = (caBundle: string) => ({
      conversion: {
        strategy: 'Webhook',
        webhook: {conversionReviewVersions: ['v1'], clientConfig: {url: 'https://127.0.0.1:1/', caBundle}},
      },
    })
    const definition = crd('bundle.test', ['v1'], undefined, conversion('Cg=='))
    const hooks = webhooks('bundle', 'nowhere', ['a', 'b'], {caBundle: ''})
    const aggregated = {
      apiVersion: `${RBAC}/v1`,
      kind: 'ClusterRole',
      metadata: {name: 'gathered'},
      aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: 'b'}}]},
      rules: [],
    }
    const first = await s.apply([definition, hooks, aggregated])
    expect(first.code).toBe(0)
    expect(first.stderr).toMatch(
      /Left out the placeholder caBundle of CustomResourceDefinition widgets\.bundle\.test/,
    )

    await s.patch(definition, {spec: conversion(realBundle)}, 'injector')
    await s.patch(
      hooks,
      {webhooks: hooks.webhooks.map(({name}) => ({name, clientConfig: {caBundle: realBundle}}))},
      'injector',
      'strategic-merge',
    )
    await s.patch(aggregated, {rules: role('', ['get'], ['pods']).rules}, 'aggregator')
    expect(await s.apply([definition, hooks, aggregated], ['--force-conflicts'])).toMatchObject({
      code: 0,
      writes: [],
    })
    expect((await s.read(definition)).spec.conversion.webhook.clientConfig.caBundle).toBe(realBundle)

    expect(
      (await s.apply([definition, {...hooks, webhooks: hooks.webhooks.slice(1)}, aggregated])).code,
    ).toBe(0)
    expect((await s.read(hooks)).webhooks).toMatchObject([
      {name: 'b.bundle.example.test', clientConfig: {caBundle: realBundle}},
    ])
  })
})
