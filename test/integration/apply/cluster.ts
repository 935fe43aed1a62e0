import {afterAll, beforeAll} from 'vitest'
import {startClusters, type TestCluster, type TestClusters} from '../../support/index.js'

// Each file that imports these gets a bare cluster of its own.
export let world: TestClusters<'cluster'>
export let cluster: TestCluster

beforeAll(async () => {
  world = await startClusters({cluster: {}})
  cluster = world.cluster
})
afterAll(() => world?.stop())
