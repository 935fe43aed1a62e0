import {isUtf8} from 'node:buffer'
import {type Action, create, patch} from '../../model/action.js'
import {CLUSTER_API_SECRET_TYPE} from '../../model/cluster-api.js'
import type {InfraRef} from '../../model/cluster-ref.js'
import {type Secret, Secrets} from '../../model/core.js'
import type {Labels, ObjectKey} from '../../model/object.js'
import {Sensitive} from '../../model/sensitive.js'
import {ownerMark, type Tenant} from '../shared/ownership.js'
import {isSameCloudConfig, withSshUser} from './cloud-config.js'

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
  const injected =
    publicKey && isUtf8(bytes) ? withSshUser(bytes.toString(), publicKey.revealText()) : undefined
  const wanted = injected === undefined ? bootstrapData : Sensitive.of(injected)
  const isCurrent =
    current &&
    (wanted.equals(current) || (injected !== undefined && isSameCloudConfig(injected, current.revealText())))
  return isCurrent ? current : wanted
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
