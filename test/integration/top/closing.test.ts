import {expect, onTestFinished, test} from 'vitest'
import {Meters} from '../../../src/fleet/sources/live/usage.js'
import {ClusterCache} from '../../../src/watch/cluster-cache.js'
import {serveSilence} from '../probe/fixtures.js'

test('quitting while a kubeconfig is being read ends the reading of usage without a crash', async () => {
  const server = await serveSilence()
  onTestFinished(() => void server.close())
  const cache = new ClusterCache({server: server.url, identity: {}}, {env: {}, byName: true})
  const meters = new Meters(cache.registry, () => {})
  meters.advance([{cluster: {namespace: 'team', name: 'blue'}}])
  await expect.poll(() => cache.registry.management.server.isBusy).toBe(true)
  cache.close()
  await expect.poll(() => meters.isBusy, {timeout: 10_000}).toBe(false)
})
