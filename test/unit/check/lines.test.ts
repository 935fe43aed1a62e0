import {readdirSync, readFileSync} from 'node:fs'
import {dump} from 'js-yaml'
import {describe, expect, it} from 'vitest'
import {upstreamMissing, upstreamPath} from '../../support/upstream.js'
import {check, design, TEMPLATE_VARIABLES, yamlOf} from './manifests.js'

function faulty() {
  const {objects, vm, instance, controlPlane} = design()
  vm.runStrategy = 'Manual'
  controlPlane.spec.replicas = 4
  instance.domain.devices.disks.push({disk: {}, name: 'second'})
  return objects
}

const list = (items) => ({apiVersion: 'v1', kind: 'List', items})
const json = (value) => JSON.stringify(value, null, 2)

it.each([
  ['documents', () => `# A comment\n\n---\n---\n${yamlOf(faulty())}`],
  ['CRLF and a byte-order mark', () => `\ufeff${yamlOf(faulty()).replaceAll('\n', '\r\n')}`],
  ['comments and blank lines', () => yamlOf(faulty()).replace(/\n(?!---)/g, '\n\n  # name: second\n')],
  ['a List', () => dump(list(faulty()))],
  ['Lists within a List', () => dump(list(faulty().map((one) => list([one]))), {noArrayIndent: true})],
  ['a JSON List', () => json(list(faulty()))],
  ['a stream of JSON', () => faulty().map(json).join('\n')],
])('the line is that of the field, in %s', async (_, text) => {
  const {said} = await check(text())
  expect(said.map((line) => line.replace(/[",]/g, ''))).toEqual([
    'EvenEtcdMembers at replicas: 4',
    'VMNeverStarts at runStrategy: Manual',
    'DiskWithoutVolume at name: second',
  ])
})

it('UTF-16 has the same lines', async () => {
  const text = yamlOf(faulty())
  const [wide, plain] = [await check(Buffer.from(`\ufeff${text}`, 'utf16le')), await check(text)]
  expect(wide.findings).toEqual(plain.findings)
})

it('a variable of several lines moves nothing, and a mistake within it is on its line', async () => {
  const text = yamlOf(design().objects)
    .replace('format: cloud-config', 'preKubeadmCommands: ${COMMANDS}')
    .replace('replicas: 2', 'replicas: 2\n  minReadySeconds: ${UNSET:=0}')
    .replace(/runStrategy: Always(?![\s\S]*runStrategy)/, '${STRATEGY}')
    .replace(/(?<=version: )v1.34.1(?![\s\S]*version: )/, '${VERSION}')
  const variables = [
    'COMMANDS=[a,\n      b,\n      c]',
    'STRATEGY=\n\n          running: false',
    'VERSION=v1.35.0',
  ]
  expect((await check(text, undefined, variables)).said).toEqual([
    'VMNeverStarts at ${STRATEGY}',
    'WorkersTooNew at version: ${VERSION}',
  ])
})

it('flow style, anchors and merges', async () => {
  const text = `apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: KubevirtMachineTemplate
metadata: {name: t}
devices: &devices
  disks: [{name: a},
    {name: b}]
spec:
  template:
    spec:
      virtualMachineTemplate:
        spec:
          "runStrategy":
            Halted
          template: {spec: {volumes: [{name: a}], domain: {devices: {<<: *devices}}}}
`
  expect((await check(text)).said).toEqual([
    'DiskWithoutVolume at {name: b}]',
    'VMNeverStarts at "runStrategy":',
  ])
})

describe.skipIf(upstreamMissing)("upstream's templates", () => {
  it('give no finding offline', async () => {
    const names = readdirSync(upstreamPath('templates'))
    expect(names).toHaveLength(6)
    for (const name of names)
      expect(
        await check(readFileSync(upstreamPath('templates', name)), undefined, TEMPLATE_VARIABLES),
        name,
      ).toMatchObject({said: [], exit: 0})
  })
})
