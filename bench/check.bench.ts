// `check host/` beside `why -A`, on one large fleet.

import {randomUUID} from 'node:crypto'
import {namespace} from '../src/sandbox/apply.js'
import {clusterObjects, seed} from '../test/integration/top/large-fleet.js'
import {Running, startClusters} from '../test/support/index.js'
import {runningProvider} from '../test/support/staging.js'
import {costOf, interleaved, report} from './measure.js'

const MACHINES = Number(process.env.CHECK_MACHINES ?? 5000)
const ROUNDS = Number(process.env.CHECK_ROUNDS ?? 3)
const MACHINES_EACH = 25
const MEMBERS_EACH = 3
/** `clusterObjects` spreads its VMs over this many. */
const HOSTS = 97

const hostNode = (name: string) => ({
  apiVersion: 'v1',
  kind: 'Node',
  metadata: {name, uid: randomUUID(), labels: {'kubevirt.io/schedulable': 'true'}},
  status: {allocatable: {memory: '512Gi'}, conditions: [{type: 'Ready', status: 'True'}]},
})

/** Gives a cluster a control plane, and an infra Secret of its own. */
function onExternalInfra(objects: any[], kubeconfig: string) {
  const provider = objects.find(({kind}) => kind === 'KubevirtCluster')
  const key = {namespace: provider.metadata.namespace, name: `${provider.metadata.name}-infra`}
  provider.spec.infraClusterSecretRef = key
  for (const {metadata} of objects.filter(({kind}) => kind === 'Machine').slice(0, MEMBERS_EACH))
    metadata.labels = {...metadata.labels, 'cluster.x-k8s.io/control-plane': ''}
  const data = {kubeconfig: btoa(kubeconfig), namespace: btoa(key.namespace)}
  return [
    ...objects,
    {apiVersion: 'v1', kind: 'Secret', type: 'Opaque', metadata: {...key, uid: randomUUID()}, data},
  ]
}

const serverOf = ({apiVersion, kind}) =>
  kind === 'Node' ? 'workload' : apiVersion.startsWith('kubevirt.io/') ? 'infra' : 'management'

export default async function () {
  const world = await startClusters({
    management: {crds: ['cluster-api', 'capk']},
    infra: {crds: ['kubevirt']},
    workload: {},
  })
  const {management, infra, workload} = world
  try {
    const objects = Array.from({length: MACHINES / MACHINES_EACH}, (_, cluster) =>
      onExternalInfra(
        clusterObjects(cluster, MACHINES_EACH, workload.product.kubeconfigText),
        infra.product.kubeconfigText,
      ),
    ).flat()
    const namespaces = [...new Set<string>(objects.flatMap(({metadata}) => metadata.namespace ?? []))]
    for (const server of [management, infra]) await server.apply(namespaces.map((name) => namespace(name)))
    for (const server of ['management', 'infra', 'workload'])
      await seed(
        world,
        server,
        objects.filter((object) => serverOf(object) === server),
      )
    await seed(
      world,
      'infra',
      Array.from({length: HOSTS}, (_, at) => hostNode(`host-${at}`)),
    )

    await management.apply(runningProvider('kubectl-capk', ['reconcile', '--allow-disruption']))

    const start = (line: string) =>
      new Running('kubectl', `capk ${line} --route=direct --timeout=60s -o json`.split(' '), {
        kubeconfig: management.product,
      })
    const onHost = objects.filter(({status}) => status?.nodeName === 'host-0').length
    const jobs: Record<string, (answer: any) => boolean> = {
      'why -A': ({tree}) => tree.length === MACHINES / MACHINES_EACH,
      'check host/host-0': ({vms, complete}) => complete && vms.length === onHost,
      'top hosts': ({items}) => items.reduce((sum, {vms}) => sum + vms, 0) === MACHINES,
    }
    const runs = Object.entries(jobs).map(([line, isRight]) => [
      line,
      async () => {
        const {stdout, stderr} = await start(line).ended
        if (!stdout || !isRight(JSON.parse(stdout)))
          throw new Error(`${line}:\n${stdout.slice(0, 2000)}${stderr}`)
      },
    ])
    // These runs come first, since they also fill the servers' caches.
    for (const line of Object.keys(jobs))
      report(
        `${MACHINES} machines: ${line}`,
        await costOf([management, infra, workload], [() => start(line)]),
      )
    const ms = await interleaved<string>(ROUNDS, Object.fromEntries(runs))
    for (const line of Object.keys(jobs))
      report(
        `  with ${onHost} VMs on the host: ${line}`,
        `${ms[line].toFixed(0)} ms, ${(ms[line] / ms['why -A']).toFixed(2)}×`,
      )
  } finally {
    await world.stop()
  }
}
