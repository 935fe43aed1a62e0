import {Leases} from '../../../model/core.js'
import {apply, namespace} from '../../apply.js'
import type {Simulator} from '../simulator.js'
import type {Site} from '../site.js'

const KUBEADM_CONTROLLERS = ['bootstrap', 'control-plane']
const HOLDER = 'sandbox'
const DURATION_SECONDS = 60
const RENEW_MS = 5000

/** Core holds none: the plugin matches Machines to Nodes only while core's Lease is free. */
export async function holdKubeadmLeases(simulator: Simulator, {client}: Site): Promise<void> {
  const wake = simulator.loop('Lease', async (key, wakeIn) => {
    wakeIn(RENEW_MS)
    const lease = await client.get(Leases, key)
    const renewTime = new Date().toISOString().replace('Z', '000Z')
    const spec = {holderIdentity: HOLDER, leaseDurationSeconds: DURATION_SECONDS, renewTime}
    const options = {fieldManager: 'capi-controller'}
    if (!lease) await client.create(Leases, {metadata: key, spec}, options)
    else if (lease.spec?.holderIdentity === HOLDER) await client.update(Leases, {...lease, spec}, options)
  })
  for (const controller of KUBEADM_CONTROLLERS) {
    const key = {
      namespace: `capi-kubeadm-${controller}-system`,
      name: `kubeadm-${controller}-manager-leader-election-capi`,
    }
    await apply(client, namespace(key.namespace))
    wake(key)
  }
}
