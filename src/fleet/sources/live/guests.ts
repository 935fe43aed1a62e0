import {MANAGEMENT} from '../../../model/cluster-ref.js'
import {Secrets} from '../../../model/core.js'
import {ifPresent} from '../../../model/seen.js'
import {type BootstrapVerdict, checkBootstrap, SSH_PORT} from '../../../ssh/bootstrap-check.js'
import type {ClusterCache} from '../../../watch/cluster-cache.js'
import type {Guest} from '../../source.js'

/** The provider's own check. Nothing, where the guest was never given the cluster's key, or that cannot be read. */
export async function askGuest(
  cache: ClusterCache,
  {infra, vm, keySecret, userData}: Guest,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<BootstrapVerdict | undefined> {
  const [keys, data] = await Promise.all([
    cache.get(MANAGEMENT, Secrets, keySecret),
    cache.get(infra, Secrets, userData),
  ])
  const {pub, key: privateKey} = ifPresent(keys)?.data ?? {}
  if (
    !pub ||
    !privateKey ||
    !ifPresent(data)?.data?.userdata?.revealBytes().includes(pub.revealText().trim())
  )
    return undefined
  const dial = (dialling: AbortSignal) => cache.registry.dialVm(infra, vm, SSH_PORT, dialling)
  return checkBootstrap({dial, privateKey, timeoutMs, signal})
}
