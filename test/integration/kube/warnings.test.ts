import {afterAll, beforeAll, expect, it} from 'vitest'
import {parseWarnings} from '../../../src/kube/warnings.js'
import {capk, capkInTerminal, crdsOf, startClusters, tmuxMissing} from '../../support/index.js'

const DEPRECATION = 'Clusters of this "version", née v2, are going away'
let world
let options

beforeAll(async () => {
  world = await startClusters({management: {crds: ['cluster-api', 'capk', 'kubevirt']}})
  options = {kubeconfig: world.management.product}
  const clusters = crdsOf('cluster-api').find(({spec}) => spec.names.kind === 'Cluster')
  for (const version of clusters.spec.versions)
    Object.assign(version, {deprecated: true, deprecationWarning: DEPRECATION})
  await world.management.apply([
    clusters,
    {
      apiVersion: 'cluster.x-k8s.io/v1beta2',
      kind: 'Cluster',
      metadata: {namespace: 'default', name: 'blue'},
      spec: {paused: true},
    },
    {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: {name: 'strict', labels: {'pod-security.kubernetes.io/warn': 'baseline'}},
    },
  ])
})
afterAll(() => world?.stop())

it('reads several warnings from one header, and only those of Kubernetes', () => {
  expect(parseWarnings('299 - "a, \\"b\\"", 110 proxy "stale", 299 - "c\\\\"')).toEqual(['a, "b"', 'c\\'])
})

it.each([['why', 'cluster/blue'], ['reconcile', 'cluster/blue', '--dry-run'], ['probe'], ['top', '--once']])(
  '%s shows a deprecation once, on stderr',
  async (...args) => {
    const {stdout, stderr} = await capk(args, options)
    expect(stderr.split('\n').filter((line) => line.includes('going away'))).toEqual([
      `Warning: ${DEPRECATION}`,
    ])
    expect(stdout).not.toContain('going away')
  },
)

it('apply shows a warning once, and its JSON has it with each object that it is about', async () => {
  const pod = (name, hostNetwork) => ({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {namespace: 'strict', name},
    spec: {hostNetwork, containers: [{name: 'main', image: 'main'}]},
  })
  const input = [pod('a', true), pod('b', false), pod('c', true)]
    .map((each) => JSON.stringify(each))
    .join('\n---\n')
  const args = ['apply', '-f', '-', '--set-name', 'pods']
  const diff = await capk([...args, '--diff'], {...options, input})
  expect((diff.stdout + diff.stderr).match(/PodSecurity/g)).toHaveLength(1)

  const {json, stderr, code} = await capk([...args, '-o', 'json'], {...options, input})
  const warning = expect.stringContaining('would violate PodSecurity "baseline:latest"')
  expect(code).toBe(0)
  expect(json.items.map(({warnings}) => warnings)).toEqual([[warning], [], [warning]])
  expect(stderr.match(/^Warning: would violate PodSecurity/gm)).toHaveLength(1)
})

it.skipIf(tmuxMissing)('top keeps a warning off its screen, and shows it when it has quit', async () => {
  const terminal = await capkInTerminal(['top'], {...options, columns: 120, rows: 24})
  try {
    await terminal.waitFor('blue')
    expect(await terminal.screen()).not.toContain('going away')
    await terminal.press('q')
    await terminal.waitFor(`Warning: ${DEPRECATION}`)
  } finally {
    await terminal.close()
  }
})
