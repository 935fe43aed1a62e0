import {mkdirSync, mkdtempSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {dirname, join} from 'node:path'
import {describe, expect, onTestFinished, test} from 'vitest'
import {componentRefusals} from '../../../src/apply/component.js'
import {lostPaths} from '../../../src/apply/field-loss.js'
import {InputLoader} from '../../../src/apply/input/load.js'
import {clusterctlName} from '../../../src/apply/input/providers.js'

const LABEL = 'cluster.x-k8s.io/provider'
const object = (apiVersion: string, kind: string, name: string, rest = {}, label?: string): any => ({
  apiVersion,
  kind,
  metadata: {name, labels: label && {[LABEL]: label}},
  ...rest,
})
const crd = (contract: string, label?: string, name = contract) =>
  object(
    'apiextensions.k8s.io/v1',
    'CustomResourceDefinition',
    name,
    {spec: {group: `${contract}.cluster.x-k8s.io`}},
    label,
  )
const controller = (name: string, image = 'app', label?: string) =>
  object(
    'apps/v1',
    'Deployment',
    name,
    {
      spec: {
        containers: [
          {name: 'proxy', image: 'proxy:v9.9.9'},
          {name: 'manager', image},
        ],
      },
    },
    label,
  )
const map = (name: string) => object('v1', 'ConfigMap', name)

function load(files: Record<string, string | object[]>, options = {}): Promise<any> {
  const folder = mkdtempSync(join(tmpdir(), 'capk-providers-'))
  onTestFinished(() => rmSync(folder, {recursive: true}))
  const paths = Object.entries(files).map(([name, content]) => {
    const path = join(folder, name)
    mkdirSync(dirname(path), {recursive: true})
    writeFileSync(
      path,
      typeof content === 'string' ? content : content.map((item) => JSON.stringify(item)).join('\n---\n'),
    )
    return path
  })
  const all = {
    paths,
    recursive: false,
    images: [],
    namespace: 'default',
    prune: false,
    stdin: undefined as never,
    ...options,
  }
  return new InputLoader(undefined as never, all, new AbortController().signal).load()
}

describe('substitution', () => {
  const file = (name: string, labels: string, data: string) =>
    `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}, labels: {${labels}}}\ndata: {${data}}`
  const provider = (value: string) => file('p', `${LABEL}: toy`, `a: ${value}`)
  const dataOf = async (...input: Parameters<typeof load>) =>
    (await load(...input)).manifests.map(({object}) => object.data.a)

  test("is on for a provider's file, and off for one beside it that only mentions the label", async () => {
    const other = file('o', '', `a: "\${A:=x} $$", ${LABEL}: toy`)
    expect(await dataOf({'p.yaml': provider('${A:=x}'), 'o.yaml': other})).toEqual(['x', '${A:=x} $$'])
  })

  test('fails on an unset variable, unless it is turned off', async () => {
    const files = {'p.yaml': provider('"${A}"')}
    await expect(load(files)).rejects.toMatchObject({
      exit: 2,
      message: expect.stringContaining('A is not set'),
    })
    expect(await load(files, {substitute: false})).toMatchObject({
      notices: [],
      manifests: [{object: {data: {a: '${A}'}}}],
    })
  })
})

describe('the providers of an input', () => {
  const membersOf = async (files) =>
    (await load(files)).providers.map((provider) => [
      clusterctlName(provider),
      ...provider.manifests.map(({object}) => object.metadata.name),
    ])

  test('take their type from their CRDs, and the unlabelled objects of their own files only', async () =>
    expect(
      await membersOf({
        'a.yaml': [crd('infrastructure', 'toy')],
        'b.yaml': [controller('d', 'app', 'toy'), map('near')],
        'c.yaml': [map('far')],
      }),
    ).toEqual([['infrastructure-toy', 'infrastructure', 'd', 'near']]))

  test('are told apart by file, and count a common Namespace once', async () => {
    const home = (label: string) => object('v1', 'Namespace', 'home', {}, label)
    expect(
      await membersOf({
        'a.yaml': [home('toy'), crd('bootstrap', 'toy')],
        'b.yaml': [home('toy'), crd('controlplane', 'toy')],
        'c.yaml': [home('ipam-x')],
      }),
    ).toEqual([
      ['bootstrap-toy', 'home', 'bootstrap'],
      ['control-plane-toy', 'controlplane'],
    ])
  })

  test.each([
    ['c-v3.0.0.yaml', 'r:5000/app:v1.0.0@sha256:f', {images: ['r:5000/app=m:v2.0.0']}, 'v1.0.0'],
    ['c-v3.0.0.yaml', 'app', {images: ['app=m:2.0.0-rc.1']}, 'v2.0.0-rc.1'],
    ['c-v3.0.0.yaml', 'app:dev', {}, 'v3.0.0'],
    ['v4.0.0/c.yaml', 'app:dev', {}, 'v4.0.0'],
    ['c.yaml', 'app:v1.0.0', {providerVersion: 'v5.0.0'}, 'v5.0.0'],
    ['c.yaml', 'app:dev', {}, undefined],
  ])('%s with image %s and %j is version %s', async (path, image, options, version) =>
    expect((await load({[path]: [controller('d', image, 'toy')]}, options)).providers[0].version).toBe(
      version,
    ),
  )
})

describe('another component', () => {
  const [a, b, bootstrap, controlPlane] = [
    controller('a'),
    controller('b'),
    crd('bootstrap'),
    crd('controlplane'),
  ]
  test.each([
    ['another controller of another contract', [a, bootstrap], [b, controlPlane], true],
    ['the same controller name, with another contract', [a, bootstrap], [a, controlPlane], true],
    [
      "another controller that also ships the first one's CRDs",
      [a, bootstrap],
      [b, bootstrap, controlPlane],
      true,
    ],
    [
      'another controller with other kinds of one contract',
      [a, bootstrap],
      [b, crd('bootstrap', undefined, 'x')],
      true,
    ],
    ['one of two components that the set holds', [a, b, bootstrap, controlPlane], [b, controlPlane], true],
    ['nothing in common, and no CRDs', [a, map('x')], [b, map('y')], true],
    ['a renamed controller', [a, bootstrap], [b, bootstrap], false],
    ['a renamed controller without CRDs', [a, map('x')], [b, map('x')], false],
    ['a dropped second controller', [a, b, bootstrap], [a, bootstrap], false],
    ['a new contract', [a, bootstrap], [a, bootstrap, controlPlane], false],
  ])('%s: %#', (_, members, input, isRefused) => {
    const context = (isInferred: boolean): any => ({set: {name: 'toy', isInferred}, prune: true})
    expect(componentRefusals(context(true), members, input).length > 0).toBe(isRefused)
    expect(componentRefusals(context(false), members, input)).toEqual([])
  })
})

test.each([
  ['a map', {additionalProperties: {properties: {a: {}}}}, ['m.key.b']],
  ['preserved fields', {'x-kubernetes-preserve-unknown-fields': true}, []],
  [
    'a closed part of preserved fields',
    {'x-kubernetes-preserve-unknown-fields': true, properties: {key: {}}},
    ['m.key.a', 'm.key.b'],
  ],
  ['a value of another type', {type: 'string'}, ['m.key']],
])('a schema with %s prunes as the server does', (_, m, paths) =>
  expect(lostPaths({m: {key: {a: 1, b: 2}}}, {}, {properties: {m}})).toEqual(paths),
)
