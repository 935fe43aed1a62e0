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

/** A record outlasts a changed namespace or a lost reference. A new Secret is the way that controllers now take. */
function placeOf(configured: InfraPlace, recorded: InfraPlace | undefined): InfraPlace {
  if (!recorded) return configured
  return {
    ...recorded,
    infra: recorded.infra.secret && configured.infra.secret ? configured.infra : recorded.infra,
  }
}

export function placeOfVm(machine: KubevirtMachine, provider: KubevirtCluster | undefined): InfraPlace {
  const infra = infraRef(
    machine,
    machine.spec?.infraClusterSecretRef ?? provider?.spec?.infraClusterSecretRef,
  )
  const namespace = machine.spec?.virtualMachineTemplate?.metadata?.namespace || undefined
  return placeOf({infra, namespace}, recordedVmLocation(machine))
}

export function placeOfService(provider: KubevirtCluster): InfraPlace {
  const infra = infraRef(provider, provider.spec?.infraClusterSecretRef)
  const namespace = provider.spec?.controlPlaneServiceTemplate?.metadata?.namespace || undefined
  return placeOf({infra, namespace}, recordedServiceLocation(provider))
}
