import type {KubevirtCluster, KubevirtMachine} from './capk.js'
import {type InfraRef, infraRef} from './cluster-ref.js'
import {recordedServiceLocation, recordedVmLocation} from './location.js'

/** An infra cluster. Without a namespace, the one that its kubeconfig gives. */
export interface InfraPlace {
  readonly infra: InfraRef
  readonly namespace?: string
}

/** Whether a KubevirtMachine leaves it to its KubevirtCluster to name the infra cluster. */
export function inheritsInfra(machine: KubevirtMachine): boolean {
  return !machine.spec?.infraClusterSecretRef && !recordedVmLocation(machine)
}

export function placeOfVm(machine: KubevirtMachine, provider: KubevirtCluster | undefined): InfraPlace {
  return (
    recordedVmLocation(machine) ?? {
      infra: infraRef(machine, machine.spec?.infraClusterSecretRef ?? provider?.spec?.infraClusterSecretRef),
      namespace: machine.spec?.virtualMachineTemplate?.metadata?.namespace || undefined,
    }
  )
}

export function placeOfService(provider: KubevirtCluster): InfraPlace {
  return (
    recordedServiceLocation(provider) ?? {
      infra: infraRef(provider, provider.spec?.infraClusterSecretRef),
      namespace: provider.spec?.controlPlaneServiceTemplate?.metadata?.namespace || undefined,
    }
  )
}
