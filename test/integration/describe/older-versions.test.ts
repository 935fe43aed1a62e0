import {describe, expect, onTestFinished, test} from 'vitest'
import {type CrdSet, startCapk, startFleet, upstreamMissing} from '../../support/index.js'
import {described, flatten} from './support.js'

// Upstream's CRDs where they are at hand, and ours elsewhere.
const crds: CrdSet[] = upstreamMissing
  ? ['cluster-api-v1beta1', 'capk-old']
  : ['upstream/cluster-api-v1beta1', 'upstream/capk-v0.10']

describe(`on ${crds.join(' and ')}, with the VMs on the management cluster`, () => {
  test('a ready control plane and a stuck worker are told apart', async () => {
    const fleet = await startFleet({crds, infra: 'central'})
    onTestFinished(() => fleet.stop())
    await fleet.addCluster({name: 'old', faults: {workers: ['image-pull']}})
    const controller = startCapk(['reconcile', '--watch'], {kubeconfig: fleet.management.admin})
    onTestFinished(async () => void (await controller.stop()))

    const look = () => described(fleet.management.admin, 'Cluster', 'default', 'old')
    const patiently = {interval: 500, timeout: 150_000}
    await expect
      .poll(async () => (await look()).blockers, patiently)
      .toMatchObject([
        {
          reason: 'ImagePullFailed',
          next: expect.stringMatching(
            /^kubectl describe pods\/virt-launcher\S+ -n default --kubeconfig=\S+$/,
          ),
        },
      ])
    const health = Object.fromEntries(flatten((await look()).tree).map(({kind, health}) => [kind, health]))
    expect(health).toMatchObject({
      KubevirtCluster: 'ready',
      KubeadmControlPlane: 'ready',
      Node: 'ready',
      MachineDeployment: 'blocked',
    })
  })
})
