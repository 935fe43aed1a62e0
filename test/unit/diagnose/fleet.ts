// A small healthy fleet as plain objects, for tests that break one thing in it.
import {describe} from '../../../src/diagnose/describe.js'
import {exitOf} from '../../../src/diagnose/description.js'
import {sourceOf} from '../../../src/fleet/sources/files/index.js'
import {applyMergePatch as mergePatch} from '../../../src/model/merge-patch.js'

export const NOW = new Date('2030-01-01T12:00:00Z')
export const ago = (minutes) => new Date(NOW.getTime() - minutes * 60_000).toISOString()
export const CAPI = 'cluster.x-k8s.io/v1beta2'
const CAPK = 'infrastructure.cluster.x-k8s.io'
const CLUSTER_LABEL = {'cluster.x-k8s.io/cluster-name': 'blue'}

export function condition(type, status = 'True', reason?, message?, minutes = 60) {
  return {type, status, reason, message, lastTransitionTime: ago(minutes)}
}

export function object(apiVersion, kind, name, {metadata = {}, ...rest}: any = {}) {
  const isGlobal = /^(Node|StorageClass|Namespace)$/.test(kind)
  const own = {
    name,
    namespace: isGlobal ? undefined : 'a',
    uid: `${kind}-${name}`,
    creationTimestamp: ago(600),
  }
  return {apiVersion, kind, metadata: {...own, ...metadata}, ...rest}
}

const ownedBy = (kind, name, apiVersion = CAPI) => ({
  ownerReferences: [{apiVersion, kind, name, uid: `${kind}-${name}`, controller: true}],
})
const ref = (apiGroup, kind, name) => ({apiGroup, kind, name})
const ready = {conditions: [condition('Ready', 'True', undefined, undefined, 590)]}

function machine(name, labels, owner, address) {
  const providerID = `kubevirt://${name}`
  const marks = {
    ...CLUSTER_LABEL,
    'capk.cluster.x-k8s.io/kubevirt-machine-name': name,
    'capk.cluster.x-k8s.io/kubevirt-machine-namespace': 'a',
  }
  const template = {
    spec: {
      domain: {devices: {disks: [{name: 'root'}]}},
      volumes: [{name: 'root', containerDisk: {image: 'localhost/node'}}],
    },
  }
  return {
    management: [
      object(CAPI, 'Machine', name, {
        metadata: {labels: {...CLUSTER_LABEL, ...labels}, ...owner},
        spec: {
          clusterName: 'blue',
          providerID,
          bootstrap: {
            dataSecretName: name,
            configRef: ref('bootstrap.cluster.x-k8s.io', 'KubeadmConfig', name),
          },
          infrastructureRef: ref(CAPK, 'KubevirtMachine', name),
        },
        status: {phase: 'Running', nodeRef: {name}, ...ready},
      }),
      object('bootstrap.cluster.x-k8s.io/v1beta2', 'KubeadmConfig', name, {status: ready}),
      object('v1', 'Secret', name, {type: 'cluster.x-k8s.io/secret'}),
      object(`${CAPK}/v1alpha1`, 'KubevirtMachine', name, {
        metadata: {labels: CLUSTER_LABEL, ...ownedBy('Machine', name)},
        spec: {providerID},
        status: {ready: true},
      }),
      object('kubevirt.io/v1', 'VirtualMachine', name, {
        metadata: {labels: marks},
        spec: {runStrategy: 'Always', template},
        status: {printableStatus: 'Running', ...ready},
      }),
      object('kubevirt.io/v1', 'VirtualMachineInstance', name, {
        metadata: {labels: marks},
        spec: {},
        status: {
          phase: 'Running',
          nodeName: 'host-1',
          interfaces: [{name: 'default', ipAddress: address}],
          ...ready,
        },
      }),
      object('v1', 'Pod', `virt-launcher-${name}`, {
        metadata: {
          labels: {
            'kubevirt.io': 'virt-launcher',
            'kubevirt.io/created-by': `VirtualMachineInstance-${name}`,
          },
        },
        spec: {nodeName: 'host-1'},
        status: {phase: 'Running', ...ready},
      }),
    ],
    workload: [
      object('v1', 'Node', name, {
        metadata: {creationTimestamp: ago(595)},
        spec: {providerID},
        status: {addresses: [{type: 'InternalIP', address}], ...ready},
      }),
    ],
  }
}

/** Cluster `blue` in namespace `a`, on central infra: the machine `cp`, and workers `w0`, `w1` and so on. */
export class TestFleet {
  management: any[]
  workload: any[]

  constructor(workers = 1) {
    const available = {conditions: [condition('Available')]}
    const ofCluster = {labels: CLUSTER_LABEL, ...ownedBy('Cluster', 'blue')}
    const template = ref(CAPK, 'KubevirtMachineTemplate', 'small')
    const machines = [
      machine('cp', {'cluster.x-k8s.io/control-plane': ''}, {}, '127.20.0.1'),
      ...Array.from({length: workers}, (_, at) =>
        machine(
          `w${at}`,
          {'cluster.x-k8s.io/deployment-name': 'md'},
          ownedBy('MachineSet', 'md-1'),
          `127.20.1.${at + 1}`,
        ),
      ),
    ]
    this.workload = machines.flatMap((one) => one.workload)
    this.management = [
      object(CAPI, 'Cluster', 'blue', {
        spec: {
          infrastructureRef: ref(CAPK, 'KubevirtCluster', 'blue'),
          controlPlaneRef: ref('controlplane.cluster.x-k8s.io', 'KubeadmControlPlane', 'blue'),
        },
        status: {
          conditions: ['Available', 'InfrastructureReady', 'ControlPlaneInitialized'].map((type) =>
            condition(type),
          ),
        },
      }),
      object(`${CAPK}/v1alpha1`, 'KubevirtCluster', 'blue', {
        metadata: ofCluster,
        spec: {controlPlaneEndpoint: {host: '127.96.0.9', port: 6443}},
        status: {ready: true},
      }),
      object('v1', 'Service', 'blue-lb', {
        metadata: {labels: CLUSTER_LABEL},
        spec: {type: 'ClusterIP', clusterIP: '127.96.0.9'},
      }),
      object(`${CAPK}/v1alpha1`, 'KubevirtMachineTemplate', 'small'),
      object('controlplane.cluster.x-k8s.io/v1beta2', 'KubeadmControlPlane', 'blue', {
        metadata: ofCluster,
        spec: {replicas: 1, machineTemplate: {spec: {infrastructureRef: template}}},
        status: {replicas: 1, readyReplicas: 1, ...available},
      }),
      object(CAPI, 'MachineDeployment', 'md', {
        metadata: ofCluster,
        spec: {clusterName: 'blue', replicas: workers, template: {spec: {infrastructureRef: template}}},
        status: {replicas: workers, readyReplicas: workers, ...available},
      }),
      object(CAPI, 'MachineSet', 'md-1', {
        metadata: ownedBy('MachineDeployment', 'md'),
        spec: {clusterName: 'blue', replicas: workers},
      }),
      object('v1', 'Node', 'host-1', {spec: {podCIDRs: ['127.20.0.0/16']}, status: ready}),
      ...machines.flatMap((one) => one.management),
    ]
    this.lease('capk-system', 'controller-leader-election-capk', 0)
  }

  /** By `Kind/name`, on whichever cluster. */
  find(id) {
    const found = [...this.management, ...this.workload].find(
      ({kind, metadata}) => `${kind}/${metadata.name}` === id,
    )
    if (!found) throw new Error(`There is no ${id}`)
    return found
  }

  patch(id, patch) {
    const found = this.find(id)
    Object.assign(found, mergePatch(found, patch))
    return this
  }

  /** Replaces the conditions of these types, and keeps the others. */
  set(id, ...conditions) {
    const kept = (this.find(id).status?.conditions ?? []).filter(
      ({type}) => !conditions.some((one) => one.type === type),
    )
    return this.patch(id, {status: {conditions: [...kept, ...conditions]}})
  }

  remove(...ids) {
    const gone = ids.map((id) => this.find(id))
    this.management = this.management.filter((one) => !gone.includes(one))
    this.workload = this.workload.filter((one) => !gone.includes(one))
    return this
  }

  add(...objects) {
    this.management.push(...objects)
    return this
  }

  addToWorkload(...objects) {
    this.workload.push(...objects)
    return this
  }

  warn(id, reason, message, minutes = 30, uid = this.find(id).metadata.uid) {
    const {kind, metadata} = this.find(id)
    const involvedObject = {kind, name: metadata.name, namespace: metadata.namespace, uid}
    return this.add(
      object('v1', 'Event', `e${this.management.length}`, {
        involvedObject,
        type: 'Warning',
        reason,
        message,
        lastTimestamp: ago(minutes),
      }),
    )
  }

  lease(namespace, name, minutes) {
    this.management = this.management.filter(
      ({metadata}) => metadata.name !== name || metadata.namespace !== namespace,
    )
    const spec = {holderIdentity: 'manager-0', leaseDurationSeconds: 15, renewTime: ago(minutes)}
    return this.add(object('coordination.k8s.io/v1', 'Lease', name, {metadata: {namespace}, spec}))
  }

  deleting(id, minutes = 60, finalizers = ['machine.cluster.x-k8s.io']) {
    return this.patch(id, {metadata: {deletionTimestamp: ago(minutes), finalizers}})
  }

  /** Takes a machine back to before its VM was up. */
  starting(name = 'w0', minutes = 60) {
    const notReady = condition('Ready', 'False', 'GuestNotRunning', undefined, minutes)
    return this.patch(`Machine/${name}`, {
      spec: {providerID: null},
      status: {nodeRef: null, phase: 'Provisioning'},
    })
      .patch(`KubevirtMachine/${name}`, {spec: {providerID: null}, status: {ready: false}})
      .patch(`VirtualMachine/${name}`, {status: {printableStatus: 'Starting', conditions: [notReady]}})
      .patch(`VirtualMachineInstance/${name}`, {
        status: {phase: 'Scheduling', nodeName: null, interfaces: null, conditions: [notReady]},
      })
      .patch(`Pod/virt-launcher-${name}`, {status: {phase: 'Pending', conditions: []}})
      .remove(`Node/${name}`)
  }

  /** Takes it back to before it had a VM. */
  withoutVm(name = 'w0') {
    return this.starting(name).remove(
      `VirtualMachine/${name}`,
      `VirtualMachineInstance/${name}`,
      `Pod/virt-launcher-${name}`,
    )
  }

  /** Takes it back to before its Node joined. */
  unjoined(name = 'w0') {
    return this.patch(`Machine/${name}`, {status: {nodeRef: null}}).remove(`Node/${name}`)
  }

  source(overrides = {}) {
    const source = sourceOf(structuredClone({management: this.management, workload: this.workload}), {
      now: NOW,
      complete: true,
    })
    return Object.assign(source, {notices: () => []}, overrides)
  }

  why(options = {}, overrides = {}) {
    const description = describe(this.source(overrides), {namespace: 'a'}, options)
    const said = description.blockers.map(
      ({severity, reason, message}) => `${severity} ${reason}: ${message}`,
    )
    return {...description, said, exit: exitOf(description.blockers)}
  }
}

export const flatten = (nodes) => nodes.flatMap((node) => [node, ...flatten(node.children)])
