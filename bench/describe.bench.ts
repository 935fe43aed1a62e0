import {Running, startFaultProxy, type TestCluster} from '../test/support/index.js'
import {CAPI, CAPK, readyNode, ref, runningInstance, secret, stageTenant} from '../test/support/staging.js'
import {costOf, interleaved, report} from './measure.js'
import {startWorld, type World} from './staged-fleet.js'

const MACHINES = Number(process.env.DESCRIBE_MACHINES ?? 1000)
const NAMESPACE = 'fleet'
const STUCK = 'w-0'
const ROUNDS = 5

type Step = [cluster: TestCluster, line: string]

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
  const world = await startWorld()
  const {management, remote} = world
  const proxy = await startFaultProxy(remote)
  try {
    const {kubeconfigText} = remote.product
    await remote.apply(ref('v1', 'Namespace', undefined, NAMESPACE))
    await stageTenant(management, NAMESPACE, {infra: kubeconfigText, workload: kubeconfigText})
    let next = 0
    await Promise.all(
      Array.from({length: 12}, async () => {
        while (next < MACHINES) await addMachine(world, `w-${next++}`)
      }),
    )

    const start = ([{product}, line]: Step) =>
      new Running('kubectl', [...line.split(' '), '-n', NAMESPACE], {kubeconfig: product})
    const run = async (steps: Step[], expected = '') => {
      for (const step of steps) {
        const {code, stdout, stderr} = await start(step).ended
        if (expected ? !stdout.includes(expected) : code !== 0)
          throw new Error(`${step[1]}:\n${stdout}${stderr}`)
      }
    }
    const describe = 'capk describe --route=direct'
    const jobs: Record<string, {ours: Step[]; theirs: Step[]}> = {
      'One machine': {
        ours: [[management, `${describe} machine/${STUCK}`]],
        theirs: [
          [
            management,
            `get machine/${STUCK} kubevirtmachine/${STUCK} clusters.cluster.x-k8s.io/blue -o yaml`,
          ],
          [management, 'get secret/infra -o yaml'],
          [remote, `get virtualmachine/${STUCK} virtualmachineinstance/${STUCK} -o yaml`],
          [remote, 'get pods -l kubevirt.io=virt-launcher'],
          [remote, 'get events --field-selector type=Warning'],
        ],
      },
      [`A namespace of ${MACHINES} machines`]: {
        ours: [[management, describe]],
        theirs: [
          [management, 'get clusters.cluster.x-k8s.io,machines,kubevirtmachines'],
          [remote, 'get virtualmachines,virtualmachineinstances'],
          [remote, 'get nodes'],
        ],
      },
    }
    const cost = (steps: Step[]) =>
      costOf(
        [management, remote],
        steps.map((step) => () => start(step)),
      )
    for (const [job, {ours, theirs}] of Object.entries(jobs)) {
      const ms = await interleaved(ROUNDS, {
        ours: () => run(ours, 'Unschedulable'),
        theirs: () => run(theirs),
      })
      report(
        `${job}: describe`,
        `${ms.ours.toFixed(0)} ms, ${(ms.ours / ms.theirs).toFixed(2)}×; ${await cost(ours)}`,
      )
      report(
        `  kubectl, the same objects in ${theirs.length} commands`,
        `${ms.theirs.toFixed(0)} ms; ${await cost(theirs)}`,
      )
    }
    await management.apply(
      secret(NAMESPACE, 'blue-kubeconfig', {value: remote.admin.kubeconfigTextWith({server: proxy.url})}),
    )
    proxy.goSilent()
    const {hung} = await interleaved(3, {hung: () => run([[management, describe]], 'APIServerDown')})
    report('That namespace with its workload cluster hung: describe', `${hung.toFixed(0)} ms`)
  } finally {
    await proxy.close()
    await world.stop()
  }
}
