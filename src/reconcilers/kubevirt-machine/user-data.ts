import {isUtf8} from 'node:buffer'
import {type Action, create, patch} from '../../model/action.js'
import {OWNER_ANNOTATION} from '../../model/annotations.js'
import {CLUSTER_API_SECRET_TYPE, CLUSTER_LABEL} from '../../model/cluster-api.js'
import type {InfraRef} from '../../model/cluster-ref.js'
import {type Secret, Secrets} from '../../model/core.js'
import type {Labels, ObjectKey} from '../../model/object.js'
import {ifPresent} from '../../model/seen.js'
import {Sensitive} from '../../model/sensitive.js'
import {otherTenantOf, ownerMark, type Tenant} from '../shared/ownership.js'
import {isWithSshUser, withSshUser} from './cloud-config.js'
import type {MachineFacts} from './observe.js'
import {otherOwnerOf, userDataNameOf} from './virtual-machine.js'

export interface UserDataInput {
  readonly infra: InfraRef
  readonly key: ObjectKey
  readonly tenant: Tenant
  readonly stored: Secret | undefined
  readonly bootstrapData: Sensitive
  readonly bootstrapLabels: Labels | undefined
  readonly publicKey: Sensitive | undefined
}

/** The user data last found right for some bootstrap data, so that its YAML is read once, not in every round. */
const derived = new WeakMap<Sensitive, {publicKey: Sensitive | undefined; content: Sensitive}>()

/** The user data that the VM should have: the stored one, if it means the same. */
function derive({stored, bootstrapData, publicKey}: UserDataInput): Sensitive {
  const current = stored?.data?.userdata
  const known = derived.get(bootstrapData)
  if (known && known.publicKey === publicKey && (!current || current.equals(known.content)))
    return current ?? known.content

  const bytes = bootstrapData.revealBytes()
  if (!publicKey || !isUtf8(bytes)) return bootstrapData
  const [text, key] = [bytes.toString(), publicKey.revealText()]
  if (current && isWithSshUser(current.revealText(), text, key)) return current
  const injected = withSshUser(text, key)
  return injected === undefined ? bootstrapData : Sensitive.of(injected)
}

export function planUserData(input: UserDataInput): {actions: Action[]; content: Sensitive} {
  const {infra, key, stored, bootstrapData, publicKey} = input
  const content = derive(input)
  derived.set(bootstrapData, {publicKey, content})
  const data = {userdata: content}
  if (stored)
    return {
      content,
      actions: patch(infra, Secrets, stored, {data}, 'the user data differs from the bootstrap data'),
    }
  const metadata = {...key, labels: input.bootstrapLabels, annotations: ownerMark(input.tenant)}
  const body = {metadata, type: CLUSTER_API_SECRET_TYPE, data}
  return {
    content,
    actions: [create(infra, Secrets, body, 'the VM needs the bootstrap data as its user data')],
  }
}

/** Whose a Secret of the user data's name is, unless our mark, the cluster label or our VM shows it to be ours. */
export function otherOwnerOfUserData(
  {subject, clusterName, vm}: MachineFacts,
  secret: Secret,
): string | undefined {
  const {name, labels, annotations} = secret.metadata
  const tenant = otherTenantOf(secret, {namespace: subject.metadata.namespace ?? '', cluster: clusterName})
  if (tenant || annotations?.[OWNER_ANNOTATION]) return tenant
  // Upstream leaves no mark, and only such labels as the bootstrap Secret has.
  const isLabelled = Boolean(clusterName && labels?.[CLUSTER_LABEL])
  if (vm.is !== 'present' || userDataNameOf(vm.value) !== name) return isLabelled ? undefined : 'no cluster'
  if (otherOwnerOf(vm.value, subject, clusterName)) return `VM ${vm.value.metadata.name}`
  return isLabelled || secret.type === CLUSTER_API_SECRET_TYPE ? undefined : 'no cluster'
}

/** The machine's user data, where that is known to be its own and no other Machine's. */
export function soleUserData(facts: MachineFacts): Secret | undefined {
  const secret = ifPresent(facts.userData)
  const isSole = ifPresent(facts.isUserDataShared) === false
  return secret && isSole && !otherOwnerOfUserData(facts, secret) ? secret : undefined
}
