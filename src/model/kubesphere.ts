import type {Condition} from './conditions.js'
import {type AnyObject, isRecord, type KubeObject} from './object.js'
import {defineResource} from './resource.js'
import {Sensitive} from './sensitive.js'

const HOST_LABEL = 'cluster-role.kubesphere.io/host'

export interface MemberCondition extends Condition {
  readonly lastUpdateTime?: string
}

/** KubeSphere's Cluster. It has no status subresource, so status is written through the object itself. */
export interface Member extends KubeObject {
  readonly spec: {readonly connection: {readonly type?: string; readonly kubeconfig?: Sensitive}}
  readonly status?: {
    readonly conditions?: readonly MemberCondition[]
    readonly kubernetesVersion?: string
    readonly kubeSphereVersion?: string
    readonly nodeCount?: number
    readonly uid?: string
    readonly configz?: Readonly<Record<string, boolean>>
  }
}

/** Seals the inline kubeconfig, and drops the agent's token and the annotations, which can hold a copy of both. */
function decodeMember({metadata: wireMetadata, spec, status}: AnyObject): Member {
  const {annotations: _, managedFields: _fields, ...metadata} = wireMetadata
  const {type, kubeconfig} = isRecord(spec) && isRecord(spec.connection) ? spec.connection : ({} as AnyObject)
  const connection = {
    type: typeof type === 'string' ? type : undefined,
    kubeconfig: kubeconfig && typeof kubeconfig === 'string' ? Sensitive.fromBase64(kubeconfig) : undefined,
  }
  return {metadata, spec: {connection}, status: isRecord(status) ? status : undefined}
}

export const Members = defineResource<Member>('cluster.kubesphere.io', ['v1alpha1'], 'Cluster', {
  namespaced: false,
  decode: decodeMember,
})

export function isProxyMember(member: Member): boolean {
  return member.spec.connection.type === 'proxy'
}

/** KubeSphere itself writes the kubeconfigs of host and proxy members, with addresses inside the host cluster. */
export function hasManagedKubeconfig(member: Member): boolean {
  return isProxyMember(member) || member.metadata.labels?.[HOST_LABEL] !== undefined
}

/** Whether a probe of one says anything about the other. */
export function isSameConnection(a: Member, b: Member): boolean {
  const base64 = ({spec}: Member): string | undefined => spec.connection.kubeconfig?.revealBase64()
  return a.metadata.uid === b.metadata.uid && isProxyMember(a) === isProxyMember(b) && base64(a) === base64(b)
}
