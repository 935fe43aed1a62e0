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

/** What stored user data has been found to match, so that a settled machine's YAML is read once, not in every pass. */
const matched = new WeakMap<Sensitive, Pick<UserDataInput, 'bootstrapData' | 'publicKey'>>()

/** The user data that the VM should have: the stored one, if it means the same. */
function contentOf({stored, bootstrapData, publicKey}: UserDataInput): Sensitive {
  const current = stored?.data?.userdata
  const known = current && matched.get(current)
  if (current && known?.bootstrapData === bootstrapData && known.publicKey === publicKey) return current

  const bytes = bootstrapData.revealBytes()
  const injected =
    publicKey && isUtf8(bytes) ? withSshUser(bytes.toString(), publicKey.revealText()) : undefined
  const wanted = injected === undefined ? bootstrapData : Sensitive.of(injected)
  const isCurrent =
    current &&
    (wanted.equals(current) || (injected !== undefined && isSameCloudConfig(injected, current.revealText())))
  if (!isCurrent) return wanted
  matched.set(current, {bootstrapData, publicKey})
  return current
}

export function planUserData(input: UserDataInput): {actions: Action[]; content: Sensitive} {
  const {infra, key, stored} = input
  const content = contentOf(input)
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
