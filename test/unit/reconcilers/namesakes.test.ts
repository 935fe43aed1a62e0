import {describe, expect, it} from 'vitest'
import {KubevirtClusters, MACHINE_NAMESPACE_LABEL} from '../../../src/model/capk.js'
import {Services} from '../../../src/model/core.js'
import {VirtualMachines} from '../../../src/model/kubevirt.js'
import {kubevirtCluster} from '../../../src/reconcilers/index.js'
import {ago, CLUSTER_LABEL, INFRA, newCluster} from './world.js'

const besideVmsOf = (home: string) =>
  newCluster()
    .put(INFRA, Services, {
      metadata: {namespace: 'vms', name: 'blue-lb', labels: CLUSTER_LABEL},
      spec: {clusterIP: '127.96.0.9'},
    })
    .put(INFRA, VirtualMachines, {
      metadata: {namespace: 'vms', name: 'cp-0', labels: {...CLUSTER_LABEL, [MACHINE_NAMESPACE_LABEL]: home}},
    })

describe("upstream's Service, which has no mark,", () => {
  it("is neither used nor deleted while it selects the VMs of another namespace's Cluster", async () => {
    const world = besideVmsOf('others')
    const {next} = await world.settle(kubevirtCluster)
    expect(next).toMatchObject({reason: 'ServiceNotOurs', message: expect.stringContaining('others/blue')})
    expect(world.find(KubevirtClusters).spec.controlPlaneEndpoint).toBeUndefined()

    await world.change(KubevirtClusters, {metadata: {deletionTimestamp: ago(1)}}).settle(kubevirtCluster)
    expect(world.find(KubevirtClusters)).toBeUndefined()
    expect(world.find(Services)).toBeDefined()
  })

  it("stays the other's where the endpoint is the user's own", async () => {
    const spec = {controlPlaneEndpoint: {host: 'localhost', port: 6443}}
    const {next} = await besideVmsOf('others').change(KubevirtClusters, {spec}).settle(kubevirtCluster)
    expect(next).toMatchObject({reason: 'ServiceNotOurs'})
  })

  it('is not taken over while the list of VMs fails', async () => {
    const world = besideVmsOf('others')
    world.blind.set('infra VirtualMachine', 'unreachable')
    expect((await world.settle(kubevirtCluster)).writes).toEqual([])
  })

  it('is taken over beside VMs of our own', async () => {
    const world = besideVmsOf('team')
    expect((await world.settle(kubevirtCluster)).next).toMatchObject({reason: 'Ready'})
    expect(world.find(KubevirtClusters).spec.controlPlaneEndpoint.host).toBe('127.96.0.9')
  })
})
