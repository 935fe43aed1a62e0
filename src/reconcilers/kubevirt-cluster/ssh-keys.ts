import {type Action, create, patch, refTo} from '../../model/action.js'
import {CAPK_GROUP, KubevirtClusters} from '../../model/capk.js'
import {CLUSTER_API_SECRET_TYPE, CLUSTER_LABEL} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {type Secret, Secrets} from '../../model/core.js'
import {beside, keyText, type OwnerReference} from '../../model/object.js'
import {failed, type Next, waiting} from '../../model/plan.js'
import {type ClusterFacts, defaultKeySecretName} from './observe.js'

/** Without an `obstacle`, the cluster has its keys once the actions are done. */
export function planSshKeys(
  {subject, clusterName}: ClusterFacts,
  secret: Secret | undefined,
): {actions: Action[]; obstacle?: Next} {
  const named = subject.spec?.sshKeys?.dataSecretName
  const isComplete = Boolean(secret?.data?.key && secret.data.pub)
  if (named && isComplete) return {actions: []}

  const key = beside(subject, named || defaultKeySecretName(subject))
  const on = {cluster: MANAGEMENT, resource: Secrets, key}
  if (key.name !== defaultKeySecretName(subject)) {
    const fault = secret ? 'lacks "pub" or "key"' : 'does not exist'
    const message = `Secret ${keyText(key)}, named in spec.sshKeys, ${fault}. Supply it, or clear spec.sshKeys to have keys made.`
    return {actions: [], obstacle: failed('SSHKeysMissing', message, {on})}
  }

  const {name, uid = ''} = subject.metadata
  const owner: OwnerReference = {apiVersion: `${CAPK_GROUP}/v1alpha1`, kind: KubevirtClusters.kind, name, uid}
  const labels = {[CLUSTER_LABEL]: clusterName}
  const setKeys = (sshKeys: object | null, why: string): Action[] =>
    patch(MANAGEMENT, KubevirtClusters, subject, {spec: {sshKeys}}, why)
  if (!secret) {
    const body = {metadata: {...key, labels, ownerReferences: [owner]}, type: CLUSTER_API_SECRET_TYPE}
    return {
      actions: [
        ...(named ? setKeys(null, 'the key Secret that it refers to is gone') : []),
        {...create(MANAGEMENT, Secrets, body, 'the cluster has no SSH keys'), keyPair: {}},
      ],
      obstacle: waiting('WaitingForSSHKeys', `Secret ${keyText(key)} does not exist yet.`, {on}),
    }
  }

  // A reference to an earlier cluster of this name would get the Secret collected.
  const others = (secret.metadata.ownerReferences ?? []).filter(
    (other) => other.kind !== owner.kind || other.name !== name,
  )
  const label = secret.metadata.labels?.[CLUSTER_LABEL]
  const isReferred = others.length < (secret.metadata.ownerReferences?.length ?? 0) || named
  const configRef = {apiVersion: 'v1', kind: Secrets.kind, ...key, uid: secret.metadata.uid}
  const naming = setKeys({dataSecretName: key.name, configRef}, 'the cluster does not yet name its SSH keys')
  const completion: Action = {
    verb: 'patch',
    ...refTo(MANAGEMENT, Secrets, secret),
    seen: secret,
    patch: {},
    keyPair: {privateKey: secret.data?.key},
    why: 'the key Secret lacks part of its key pair',
  }
  const use = [...(isComplete ? [] : [completion]), ...naming]
  if (!isReferred && label !== clusterName) {
    // A key that nobody claims is used, but not adopted: that would have it deleted with the cluster.
    if (secret.data?.key && !label && others.length === 0) return {actions: use}
    const message = `Secret ${keyText(key)} exists, and nothing shows that it is this cluster's. To use it, label it ${CLUSTER_LABEL}=${clusterName}; otherwise name other keys in spec.sshKeys.dataSecretName.`
    return {actions: [], obstacle: failed('SSHKeysNotOurs', message, {on})}
  }
  const isOwned = secret.metadata.ownerReferences?.some((other) => other.uid === uid)
  const adoption = {metadata: {labels, ownerReferences: isOwned ? undefined : [...others, owner]}}
  return {
    actions: [
      ...patch(MANAGEMENT, Secrets, secret, adoption, 'the key Secret is not yet tied to the cluster'),
      ...use,
    ],
  }
}
