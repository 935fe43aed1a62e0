import {randomBytes} from 'node:crypto'
import {
  CLUSTER_API_SECRET_TYPE,
  isControlPlaneInitialized,
  isControlPlaneMachine,
  isInfrastructureReady,
  type Machine,
} from '../../../model/cluster-api.js'
import {holds} from '../../../model/conditions.js'
import {keyOf} from '../../../model/object.js'
import {Sensitive} from '../../../model/sensitive.js'
import {controlledBy} from '../site.js'
import {adopt, clusterLabel, membersOf, referred, statusFor, type Turn} from './core.js'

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

/** The name of the Machine's bootstrap Secret, once it may have one. */
export async function bootstrap(turn: Turn, machine: Machine): Promise<string | undefined> {
  const {cluster, configs, machines, secrets} = turn
  const found = referred(configs, machine, machine.spec.bootstrap?.configRef)
  const config = found && (await adopt(configs, found, cluster, controlledBy(machine)))
  if (!config || machine.spec.bootstrap?.dataSecretName) return machine.spec.bootstrap?.dataSecretName

  const joins = isControlPlaneInitialized(cluster)
  const isFirst =
    membersOf(machines, cluster).find(isControlPlaneMachine)?.metadata.uid === machine.metadata.uid
  if (!isInfrastructureReady(cluster) || !(joins || isFirst)) return undefined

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
  const status = statusFor(config, {
    conditions: [holds('Ready')],
    latches: [['ready', 'dataSecretCreated', true]],
  })
  await configs.setStatus(config, {...status, dataSecretName})
  return dataSecretName
}
