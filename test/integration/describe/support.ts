import {describeFleet} from '../../../src/fleet/describe.js'
import {Inquiry} from '../../../src/fleet/inquiry.js'
import {seeMachine} from '../../../src/fleet/machine-sight.js'
import {machineWait} from '../../../src/fleet/machine-wait.js'
import {ClusterCache} from '../../../src/watch/cluster-cache.js'

async function withCache(account, read) {
  const cache = new ClusterCache(account.endpoint, {
    readOnly: true,
    byName: true,
    watchAfterMs: 600_000,
    timeoutMs: 60_000,
  })
  const stop = new AbortController()
  try {
    return await read(cache, {signal: stop.signal, patienceMs: 60_000, checksBootstrap: true})
  } finally {
    stop.abort()
    cache.close()
  }
}

/** In this process, which is quick enough to poll. */
export const described = (account, kind, namespace, name?) =>
  withCache(account, (cache, options) => describeFleet(cache, {kind, namespace, name}, options))

/** What a live view, which holds plain objects and no Secrets, says of a machine. */
export const heldWait = (account, machine) =>
  withCache(account, async (cache, options) => {
    const {cluster, kubevirtMachine, facts, node} = await seeMachine(
      new Inquiry(cache, options, 'machine'),
      machine,
    )
    const {kubevirtCluster, vm, instance, dataVolumes} = facts!
    return machineWait(
      {machine, cluster, kubevirtCluster, kubevirtMachine, vm, instance, dataVolumes, node},
      new Date(),
    )
  })

export const flatten = (nodes) => nodes.flatMap((node) => [node, ...flatten(node.children)])
export const reasonsOf = ({blockers}) => blockers.map(({reason}) => reason)
