import type {Fleet} from '../sandbox/fleet.js'
import type {ClusterDesign} from '../sandbox/manifests.js'
import type {Pace} from '../sandbox/simulators/simulator.js'

export const WATCHABLE_PACE: Pace = {stepMs: 250, bootstrapMs: 1000}
export const HEALTHY_CLUSTER: ClusterDesign = {name: 'blue', workers: 2, persistent: true}

const namespace = 'staging'
const STUCK: ClusterDesign = {namespace, name: 'green', faults: {workers: ['unschedulable']}}
const DOWN: ClusterDesign = {namespace, name: 'red', workers: 0}

export async function stageTrouble(fleet: Fleet, signal: AbortSignal): Promise<void> {
  await fleet.addCluster(STUCK)
  await fleet.addCluster(DOWN)
  await fleet.simulation.idle(signal)
}
