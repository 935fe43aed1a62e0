// A cluster of the large fleet, with the other kinds that kubeadm's providers keep and `why` reads.
import {clusterObjects, conditions, ownedBy, stored} from '../test/integration/top/large-fleet.js'

const CORE = 'cluster.x-k8s.io'
const CAPK = `infrastructure.${CORE}`
const KUBEADM = `bootstrap.${CORE}`
const JOIN = {
  joinConfiguration: {
    discovery: {bootstrapToken: {apiServerEndpoint: 'localhost:6443', token: 'abcdef.0123456789abcdef'}},
    nodeRegistration: {criSocket: 'unix:///var/run/containerd/containerd.sock'},
  },
}

interface Design {
  readonly machines: number
  /** The name of a machine that cannot be scheduled. */
  readonly stuck?: string
  /** The name of the infra cluster's Secret. */
  readonly infraSecret?: string
}

/** Its objects, by the cluster that holds them. Its Secrets and its Service are left to the caller. */
export function kubeadmCluster(number: number, {machines, stuck, infraSecret}: Design) {
  const all = clusterObjects(number, machines, '', stuck)
  const ofKind = (...kinds: string[]) => all.filter(({kind}) => kinds.includes(kind))
  const [cluster, provider, deployment] = all
  const {namespace, name: clusterName} = cluster.metadata
  const member = (apiVersion: string, kind: string, owner, spec: object, status = {}) => {
    const labels = {[`${CORE}/cluster-name`]: clusterName}
    const metadata = {namespace, name: owner.metadata.name, labels, ownerReferences: ownedBy(owner)}
    return stored(apiVersion, kind, metadata, {spec, status}, number)
  }
  const referenceTo = ({apiVersion, kind, metadata: {name}}) => ({
    apiGroup: apiVersion.split('/')[0],
    kind,
    name,
  })

  const machineTemplate = member(`${CAPK}/v1alpha1`, 'KubevirtMachineTemplate', cluster, {
    template: {spec: {}},
  })
  const configTemplate = member(`${KUBEADM}/v1beta2`, 'KubeadmConfigTemplate', cluster, {
    template: {spec: JOIN},
  })
  const bootstrap = {configRef: referenceTo(configTemplate)}
  deployment.spec.template = {spec: {clusterName, bootstrap, infrastructureRef: referenceTo(machineTemplate)}}
  const set = member(`${CORE}/v1beta2`, 'MachineSet', deployment, deployment.spec, {replicas: machines})
  const configs = ofKind('Machine').map((machine) => {
    const status = {
      dataSecretName: machine.metadata.name,
      initialization: {dataSecretCreated: true},
      conditions: conditions(number, ['Ready', 'CertificatesAvailable', 'DataSecretAvailable'], ['Paused']),
    }
    const config = member(`${KUBEADM}/v1beta2`, 'KubeadmConfig', machine, JOIN, status)
    machine.spec.bootstrap.configRef = referenceTo(config)
    machine.metadata.ownerReferences = ownedBy(set)
    return config
  })
  for (const {spec} of infraSecret ? [provider, ...ofKind('KubevirtMachine')] : [])
    spec.infraClusterSecretRef = {namespace, name: infraSecret}
  return {
    management: [
      ...[cluster, provider, deployment, set, machineTemplate, configTemplate],
      ...ofKind('Machine', 'KubevirtMachine'),
      ...configs,
    ],
    infra: ofKind('VirtualMachine', 'VirtualMachineInstance'),
    workload: ofKind('Node'),
  }
}
