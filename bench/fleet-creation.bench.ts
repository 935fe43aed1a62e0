// From the start of `reconcile` until each new machine of a cluster has its VM. MACHINES and ROUNDS set the sizes.
import {capk} from '../test/support/index.js'
import {median, report, timed} from './measure.js'
import {
  audited,
  bareWrite,
  inParallel,
  type Sent,
  stageClusters,
  stageMachines,
  startWorld,
  type World,
} from './staged-fleet.js'

const MACHINES = Number(process.env.MACHINES ?? 200)
const ROUNDS = Number(process.env.ROUNDS ?? 5)
const BARE_AT_ONCE = 8
const NAMES = Array.from({length: MACHINES}, (_, n) => `m${n}`)

const stage = (world: World, namespace: string) =>
  stageMachines(
    world,
    NAMES.map((name) => ({namespace, name})),
  )

/** The servers' audit logs say when the last VM was stored. */
async function reconciled(world: World, namespace: string) {
  await stage(world, namespace)
  const startedAt = Date.now()
  const {ms, requests, writes} = await audited(world, () =>
    capk(['reconcile', '-n', namespace], {kubeconfig: world.management.product}),
  )
  const vms = writes.filter(({resource, code}) => resource === 'virtualmachines' && code === 201)
  if (vms.length !== MACHINES) throw new Error(`reconcile made ${vms.length} VMs for ${MACHINES} machines.`)
  const doneAt = Math.max(...vms.map(({completedAt}) => completedAt!))
  const before = requests.filter(({receivedAt}) => receivedAt < doneAt)
  return {writes, toVmsMs: doneAt - startedAt, toEndMs: ms, requests: before.length}
}

/** Sends each machine's finalizer, user data and VM in turn, as `reconcile` worded them for another namespace. */
async function bare(world: World, namespace: string, model: {namespace: string; writes: Sent[]}) {
  await stage(world, namespace)
  const writes: Sent[] = JSON.parse(JSON.stringify(model.writes).replaceAll(model.namespace, namespace))
  const machines = NAMES.map((name) =>
    [
      ['kubevirtmachines', name],
      ['secrets', `${name}-userdata`],
      ['virtualmachines', name],
    ].map(([resource, object]) =>
      bareWrite(world, writes.find((write) => write.resource === resource && write.name === object)!),
    ),
  )
  return timed(() =>
    inParallel(
      machines,
      async (steps) => {
        for (const send of steps) await send()
      },
      BARE_AT_ONCE,
    ),
  )
}

export default async function () {
  const world = await startWorld()
  try {
    // The first round only warms the servers.
    const rounds = Array.from({length: ROUNDS + 1}, (_, n) => [`ours-${n}`, `bare-${n}`])
    await stageClusters(world, rounds.flat())
    const results: Record<'toVmsMs' | 'toEndMs' | 'requests' | 'bareMs', number>[] = []
    for (const [namespace, twin] of rounds) {
      const {writes, ...ours} = await reconciled(world, namespace)
      results.push({...ours, bareMs: await bare(world, twin, {namespace, writes})})
    }
    const [toVmsMs, toEndMs, requests, bareMs] = (['toVmsMs', 'toEndMs', 'requests', 'bareMs'] as const).map(
      (figure) => Math.round(median(results.slice(1).map((result) => result[figure]))),
    )
    report(
      `reconcile, until ${MACHINES} machines have VMs`,
      `${toVmsMs} ms, ${requests} requests; it ends after ${toEndMs} ms`,
    )
    report(
      '  beside a bare client, which it should take at most 1.5× of',
      `${bareMs} ms: ${(toVmsMs / bareMs).toFixed(2)}×`,
    )
  } finally {
    await world.stop()
  }
}
