import {randomBytes} from 'node:crypto'
import {
  CLUSTER_API_SECRET_TYPE,
  isControlPlaneInitialized,
  isControlPlaneMachine,
  isInfrastructureReady,
  type Machine,
} from '../../../model/cluster-api.js'
import {type KubeObject, keyOf} from '../../../model/object.js'
import {Sensitive} from '../../../model/sensitive.js'
import {controlledBy} from '../site.js'
import {legacyNo, legacySummary, legacyYes, no, summary, yes} from './conditions.js'
import {adopt, clusterLabel, membersOf, referred, type Turn} from './core.js'
import {statusFor} from './status.js'

const NO_INFRASTRUCTURE = {
  reason: 'WaitingForClusterInfrastructure',
  message: 'Waiting for Cluster status.infrastructureReady to be true',
}
const NO_CONTROL_PLANE = {
  reason: 'WaitingForControlPlaneAvailable',
  message: 'Waiting for Cluster control plane to be initialized',
}

function cloudConfig(command: 'init' | 'join', version = 'v1.34.1'): string {
  return `## template: jinja
#cloud-config

write_files:
-   path: /run/kubeadm/kubeadm.yaml
    owner: root:root
    permissions: '0640'
    content: |
      kubernetesVersion: ${version}
      token: ${randomBytes(3).toString('hex')}.${randomBytes(8).toString('hex')}
      nodeName: '{{ ds.meta_data.hostname }}'
runcmd:
  - 'kubeadm ${command} --config /run/kubeadm/kubeadm.yaml && echo success > /run/cluster-api/bootstrap-success.complete'
`
}

function statusOf(config: KubeObject, wait?: {readonly reason: string; readonly message: string}) {
  const type = 'DataSecretAvailable'
  const data = wait ? no(type, 'NotAvailable', wait.message) : yes(type, 'Available')
  const legacyData = wait ? legacyNo(type, wait.reason) : legacyYes(type)
  return statusFor(config, {
    standard: [summary('Ready', [data]), yes('CertificatesAvailable', 'Available'), data],
    legacy: [legacySummary('Ready', [legacyData]), legacyYes('CertificatesAvailable'), legacyData],
    latches: [['ready', 'dataSecretCreated', !wait]],
  })
}

/** The name of the Machine's bootstrap Secret, once it may have one. */
export async function bootstrap(turn: Turn, machine: Machine): Promise<string | undefined> {
  const {cluster, configs, machines, secrets} = turn
  const found = referred(configs, machine, machine.spec.bootstrap?.configRef)
  const config = found && (await adopt(configs, found, cluster, controlledBy(machine)))
  const known = machine.spec.bootstrap?.dataSecretName
  if (config && known) await configs.setStatus(config, statusOf(config))
  if (!config || known) return known

  const joins = isControlPlaneInitialized(cluster)
  const isFirst =
    membersOf(machines, cluster).find(isControlPlaneMachine)?.metadata.uid === machine.metadata.uid
  if (!isInfrastructureReady(cluster) || !(joins || isFirst)) {
    await configs.setStatus(
      config,
      statusOf(config, isInfrastructureReady(cluster) ? NO_CONTROL_PLANE : NO_INFRASTRUCTURE),
    )
    return undefined
  }

  const format = config.spec?.format ?? 'cloud-config'
  const value =
    format === 'ignition'
      ? JSON.stringify({ignition: {version: '2.3.0'}})
      : cloudConfig(joins ? 'join' : 'init', machine.spec.version)
  await secrets.ensure({
    metadata: {...keyOf(config), labels: clusterLabel(cluster), ownerReferences: [controlledBy(config)]},
    type: CLUSTER_API_SECRET_TYPE,
    data: {value: Sensitive.of(value), format: Sensitive.of(format)},
  })
  const dataSecretName = config.metadata.name
  await configs.setStatus(config, {...statusOf(config), dataSecretName})
  return dataSecretName
}
