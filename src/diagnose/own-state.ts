// What an object of any kind says of itself.
import type {MachineGroup, Reporter} from '../fleet/kinds.js'
import type {Condition} from '../model/conditions.js'
import {fieldAt} from '../model/fields.js'
import {allConditions, type ConditionState, isBenign, stateOfCondition} from '../model/polarity.js'

const SUMMARY = /^(Ready|Available)$/
/** These only repeat what a pause, a deletion or its owner's rollout says. */
const ECHO = /^(Paused|Deleting|UpToDate)$/

export function isSummary({type}: Condition): boolean {
  return SUMMARY.test(type)
}

/** A control plane never looks at an external etcd, and leaves this condition unknown for good. */
function isIdle({type, status}: Condition, {spec}: MachineGroup): boolean {
  const {external} = spec?.kubeadmConfigSpec?.clusterConfiguration?.etcd ?? {}
  return type === 'EtcdClusterHealthy' && status === 'Unknown' && external !== undefined
}

/** The conditions in a state, the particular ones before those that sum them up. */
export function conditionsIn(state: ConditionState, object: MachineGroup): Condition[] {
  const all = allConditions(object)
  const found = all.filter((condition) => {
    const own = stateOfCondition(condition)
    if (
      own === 'well' ||
      ECHO.test(condition.type) ||
      isIdle(condition, object) ||
      isBenign(condition, object)
    )
      return false
    const isVouchedFor = (): boolean => all.some((other) => isSummary(other) && other.status === 'True')
    return state === (own === 'doubtful' && !isVouchedFor() ? 'failing' : own)
  })
  return found.sort((a, b) => Number(isSummary(a)) - Number(isSummary(b)))
}

/** By the flag of either version of the provider contract. */
export function saysNotReady(object: Reporter): boolean {
  const flags = ['provisioned', 'controlPlaneInitialized', 'dataSecretCreated']
  return (
    object.status?.ready === false ||
    flags.some((flag) => fieldAt(object, 'status', 'initialization', flag) === false)
  )
}

export function conditionText({type, status}: Condition): string {
  return `${type}=${status}`
}
