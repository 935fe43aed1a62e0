// A sound cluster as plain objects, for tests that put one mistake into it.
import {Readable} from 'node:stream'
import {dump} from 'js-yaml'
import {InputLoader} from '../../../src/apply/input/load.js'
import {exitOfCheck} from '../../../src/diagnose/check-report.js'
import {checkManifests} from '../../../src/diagnose/manifests/check.js'
import {sourceOf} from '../../../src/fleet/sources/files/index.js'
import {Manifests, OverlaySource} from '../../../src/fleet/sources/overlay/overlay-source.js'
import {clusterManifests} from '../../../src/sandbox/manifests.js'
import {condition, NOW, object} from '../diagnose/fleet.js'

export const host = (name, {labels = {}, spec = {}, memory = '64Gi', cpu = '16'} = {}) =>
  object('v1', 'Node', name, {
    metadata: {labels},
    spec,
    status: {conditions: [condition('Ready')], allocatable: {memory, cpu}},
  })

export const providerLease = (renewTime = NOW.toISOString()) =>
  object('coordination.k8s.io/v1', 'Lease', 'controller-leader-election-capk', {
    metadata: {namespace: 'capk-system'},
    spec: {holderIdentity: 'capk-0', leaseDurationSeconds: 15, renewTime},
  })

export const yamlOf = (objects) =>
  objects.map((one) => dump(one, {noRefs: true, lineWidth: -1})).join('---\n')

/** Cluster `teal` in namespace `a`, on central infra, with three control-plane machines and two workers. */
export function design(options = {}) {
  const all = {name: 'teal', namespace: 'a', central: true, controlPlanes: 3, workers: 2, ...options}
  const objects = JSON.parse(JSON.stringify(clusterManifests(all)))
  const named = (kind, name = /./) => objects.find((one) => one.kind === kind && name.test(one.metadata.name))
  const [cluster, template] = [named('Cluster'), named('KubevirtMachineTemplate', /-md$/)]
  cluster.spec.clusterNetwork = {
    pods: {cidrBlocks: ['10.243.0.0/16']},
    services: {cidrBlocks: ['10.95.0.0/16']},
  }
  const machine = template.spec.template.spec
  return {
    objects,
    cluster,
    provider: named('KubevirtCluster'),
    controlPlane: named('KubeadmControlPlane'),
    controlPlaneTemplate: named('KubevirtMachineTemplate', /-cp$/),
    deployment: named('MachineDeployment'),
    config: named('KubeadmConfigTemplate'),
    template,
    machine,
    vm: machine.virtualMachineTemplate.spec,
    instance: machine.virtualMachineTemplate.spec.template.spec,
  }
}

/** `under` is what the management cluster holds. Without it, the check is offline. */
export async function check(input, under?: object[], assignments?: string[], admission?) {
  const bytes = Buffer.from(Array.isArray(input) ? yamlOf(input) : input)
  const options = {
    ...{paths: ['-'], recursive: false, images: [], namespace: 'a', prune: false},
    variables: assignments && {assignments, files: []},
    stdin: () => Readable.from([bytes]),
  }
  const {manifests} = await new InputLoader(undefined, options, new AbortController().signal).load()
  const source = sourceOf(under ? {management: under} : {}, {now: NOW, complete: true})
  const report = checkManifests(new OverlaySource(new Manifests(manifests, 'a'), source, admission), {
    isOffline: !under,
  })
  const lines = bytes.toString().split('\n')
  return {
    ...report,
    exit: exitOfCheck(report),
    /** Each finding's reason, and the text of its line. */
    said: report.findings.map(({reason, line}) => `${reason} at ${lines[line! - 1].trim()}`),
    messages: report.findings.map(({message}) => message),
  }
}

/** For upstream's templates. */
export const TEMPLATE_VARIABLES =
  `CLUSTER_NAME=teal NAMESPACE=a CONTROL_PLANE_MACHINE_COUNT=3 WORKER_MACHINE_COUNT=2
    KUBERNETES_VERSION=v1.34.1 NODE_VM_IMAGE_TEMPLATE=localhost/node CRI_PATH=/run/cri.sock ROOT_VOLUME_SIZE=10Gi
    STORAGE_CLASS_NAME=standard INSTANCE_TYPE=u1.large INSTANCE_PREFERENCE=ubuntu SSH_AUTHORIZED_KEY=none
    TALOS_VERSION=v1.8 TALOS_CODE=t18`.split(/\s+/)
