import {describe, expect, it} from 'vitest'
import {KubevirtClusters} from '../../../src/model/capk.js'
import {Clusters} from '../../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {ConfigMaps, Secrets, Services} from '../../../src/model/core.js'
import {kubevirtCluster} from '../../../src/reconcilers/index.js'
import {ago, CLUSTER_LABEL, conditionIn, INFRA, NOW, newCluster, secret} from './world.js'

const withService = (template: object) =>
  newCluster().change(KubevirtClusters, {spec: {controlPlaneServiceTemplate: template}})
const deleting = {metadata: {deletionTimestamp: ago(1)}}

async function readyCluster() {
  const world = newCluster()
  await world.settle(kubevirtCluster)
  return world
}

describe('the load balancer', () => {
  it('is a Service made from the template, with the cluster label and no owner', async () => {
    const world = withService({
      metadata: {namespace: 'edge', labels: {a: 'b'}, annotations: {c: 'd'}},
      spec: {type: 'NodePort'},
    })
    const {actions} = await world.plan(kubevirtCluster)
    expect(actions.find(({resource}) => resource === Services).body).toEqual({
      metadata: {
        namespace: 'edge',
        name: 'blue-lb',
        labels: {a: 'b', ...CLUSTER_LABEL},
        annotations: {c: 'd', 'capk.cluster.x-k8s.io/owner.v1': 'team/blue'},
      },
      spec: {
        type: 'NodePort',
        ports: [{protocol: 'TCP', port: 6443, targetPort: 6443}],
        selector: {...CLUSTER_LABEL, 'cluster.x-k8s.io/role': 'control-plane'},
      },
    })
  })

  it.each([
    [{ip: '127.0.2.1'}, '127.0.2.1'],
    [{hostname: 'localhost'}, 'localhost'],
  ])('is waited for, and then gives the endpoint: %o', async (ingress, host) => {
    const world = withService({spec: {type: 'LoadBalancer'}})
    expect((await world.settle(kubevirtCluster)).next.reason).toBe('WaitingForLoadBalancer')
    expect(world.find(KubevirtClusters).status.ready).toBeUndefined()

    await world.change(Services, {status: {loadBalancer: {ingress: [ingress]}}}).settle(kubevirtCluster)
    expect(world.find(KubevirtClusters)).toMatchObject({
      spec: {controlPlaneEndpoint: {host, port: 6443}},
      status: {ready: true, initialization: {provisioned: true}},
    })
  })

  it('is made even beside an explicit endpoint, which stays', async () => {
    const controlPlaneEndpoint = {host: 'localhost', port: 443}
    const world = withService({spec: {type: 'LoadBalancer'}}).change(KubevirtClusters, {
      spec: {controlPlaneEndpoint},
    })
    expect((await world.settle(kubevirtCluster)).writes).toContain('create infra Service')
    expect(world.find(KubevirtClusters)).toMatchObject({spec: {controlPlaneEndpoint}, status: {ready: true}})
  })

  it("reports the server's reason for refusing it, in the old shape's words", async () => {
    const world = Object.assign(newCluster(), {shape: 'old'})
    const plan = await world.plan(kubevirtCluster)
    const refusal = {
      is: 'failed',
      action: plan.actions[1],
      reason: 'WriteFailed',
      message: 'quota exceeded',
    } as const
    const {conditions} = (kubevirtCluster.report(plan.facts, plan, [refusal], NOW) as any).patch.status
    const common = {status: 'False', reason: 'LoadBalancerProvisioningFailed', severity: 'Warning'}
    expect(conditions).toMatchObject([
      {type: 'Ready', ...common, message: '0 of 1 completed'},
      {type: 'LoadBalancerAvailable', ...common, message: 'quota exceeded'},
    ])
  })

  it.each([
    ['no cluster', {}],
    ['Cluster green', {labels: {'cluster.x-k8s.io/cluster-name': 'green'}}],
    [
      'Cluster other/blue',
      {labels: CLUSTER_LABEL, annotations: {'capk.cluster.x-k8s.io/owner.v1': 'other/blue'}},
    ],
  ])('is neither adopted nor deleted when it belongs to %s', async (whose, metadata) => {
    const world = newCluster().put(INFRA, Services, {
      metadata: {namespace: 'vms', name: 'blue-lb', ...metadata},
      spec: {clusterIP: '127.96.0.9'},
    })
    expect((await world.settle(kubevirtCluster)).next).toMatchObject({
      is: 'failed',
      message: expect.stringContaining(`belongs to ${whose}.`),
    })
    expect(world.find(KubevirtClusters).spec.controlPlaneEndpoint).toBeUndefined()
    expect((await world.change(KubevirtClusters, deleting).settle(kubevirtCluster)).writes).toEqual([
      'patch management KubevirtCluster',
    ])
  })
})

describe('SSH keys', () => {
  it('are made once, owned by the cluster and named in its spec', async () => {
    const world = await readyCluster()
    expect(world.find(Secrets)).toMatchObject({
      type: 'cluster.x-k8s.io/secret',
      metadata: {name: 'blue-kv-ssh-keys', labels: CLUSTER_LABEL},
    })
    expect(world.find(Secrets).metadata.ownerReferences).toEqual([
      {
        apiVersion: 'infrastructure.cluster.x-k8s.io/v1alpha1',
        kind: 'KubevirtCluster',
        name: 'blue-kv',
        uid: 'uid-blue-kv',
      },
    ])
    expect(world.find(KubevirtClusters).spec.sshKeys).toMatchObject({
      dataSecretName: 'blue-kv-ssh-keys',
      configRef: {uid: world.find(Secrets).metadata.uid},
    })
    expect((await world.settle(kubevirtCluster)).writes).toEqual([])
  })

  it('keep a private key that is already there', async () => {
    const world = newCluster().put(MANAGEMENT, Secrets, secret('team', 'blue-kv-ssh-keys', {key: 'mine'}))
    await world.settle(kubevirtCluster)
    expect(world.find(Secrets).data.key.revealText()).toBe('mine')
    expect(world.find(Secrets).data.pub).toBeDefined()
  })

  it('that the user named are never replaced', async () => {
    const world = newCluster().change(KubevirtClusters, {spec: {sshKeys: {dataSecretName: 'own'}}})
    expect((await world.settle(kubevirtCluster)).next).toMatchObject({
      is: 'failed',
      reason: 'SSHKeysMissing',
      message: expect.stringContaining('team/own'),
    })
    expect(world.find(Secrets)).toBeUndefined()
    expect(world.find(KubevirtClusters).spec.sshKeys).toEqual({dataSecretName: 'own'})
  })
})

describe('is left alone', () => {
  it.each([
    ['ExternallyManaged', KubevirtClusters, {metadata: {annotations: {'cluster.x-k8s.io/managed-by': ''}}}],
    ['Paused', KubevirtClusters, {metadata: {annotations: {'cluster.x-k8s.io/paused': ''}}}],
    ['Paused', Clusters, {spec: {paused: true}}],
  ])('when %s, even on deletion', async (reason, resource, patch) => {
    for (const world of [newCluster(), (await readyCluster()).change(KubevirtClusters, deleting)]) {
      expect(await world.change(resource, patch).settle(kubevirtCluster)).toMatchObject({
        writes: [],
        next: {reason},
      })
    }
  })

  it('without an owner', async () => {
    const world = newCluster().change(KubevirtClusters, {metadata: {ownerReferences: null}})
    expect(await world.settle(kubevirtCluster)).toMatchObject({writes: [], next: {reason: 'WaitingForOwner'}})
  })
})

describe('deletion', () => {
  it('needs no owner, and takes the Service and extra resources before the finalizer', async () => {
    const world = (await readyCluster()).put(MANAGEMENT, ConfigMaps, {
      metadata: {namespace: 'team', name: 'extra'},
    })
    const {writes} = await world
      .change(Clusters, null)
      .change(KubevirtClusters, deleting)
      .settle(kubevirtCluster)
    expect(writes).toEqual([
      'delete infra Service',
      'delete management ConfigMap',
      'patch management KubevirtCluster',
    ])
    expect(world.find(KubevirtClusters)).toBeUndefined()
  })

  it('keeps the finalizer while the Service lingers', async () => {
    const world = (await readyCluster()).change(Services, {metadata: {finalizers: ['balancer']}})
    await world.change(KubevirtClusters, deleting).settle(kubevirtCluster)
    expect(
      conditionIn(world.find(KubevirtClusters).status.conditions, 'LoadBalancerAvailable'),
    ).toMatchObject({status: 'False', reason: 'Deleting'})
  })

  it('of the Cluster leaves it unsettled until its own turn comes', async () => {
    const world = (await readyCluster()).change(Clusters, deleting)
    expect(await world.settle(kubevirtCluster)).toMatchObject({
      writes: [],
      next: {is: 'waiting', reason: 'OwnerDeleting'},
    })
  })
})
