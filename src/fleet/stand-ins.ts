// Most waits do not depend on what is in a machine's Secrets. With stand-ins for them, the planner answers
// without two requests for each machine, and for an account that may not read Secrets.
import {isExternallyManaged, type KubevirtMachine} from '../model/capk.js'
import {CLUSTER_LABEL} from '../model/cluster-api.js'
import {conditionOf} from '../model/conditions.js'
import type {Secret} from '../model/core.js'
import {absent, ifPresent, present, type Seen} from '../model/seen.js'
import {Sensitive} from '../model/sensitive.js'
import type {ClusterFacts} from '../reconcilers/kubevirt-cluster/observe.js'
import {BOOTSTRAP_SUCCEEDED} from '../reconcilers/kubevirt-machine/machine-plan.js'
import type {MachineFacts} from '../reconcilers/kubevirt-machine/observe.js'
import type {BootstrapVerdict} from '../ssh/bootstrap-check.js'

const CONTENT = Sensitive.of('stand-in')
const SECRET: Seen<Secret> = present({
  metadata: {name: 'stand-in'},
  data: {pub: CONTENT, key: CONTENT, value: CONTENT, userdata: CONTENT},
})

/** What the provider's controller last found out over SSH. */
export function recordedBootstrap(subject: KubevirtMachine): BootstrapVerdict | undefined {
  if (subject.status?.ready) return {is: 'finished'}
  return conditionOf(subject, BOOTSTRAP_SUCCEEDED)?.status === 'False'
    ? {is: 'unfinished', message: 'The VM is running, but has not finished its bootstrap.'}
    : undefined
}

/** Takes a VM that exists to have its keys and user data, and a Secret that is named to exist. */
export function withStandIns(
  facts: Omit<MachineFacts, 'keySecret' | 'bootstrapSecret' | 'userData'>,
): MachineFacts {
  const provider = ifPresent(facts.kubevirtCluster)
  const hasVm = facts.vm.is !== 'absent'
  const hasKeys =
    provider && !isExternallyManaged(provider) && (hasVm || provider.spec?.sshKeys?.dataSecretName)
  return {
    ...facts,
    keySecret: hasKeys ? SECRET : absent,
    bootstrapSecret: hasVm ? absent : SECRET,
    userData: hasVm
      ? present({
          ...ifPresent(SECRET),
          metadata: {name: 'stand-in', labels: {[CLUSTER_LABEL]: facts.clusterName ?? ''}},
        })
      : absent,
    bootstrap: recordedBootstrap(facts.subject),
  }
}

export function withStandInKeys(facts: ClusterFacts): ClusterFacts {
  return {...facts, keySecret: SECRET}
}
