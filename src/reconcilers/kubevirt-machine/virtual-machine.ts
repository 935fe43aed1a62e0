import {
  type KubevirtMachine,
  MACHINE_NAME_LABEL,
  MACHINE_NAMESPACE_LABEL,
  ROLE_LABEL,
} from '../../model/capk.js'
import {CLUSTER_LABEL, isControlPlaneMachine, type Machine} from '../../model/cluster-api.js'
import type {VirtualMachine, Volume} from '../../model/kubevirt.js'
import type {ObjectKey} from '../../model/object.js'

const CLOUD_INIT_VOLUME = 'cloudinitvolume'

interface VmInput {
  readonly subject: KubevirtMachine
  readonly machine: Machine
  readonly clusterName: string
  readonly key: ObjectKey
  readonly userDataName: string
}

/** Gives nothing where the machine's template, as its CRD allows, describes no VM. */
export function desiredVm({
  subject,
  machine,
  clusterName,
  key,
  userDataName,
}: VmInput): VirtualMachine | undefined {
  const {metadata: outer, spec} = subject.spec?.virtualMachineTemplate ?? {}
  const inner = spec?.template?.spec
  if (!spec?.template || !inner) return undefined
  const {name, namespace = ''} = subject.metadata
  const labels = {
    'kubevirt.io/vm': name,
    name,
    [ROLE_LABEL]: isControlPlaneMachine(machine) ? 'control-plane' : 'worker',
    [CLUSTER_LABEL]: clusterName,
    [MACHINE_NAME_LABEL]: name,
    [MACHINE_NAMESPACE_LABEL]: namespace,
  }

  // Machines share a template, so each gets data volumes under its own name.
  const templated = new Set(spec.dataVolumeTemplates?.map(({metadata}) => metadata?.name))
  const renamed = (volumeName: string): string =>
    templated.has(volumeName) ? `${name}-${volumeName}` : volumeName
  const repointed = ({dataVolume, persistentVolumeClaim: claim, ...volume}: Volume): Volume => ({
    ...volume,
    dataVolume: dataVolume && {...dataVolume, name: renamed(dataVolume.name)},
    persistentVolumeClaim: claim && {...claim, claimName: renamed(claim.claimName)},
  })

  const cloudInit = {name: CLOUD_INIT_VOLUME, cloudInitConfigDrive: {secretRef: {name: userDataName}}}
  const disks = [...(inner.domain?.devices?.disks ?? []), {name: CLOUD_INIT_VOLUME, disk: {bus: 'virtio'}}]
  return {
    metadata: {...key, labels: {...outer?.labels, ...labels}, annotations: outer?.annotations},
    spec: {
      ...spec,
      dataVolumeTemplates: spec.dataVolumeTemplates?.map((template) => ({
        ...template,
        metadata: {...template.metadata, name: `${name}-${template.metadata?.name ?? ''}`},
      })),
      template: {
        metadata: {
          labels: {...spec.template.metadata?.labels, ...labels},
          annotations: spec.template.metadata?.annotations,
        },
        spec: {
          ...inner,
          domain: {...inner.domain, devices: {...inner.domain?.devices, disks}},
          volumes: [...(inner.volumes ?? []).map(repointed), cloudInit],
        },
      },
    },
  }
}

/** A volume of the template that KubeVirt would read in place of the user data, or that has its name. */
export function rivalCloudInitVolume({spec}: KubevirtMachine): string | undefined {
  return spec?.virtualMachineTemplate?.spec?.template?.spec?.volumes?.find(
    (volume) => volume.cloudInitNoCloud || volume.cloudInitConfigDrive || volume.name === CLOUD_INIT_VOLUME,
  )?.name
}

/** Whose the VM is, if it is not this machine's. */
export function otherOwnerOf(
  {metadata: {labels}}: VirtualMachine,
  {metadata}: KubevirtMachine,
  clusterName: string | undefined,
): string | undefined {
  const {
    [MACHINE_NAME_LABEL]: name,
    [MACHINE_NAMESPACE_LABEL]: namespace,
    [CLUSTER_LABEL]: cluster,
  } = labels ?? {}
  if (!name || !namespace) return 'no machine'
  const isOurs =
    name === metadata.name &&
    namespace === metadata.namespace &&
    (!cluster || !clusterName || cluster === clusterName)
  return isOurs ? undefined : `KubevirtMachine ${namespace}/${name}${cluster ? ` of Cluster ${cluster}` : ''}`
}

export function userDataNameOf(vm: VirtualMachine): string | undefined {
  return vm.spec.template?.spec?.volumes?.find(({name}) => name === CLOUD_INIT_VOLUME)?.cloudInitConfigDrive
    ?.secretRef?.name
}
