// States that real controllers write, and that are easy to misjudge.
import {describe, expect, test} from 'vitest'
import {Commands} from '../../../src/diagnose/commands.js'
import {describe as diagnose} from '../../../src/diagnose/describe.js'
import {Machines, VirtualMachines} from '../../../src/fleet/kinds.js'
import {unknown} from '../../../src/model/seen.js'
import {ago, CAPI, condition, object, TestFleet} from './fleet.js'

const heads = ({blockers}) => blockers.map(({severity, reason}) => `${severity} ${reason}`)
const causes = ({blockers}) => [...new Map(blockers.map(({cause}) => [cause.id, cause.reason])).values()]
const whyMachine = (fleet, name, overrides = {}) =>
  diagnose(fleet.source(overrides), {resource: Machines, key: {namespace: 'a', name}})

/** Overrides for a source whose workload cluster does not answer. */
function cutOff(fleet, probe = {status: 'down', cause: 'refused', message: 'Connection refused.'}) {
  const source = fleet.source()
  const read =
    (verb) =>
    (cluster, ...rest) =>
      cluster.role === 'workload' ? unknown('unreachable', 'No answer.') : source[verb](cluster, ...rest)
  return {get: read('get'), list: read('list'), probe: () => probe}
}

function disconnected() {
  const fleet = new TestFleet(2)
  for (const name of ['cp', 'w0', 'w1'])
    fleet.set(`Machine/${name}`, condition('NodeHealthy', 'Unknown', 'ConnectionDown', 'No probe', 55))
  return fleet
}

const restarted = (fleet, name, minutes) =>
  fleet
    .set(`KubevirtMachine/${name}`, condition('BootstrapExecSucceeded', 'True', undefined, undefined, 590))
    .patch(`VirtualMachineInstance/${name}`, {metadata: {creationTimestamp: ago(minutes)}})

const halted = (fleet, name, runStrategy = 'Halted') =>
  fleet.remove(`VirtualMachineInstance/${name}`).patch(`VirtualMachine/${name}`, {
    spec: {runStrategy},
    status: {printableStatus: 'Stopped', conditions: [condition('Ready', 'False')]},
  })

const beforeControlPlane = () =>
  new TestFleet()
    .withoutVm('w0')
    .patch('Machine/w0', {spec: {bootstrap: {dataSecretName: null}}})
    .set('Cluster/blue', condition('ControlPlaneInitialized', 'False'))

describe('a control plane that is down', () => {
  test('is one cause, with all that it cuts off', () => {
    const fleet = halted(disconnected(), 'cp')
    expect(causes(fleet.why({}, cutOff(fleet)))).toEqual(['VMStopped'])
  })

  test('is named to whoever asks about a worker', () => {
    const fleet = halted(disconnected(), 'cp')
    expect(causes(whyMachine(fleet, 'w0', cutOff(fleet)))).toEqual(['VMStopped'])
    expect(causes(whyMachine(beforeControlPlane().starting('cp'), 'w0'))).toEqual(['VMNotReady'])
  })

  test('has lost its disk, if its VM restarted just then', () => {
    const [lost, old] = [restarted(disconnected(), 'cp', 60), restarted(disconnected(), 'cp', 300)]
    expect(causes(lost.why({}, cutOff(lost)))).toEqual(['DiskLost'])
    expect(causes(old.why({}, cutOff(old)))).toEqual(['APIServerDown'])
  })

  test("is told by core's word, where there is no route from here", () => {
    const fleet = disconnected()
    const blind = cutOff(fleet, {status: 'unknown', cause: 'no-route', message: 'No route.'})
    expect(causes(fleet.why({}, blind))).toEqual(['ConnectionDown'])
  })
})

test('an old-style NodeHealthy that is unknown leads to a lost disk', () => {
  const fleet = restarted(new TestFleet(), 'w0', 60)
  fleet.set('Machine/w0', condition('NodeHealthy', 'Unknown', 'NodeConditionsFailed', 'Ready is Unknown', 59))
  expect(heads(whyMachine(fleet, 'w0', {...cutOff(fleet), probe: () => undefined}))).toEqual([
    'blocked DiskLost',
  ])
})

test('a Node that core calls gone is not described', () => {
  const fleet = new TestFleet().set('Machine/w0', condition('NodeHealthy', 'False', 'NodeDeleted'))
  expect(fleet.why({}, cutOff(fleet)).blockers[0].next).toMatch(/kubectl get nodes$/)
})

test('a Service that selects nothing is named to whoever asks about a machine that it holds up', () => {
  const fleet = beforeControlPlane()
    .remove('Machine/cp', 'KubevirtMachine/cp')
    .patch('Cluster/blue', {spec: {controlPlaneRef: {kind: 'Hosted'}}})
    .add(object('controlplane.cluster.x-k8s.io/v1alpha1', 'Hosted', 'blue', {status: {ready: true}}))
  expect(causes(whyMachine(fleet, 'w0'))).toEqual(['ServiceSelectsNothing'])
  // RKE2 names its machine template at the top of its spec.
  fleet.patch('Hosted/blue', {spec: {infrastructureRef: {name: 'small'}}})
  expect(causes(fleet.why())).not.toContain('ServiceSelectsNothing')
})

describe('a wait begins when the one before it ends', () => {
  const justNow = (type) => condition(type, 'True', undefined, undefined, 1)

  test('for bootstrap data', () => {
    const fleet = beforeControlPlane().set('Cluster/blue', justNow('ControlPlaneInitialized'))
    expect(heads(fleet.why())).toEqual(['waiting WaitingForBootstrapData'])
  })

  test('for a VM', () => {
    const fleet = new TestFleet().withoutVm().set('Machine/w0', justNow('BootstrapReady'))
    expect(heads(fleet.why())).toEqual(['waiting WaitingForVM'])
  })

  test('for the next control-plane Machine', () => {
    const fleet = new TestFleet()
      .patch('KubeadmControlPlane/blue', {spec: {replicas: 3}})
      .set('KubeadmControlPlane/blue', condition('ScalingUp'))
      .set('Machine/cp', justNow('Ready'))
    expect(heads(fleet.why())).toEqual(['waiting WaitingForMachines'])
  })

  test('for volumes to detach', () => {
    const fleet = new TestFleet()
      .deleting('Machine/w0')
      .set('Machine/w0', condition('Deleting', 'True', 'WaitingForVolumeDetach'))
      .patch('Machine/w0', {status: {deletion: {waitForNodeVolumeDetachStartTime: ago(1)}}})
    expect(heads(fleet.why())).toEqual(['waiting WaitingForVolumeDetach'])
  })

  const importing = (status) =>
    new TestFleet()
      .starting()
      .patch('VirtualMachine/w0', {
        spec: {
          dataVolumeTemplates: [{metadata: {name: 'root'}}],
          template: {spec: {volumes: [{name: 'root', dataVolume: {name: 'root'}}]}},
        },
      })
      .add(
        object('cdi.kubevirt.io/v1beta1', 'DataVolume', 'root', {
          metadata: {creationTimestamp: ago(60)},
          status,
        }),
        object('v1', 'PersistentVolumeClaim', 'root', {
          metadata: {ownerReferences: [{kind: 'DataVolume', name: 'root'}]},
          status: {phase: status.phase === 'Succeeded' ? 'Bound' : 'Pending'},
        }),
      )

  test('for a VM after its import', () => {
    const fleet = importing({phase: 'Succeeded', conditions: [justNow('Ready')]})
    expect(heads(fleet.why())).toEqual(['waiting VMNotReady'])
  })

  test("and a claim's early warning is past once its import runs", () => {
    const fleet = importing({phase: 'ImportInProgress', progress: '40%'})
    fleet.warn('PersistentVolumeClaim/root', 'ProvisioningFailed', 'timed out')
    expect(heads(fleet.why())).toEqual(['waiting DVNotReady'])
  })
})

describe('a wait ages without a condition of its own', () => {
  test('for a kubeconfig', () => {
    const probe = () => ({status: 'unknown', cause: 'no-kubeconfig', message: 'No Secret.'})
    expect(heads(new TestFleet().why({}, {probe}))).toEqual(['blocked WaitingForKubeconfig'])
  })

  test('for a drain before an eviction', () => {
    const annotations = {'capk.cluster.x-k8s.io/vmi-deletion-grace-time': ago(50)}
    const fleet = new TestFleet()
      .patch('KubevirtMachine/w0', {metadata: {annotations}})
      .patch('VirtualMachineInstance/w0', {
        spec: {evictionStrategy: 'External'},
        status: {evacuationNodeName: 'host-1'},
      })
    expect(heads(fleet.why())).toEqual(['blocked Draining'])
  })

  test('for a migration that never begins', () => {
    const fleet = new TestFleet()
      .patch('VirtualMachineInstance/w0', {status: {evacuationNodeName: 'host-1'}})
      .set('VirtualMachineInstance/w0', condition('LiveMigratable'))
      .add(
        object('kubevirt.io/v1', 'VirtualMachineInstanceMigration', 'm', {
          spec: {vmiName: 'w0'},
          status: {phase: 'Pending'},
        }),
      )
    expect(heads(fleet.why())).toEqual(['blocked Migrating'])
  })
})

test('what is deleted with its Cluster waits for the drain, and is no cause', () => {
  const fleet = new TestFleet()
  for (const id of ['Cluster/blue', 'KubevirtCluster/blue', 'KubeadmControlPlane/blue', 'Machine/w0'])
    fleet.deleting(id, 8)
  expect(heads(fleet.why())).toEqual(['waiting Draining'])
})

test('ranges that overlap are no cause beside a worker that is ready', () => {
  const fleet = new TestFleet(2)
    .unjoined()
    .patch('Cluster/blue', {spec: {clusterNetwork: {pods: {cidrBlocks: ['127.20.0.0/16']}}}})
  expect(causes(fleet.why())).toEqual(['WaitingForNode'])
})

test('a refused connection is no refusal of the Service', () => {
  const fleet = new TestFleet()
    .remove('Service/blue-lb')
    .set(
      'KubevirtCluster/blue',
      condition('LoadBalancerAvailable', 'False', 'Failed', 'connect: connection refused'),
    )
  expect(causes(fleet.why())).toEqual(['ServiceNotFound'])
})

test("RKE2's and k3s's AgentHealthy counts, but a Node with no reboot scheduled is well", () => {
  expect(heads(new TestFleet().set('Machine/cp', condition('AgentHealthy', 'False')).why())).toEqual([
    'blocked NotHealthy',
  ])
  expect(heads(new TestFleet().set('Node/w0', condition('RebootScheduled', 'False')).why())).toEqual([])
})

test('a VM under Once is started by its run strategy, since KubeVirt refuses a request', () => {
  expect(halted(new TestFleet(), 'w0', 'Once').why().blockers[0].next).toMatch(
    /patch .*"runStrategy":"Always"/,
  )
})

test("a pool's Node that has a Machine is one blocker", () => {
  const spec = {clusterName: 'blue', replicas: 1, providerIDList: ['kubevirt://w0']}
  const fleet = new TestFleet()
    .add(object(CAPI, 'MachinePool', 'pool', {spec, status: {}}))
    .set('Node/w0', condition('Ready', 'False'))
  expect(heads(fleet.why())).toEqual(['blocked NodeNotReady'])
})

test('a provider that is absent is one cause, whatever waits for it', () => {
  const fleet = new TestFleet().withoutVm().remove('Lease/controller-leader-election-capk', 'Service/blue-lb')
  expect(causes(fleet.why())).toEqual(['ControllerAbsent'])
})

test('an old group with one Node restarting is not as late as it is old', () => {
  const fleet = new TestFleet(3)
    .patch('MachineDeployment/md', {status: {readyReplicas: 2}})
    .set('Node/w0', condition('Ready', 'False', 'KubeletNotReady', undefined, 1))
  expect(heads(fleet.why())).toEqual(['waiting NodeNotReady'])
})

test('a drain that has timed out is past, although its old-style condition stays False', () => {
  const fleet = new TestFleet()
    .deleting('Machine/w0')
    .set('Machine/w0', condition('DrainingSucceeded', 'False'), condition('VolumeDetachSucceeded', 'False'))
  expect(causes(fleet.why())).toEqual(['WaitingForVolumeDetach'])
})

test('the pause that ends a migration needs nobody', () => {
  const paused = condition('Paused', 'True', 'PausedByMigrationMonitor', undefined, 1)
  const fleet = new TestFleet().set(
    'VirtualMachineInstance/w0',
    paused,
    condition('Ready', 'False', 'Paused', undefined, 1),
  )
  expect(fleet.why().exit).toBe(3)
})

test('a control plane is believed when only its v1beta2 flag says no', () => {
  const status = {initialization: {controlPlaneInitialized: false}}
  expect(heads(new TestFleet().patch('KubeadmControlPlane/blue', {status}).why())).toEqual([
    'blocked NotHealthy',
  ])
})

test("an object that is no cluster's is reached through a cluster on the same infra, while there is one", () => {
  const stray = (name): any => ({
    cluster: {role: 'infra', secret: {namespace: 'a', name}},
    resource: VirtualMachines,
    key: {namespace: 'vms', name: 'old'},
  })
  const fleet = new TestFleet().patch('KubevirtCluster/blue', {
    spec: {infraClusterSecretRef: {name: 'infra'}},
  })
  const next = (secret) =>
    new Commands(['--context=m']).describeStray(stray(secret), [fleet.find('KubevirtCluster/blue')])
  expect(next('infra')).toBe(
    'kubectl capk exec kubevirtcluster/blue --infra -n a --context=m -- kubectl describe virtualmachines.kubevirt.io/old -n vms',
  )
  expect(next('unused')).toContain('--kubeconfig <(kubectl get secret/unused -n a')
})
