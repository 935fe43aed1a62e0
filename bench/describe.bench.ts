import {capk, kubectl, startClusters, startFaultProxy, type TestClusters} from '../test/support/index.js'
import {CAPI, CAPK, readyNode, ref, runningInstance, secret, stageTenant} from '../test/support/staging.js'
import {interleaved, report} from './measure.js'

const MACHINES = Number(process.env.DESCRIBE_MACHINES ?? 1000)
const NAMESPACE = 'fleet'
const STUCK = 'w-0'
const ROUNDS = 5

type World = TestClusters<'management' | 'remote'>

async function addMachine({management, remote}: World, name: string) {
  const isUp = name !== STUCK
  const providerID = isUp ? `kubevirt://${name}` : undefined
  const labels = {
    'cluster.x-k8s.io/cluster-name': 'blue',
    'capk.cluster.x-k8s.io/kubevirt-machine-name': name,
    'capk.cluster.x-k8s.io/kubevirt-machine-namespace': NAMESPACE,
  }
  const metadata = {namespace: NAMESPACE, name, labels}
  const infrastructureRef = {apiGroup: CAPK.split('/')[0], kind: 'KubevirtMachine', name}
  const [machine] = await management.apply({
    ...{apiVersion: CAPI, kind: 'Machine', metadata},
    spec: {clusterName: 'blue', providerID, bootstrap: {dataSecretName: name}, infrastructureRef},
    status: isUp ? {nodeRef: {name}} : undefined,
  })
  const vm = {runStrategy: 'Always', template: {spec: {domain: {devices: {}}}}}
  await management.apply({
    ...{apiVersion: CAPK, kind: 'KubevirtMachine'},
    metadata: {
      ...metadata,
      ownerReferences: [{apiVersion: CAPI, kind: 'Machine', name, uid: machine.metadata.uid}],
    },
    spec: {providerID, virtualMachineTemplate: {spec: vm}},
    status: {ready: isUp},
  })
  const unschedulable = {
    phase: 'Scheduling',
    conditions: [{type: 'PodScheduled', status: 'False', reason: 'Unschedulable'}],
  }
  await remote.apply([
    {apiVersion: 'kubevirt.io/v1', kind: 'VirtualMachine', metadata, spec: vm},
    runningInstance(NAMESPACE, name, '127.0.1.1', isUp ? {} : unschedulable),
    ...(isUp ? [readyNode(name, {providerID})] : []),
  ])
}

export default async function () {
  const world = await startClusters({
    management: {crds: ['cluster-api', 'capk']},
    remote: {crds: ['kubevirt']},
  })
  const {management, remote} = world
  const proxy = await startFaultProxy(remote)
  try {
    const {kubeconfigText} = remote.admin
    await remote.apply(ref('v1', 'Namespace', undefined, NAMESPACE))
    await stageTenant(management, NAMESPACE, {infra: kubeconfigText, workload: kubeconfigText})
    let next = 0
    await Promise.all(
      Array.from({length: 12}, async () => {
        while (next < MACHINES) await addMachine(world, `w-${next++}`)
      }),
    )

    const describe = async (reason: string, ...args: string[]) => {
      const {stdout, stderr} = await capk(['describe', '-n', NAMESPACE, '--route=direct', ...args], {
        kubeconfig: management.admin,
      })
      if (!stdout.includes(reason)) throw new Error(`No ${reason} in:\n${stdout}${stderr}`)
    }
    const byHand = async (...steps: [typeof management, string][]) => {
      for (const [{admin}, line] of steps) {
        const {code, stderr} = await kubectl([...line.split(' '), '-n', NAMESPACE], {kubeconfig: admin})
        if (code !== 0) throw new Error(stderr)
      }
    }
    const times = await interleaved(ROUNDS, {
      'describe, one machine': () => describe('Unschedulable', `machine/${STUCK}`),
      'kubectl, the same objects in 5 commands': () =>
        byHand(
          [
            management,
            `get machine/${STUCK} kubevirtmachine/${STUCK} clusters.cluster.x-k8s.io/blue -o yaml`,
          ],
          [management, 'get secret/infra -o yaml'],
          [remote, `get virtualmachine/${STUCK} virtualmachineinstance/${STUCK} -o yaml`],
          [remote, 'get pods -l kubevirt.io=virt-launcher'],
          [remote, 'get events --field-selector type=Warning'],
        ),
      [`describe, a namespace of ${MACHINES} machines`]: () => describe('Unschedulable'),
      'kubectl, the same kinds as tables in 3 commands': () =>
        byHand(
          [management, 'get clusters.cluster.x-k8s.io,machines,kubevirtmachines'],
          [remote, 'get virtualmachines,virtualmachineinstances'],
          [remote, 'get nodes'],
        ),
    })
    await management.apply(
      secret(NAMESPACE, 'blue-kubeconfig', {value: remote.admin.kubeconfigTextWith({server: proxy.url})}),
    )
    proxy.goSilent()
    const hung = await interleaved(3, {
      'describe, that namespace with its workload cluster hung': () => describe('WorkloadUnreachable'),
    })
    for (const [what, ms] of Object.entries({...times, ...hung})) report(what, `${ms.toFixed(0)} ms`)
  } finally {
    await proxy.close()
    await world.stop()
  }
}
