import {readFileSync} from 'node:fs'
import {describe, expect, onTestFinished, test} from 'vitest'
import {capk, startClusters, type TestCluster, upstreamMissing, upstreamPath} from '../../support/index.js'

const release = (name: string) => upstreamPath('providers', `${name}.yaml`)
const fromFile =
  (name: string, ...flags: string[]) =>
  async () => ['-f', release(name), ...flags]
const fromConfigMap = (name: string) => async (cluster: TestCluster) => {
  await cluster.apply(readFileSync(release(name), 'utf8'))
  return [
    '--from-configmap',
    'cluster-api',
    '-n',
    'openshift-cluster-api',
    '--image',
    'to.be/replaced:v99=localhost/capi:1',
  ]
}

const PAIRS = [
  {provider: 'kubevirt', older: fromFile('capk-v0.10.5'), newer: fromFile('capk-v0.11.2'), counts: [15, 15]},
  {
    provider: 'cluster-api',
    older: fromFile('cluster-api-v1.13.5'),
    newer: fromFile('cluster-api-v1.14.0'),
    counts: [26, 26],
  },
  {
    provider: 'cluster-api',
    older: fromConfigMap('openshift-4.20-core-configmap'),
    newer: fromConfigMap('openshift-4.21-core-configmap-zstd'),
    counts: [12, 25],
  },
]

describe.skipIf(upstreamMissing)('real providers', () => {
  test.each(PAIRS)(
    '$provider installs, upgrades, and then writes nothing: $counts objects',
    async ({provider, older, newer, counts}) => {
      const {cluster, stop} = await startClusters({cluster: {crds: ['upstream/cert-manager']}})
      onTestFinished(stop)
      const apply = async (flags: string[]) => {
        const result = await capk(['apply', ...flags, '--prune', '-o', 'json', '--request-timeout', '60s'], {
          kubeconfig: cluster.product,
        })
        expect(result.code, result.stderr + result.stdout.slice(0, 5000)).toBe(0)
        expect(result.json.set.name).toBe(provider)
        expect(result.stderr).not.toContain('as written')
        return result.json.items.map(({outcome}) => outcome)
      }
      expect(await apply(await older(cluster))).toEqual(Array(counts[0]).fill('created'))
      const flags = await newer(cluster)
      const upgrade = await apply(flags)
      expect(upgrade).toContain('configured')
      expect(upgrade.filter((outcome) => outcome !== 'pruned')).toHaveLength(counts[1])
      const mark = cluster.mark()
      expect(await apply(flags)).toEqual(Array(counts[1]).fill('unchanged'))
      expect(await cluster.product.writes(mark)).toEqual([])
      const dryRuns = (await cluster.product.requests(mark)).filter(({dryRun}) => dryRun)
      expect(dryRuns.map(({resource}) => resource)).not.toContain('customresourcedefinitions')
    },
  )
})
