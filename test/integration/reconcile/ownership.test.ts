// A name proves nothing, and absence counts only in the right place.
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {SERVICE_LOCATION_ANNOTATION, VM_LOCATION_ANNOTATION} from '../../../src/model/annotations.js'
import {KubevirtClusters, KubevirtMachines} from '../../../src/model/capk.js'
import {Clusters, Machines} from '../../../src/model/cluster-api.js'
import {Secrets, Services} from '../../../src/model/core.js'
import {VirtualMachines} from '../../../src/model/kubevirt.js'
import {kubectl, startClusters, type TestClusters} from '../../support/index.js'
import {
  CAPK,
  conditionIn,
  readyNode,
  ref,
  runningInstance,
  secret,
  stageTenant,
} from '../../support/staging.js'

let world: TestClusters<'management' | 'infra'>
let count = 0
beforeAll(async () => {
  world = await startClusters({
    management: {crds: ['cluster-api', 'capk', 'kubevirt']},
    infra: {crds: ['kubevirt']},
  })
})
afterAll(() => world?.stop())

const CLUSTER_LABEL = {'cluster.x-k8s.io/cluster-name': 'blue'}
const CONSENT = '--allow-disruption'

/** A cluster on the infra server, which also stands in for its workload cluster. */
async function tenant({name = 'blue', isCentral = false} = {}) {
  const namespace = `t${++count}`
  const {management, infra} = world
  const host = isCentral ? management : infra
  const machineName = `${namespace}-w`
  await infra.apply(ref('v1', 'Namespace', undefined, namespace))
  const kubeconfig = infra.product.kubeconfigText
  const team = await stageTenant(management, namespace, {
    name,
    infra: isCentral ? undefined : kubeconfig,
    workload: kubeconfig,
  })
  const patch = (resource, objectName: string, change, cluster = management): Promise<any> =>
    cluster.client.patch(resource, {namespace, name: objectName}, change)
  const get = (resource, objectName: string, cluster = management): Promise<any> =>
    cluster.client.get(resource, {namespace, name: objectName})
  const remove = (resource, objectName: string, cluster = management) =>
    cluster.client.delete(resource, {namespace, name: objectName})
  await patch(KubevirtClusters, name, {spec: {controlPlaneEndpoint: null}})

  async function run(...args: string[]) {
    const result = await team.reconcile(['--only', 'kubevirt-cluster,kubevirt-machine', ...args])
    return {
      ...result,
      machine: result.item(`KubevirtMachine/${machineName}`),
      cluster: result.item(`KubevirtCluster/${name}`),
      writes: result.items.flatMap(({actions}) => actions.map(({verb, kind}) => `${verb} ${kind}`)),
    }
  }
  const addMachine = () => team.addMachine(machineName)
  return {
    ...{namespace, machineName, patch, get, remove, run, addMachine, provider: team.provider},
    userDataName: `${machineName}-userdata`,
    async bringUp(status = {}) {
      await addMachine()
      await host.apply(runningInstance(namespace, machineName, undefined, status))
      await infra.apply(readyNode(machineName))
      expect((await run()).code).toBe(0)
    },
    /** Leaves the objects as upstream's controller does. */
    async forget() {
      await patch(KubevirtMachines, machineName, {metadata: {annotations: null}})
      await patch(KubevirtClusters, name, {metadata: {annotations: null}})
      await patch(Secrets, `${machineName}-userdata`, {metadata: {annotations: null}}, host)
      await patch(Services, `${name}-lb`, {metadata: {annotations: null}}, host)
    },
    renew: (change: {namespace?: string | null; kubeconfig?: string}) =>
      patch(Secrets, 'infra', {
        data: Object.fromEntries(Object.entries(change).map(([key, value]) => [key, value && btoa(value)])),
      }),
    /** What has been made for it, as `cluster namespace Kind`. */
    async made() {
      const found: string[] = []
      for (const [role, cluster] of Object.entries({management, infra})) {
        for (const resource of [VirtualMachines, Secrets, Services]) {
          for (const {metadata} of (await cluster.client.list(resource as any)).items) {
            const isOurs = [machineName, `${machineName}-userdata`].includes(metadata.name)
              ? resource !== Secrets || metadata.name !== machineName
              : resource === Services &&
                (metadata.namespace === namespace ||
                  Object.values(metadata.annotations ?? {}).includes(`${namespace}/${name}`))
            if (isOurs)
              found.push(
                `${role} ${metadata.namespace === namespace ? 'home' : metadata.namespace} ${resource.kind}`,
              )
          }
        }
      }
      return found
    },
    async deleteBoth() {
      await remove(KubevirtMachines, machineName)
      await remove(KubevirtClusters, name)
    },
  }
}

const AT_HOME = ['infra home VirtualMachine', 'infra home Secret', 'infra home Service']
const extraIn = (namespace: string) => ({
  ...ref('v1', 'ConfigMap', namespace, 'extra'),
  metadata: {
    namespace,
    name: 'extra',
    labels: {...CLUSTER_LABEL, 'capk.cluster.x-k8s.io/template-kind': 'extra-resource'},
  },
})

/** Runs the `kubectl annotate` command that a message suggests. */
async function follow({message}) {
  expect(message).toMatch(/`kubectl annotate .*'`/)
  const [, words, annotation] = /`kubectl (annotate .*) '(.*)'`/.exec(message)!
  const {code} = await kubectl([...words.split(' '), annotation], {kubeconfig: world.management.admin})
  expect(code).toBe(0)
}

describe('without its owners', () => {
  it('a machine and a cluster are deleted only with consent', async () => {
    const team = await tenant()
    await team.bringUp()
    const [extra] = await world.management.apply(extraIn(team.namespace))
    await team.remove(Machines, team.machineName)
    await team.remove(Clusters, 'blue')
    await team.deleteBoth()

    const refused = await team.run()
    expect([refused.code, refused.writes, await team.made()]).toEqual([4, [], AT_HOME])
    expect(refused.machine.message).toMatch(
      /delete VirtualMachine .* no Machine or Cluster.*--allow-disruption/,
    )
    expect(refused.cluster.message).toMatch(/delete Service .* no Cluster.*--allow-disruption/)

    expect([(await team.run(CONSENT)).code, await team.made()]).toEqual([0, []])
    expect(await world.management.read(extra)).toBeUndefined()
  })

  it('a machine whose Machine is still there needs none', async () => {
    const team = await tenant()
    await team.bringUp()
    await team.remove(Clusters, 'blue')
    await team.remove(KubevirtMachines, team.machineName)
    expect([(await team.run()).machine.reason, await team.made()]).toEqual([
      'Deleted',
      ['infra home Service'],
    ])
  })
})

describe('a leftover, whose owner refers to another,', () => {
  it("KubevirtCluster goes without the live cluster's Service and extra resources", async () => {
    const team = await tenant()
    await team.run()
    const [extra] = await world.management.apply(extraIn(team.namespace))
    await team.patch(Clusters, 'blue', {spec: {infrastructureRef: {name: 'successor'}}})
    expect(await team.run()).toMatchObject({cluster: {reason: 'Superseded'}, writes: []})

    await team.remove(KubevirtClusters, 'blue')
    expect(await team.run(CONSENT)).toMatchObject({code: 0, writes: ['patch KubevirtCluster']})
    expect([await team.made(), await team.get(KubevirtClusters, 'blue')]).toEqual([
      ['infra home Service'],
      undefined,
    ])
    expect(await world.management.read(extra)).toBeDefined()
  })

  it("KubevirtMachine gets no VM, and goes without the live machine's user data", async () => {
    const team = await tenant()
    await team.bringUp()
    const {
      metadata: {ownerReferences, labels, finalizers},
      spec,
    } = await team.get(KubevirtMachines, team.machineName)
    const [leftover] = await world.management.apply({
      apiVersion: CAPK,
      kind: 'KubevirtMachine',
      metadata: {namespace: team.namespace, name: 'leftover', ownerReferences, labels, finalizers},
      spec: {...spec, providerID: undefined},
    })
    const idle = await team.run()
    expect([idle.item('KubevirtMachine/leftover').reason, idle.writes]).toEqual(['Superseded', []])
    await world.management.delete(leftover)
    expect(await team.run()).toMatchObject({code: 0, writes: ['patch KubevirtMachine']})
    expect(await team.made()).toEqual(AT_HOME)
  })
})

describe("a stranger's Secret", () => {
  it.each([
    ['VMNotOurs', true],
    ['UserDataNotOurs', false],
  ])(
    'with the name of our user data is neither overwritten nor deleted: %s',
    async (reason, hasOurVmName) => {
      const team = await tenant()
      const volumes = [
        {name: 'cloudinitvolume', cloudInitConfigDrive: {secretRef: {name: team.userDataName}}},
      ]
      const theirs = await world.infra.apply([
        secret(team.namespace, team.userDataName, {userdata: 'theirs'}),
        {
          ...ref(
            'kubevirt.io/v1',
            'VirtualMachine',
            team.namespace,
            hasOurVmName ? team.machineName : 'hand-made',
          ),
          spec: {runStrategy: 'Always', template: {spec: {domain: {devices: {}}, volumes}}},
        },
      ])
      await team.addMachine()
      expect((await team.run()).machine).toMatchObject({outcome: 'failed', reason})
      await team.remove(KubevirtMachines, team.machineName)
      expect((await team.run()).machine.reason).toBe('Deleted')
      for (const object of theirs)
        expect((await world.infra.read(object)).metadata.resourceVersion).toBe(
          object.metadata.resourceVersion,
        )
    },
  )

  it('with the name of our SSH keys is left as it is', async () => {
    const team = await tenant()
    const [theirs] = await world.management.apply(
      secret(team.namespace, 'blue-ssh-keys', {authorized_keys: 'theirs'}),
    )
    expect((await team.run()).cluster).toMatchObject({outcome: 'failed', reason: 'SSHKeysNotOurs'})
    expect((await world.management.read(theirs)).metadata.resourceVersion).toBe(
      theirs.metadata.resourceVersion,
    )
  })
})

describe('what upstream left settled', () => {
  it('is taken over with no write, even unlabelled user data, and is deleted whole', async () => {
    const team = await tenant()
    await team.bringUp()
    await team.forget()
    await team.patch(Secrets, team.userDataName, {metadata: {labels: null}}, world.infra)
    expect(await team.run()).toMatchObject({code: 0, writes: []})
    await team.deleteBoth()
    expect([(await team.run()).code, await team.made()]).toEqual([0, []])
  })

  it('is neither doubled nor let go while the infra kubeconfig leads elsewhere', async () => {
    const team = await tenant()
    await team.bringUp()
    await team.forget()
    await team.renew({namespace: null})
    const astray = await team.run(CONSENT)
    expect([astray.cluster.reason, astray.writes]).toEqual(['ServiceLocationUnknown', []])
    expect([astray.code, astray.machine.reason, await team.made()]).toEqual([1, 'VMLocationUnknown', AT_HOME])

    await team.deleteBoth()
    expect(await team.run(CONSENT)).toMatchObject({
      machine: {reason: 'VMLocationUnknown'},
      cluster: {reason: 'ServiceLocationUnknown'},
      writes: [],
    })
    await team.renew({namespace: team.namespace})
    expect([(await team.run()).code, await team.made()]).toEqual([0, []])
  })

  it('is let go, once all of it has vanished, by the command that the message gives', async () => {
    const team = await tenant()
    await team.bringUp()
    await team.forget()
    await team.remove(VirtualMachines, team.machineName, world.infra)
    await team.remove(Secrets, team.userDataName, world.infra)
    await team.remove(Services, 'blue-lb', world.infra)
    await team.deleteBoth()
    const held = await team.run()
    await follow(held.machine)
    await follow(held.cluster)
    expect(await team.run()).toMatchObject({machine: {reason: 'Deleted'}, cluster: {reason: 'Deleted'}})
  })

  it('is let go when its own namespace takes everything with it', async () => {
    const team = await tenant({isCentral: true})
    await team.bringUp()
    await team.forget()
    await world.management.delete(ref('v1', 'Namespace', undefined, team.namespace))
    await team.remove(VirtualMachines, team.machineName)
    await team.remove(Secrets, team.userDataName)
    await team.remove(Services, 'blue-lb')
    await team.deleteBoth()
    expect(await team.run()).toMatchObject({machine: {reason: 'Deleted'}, cluster: {reason: 'Deleted'}})
  })
})

describe('a VM and a Service stay where they were made', () => {
  type Team = Awaited<ReturnType<typeof tenant>>
  const unreferred = {spec: {infraClusterSecretRef: null}}
  it.each([
    ['the infra kubeconfig is renewed without a namespace', (team: Team) => team.renew({namespace: null})],
    [
      'both objects lose their infraClusterSecretRef',
      async (team: Team) => {
        await team.patch(KubevirtClusters, 'blue', unreferred)
        await team.patch(KubevirtMachines, team.machineName, unreferred)
      },
    ],
    [
      'the infra cluster gets another address',
      (team: Team) =>
        team.renew({
          kubeconfig: world.infra.product.kubeconfigTextWith({
            server: world.infra.url.includes('localhost')
              ? `https://127.0.0.1:${world.infra.port}`
              : `https://localhost:${world.infra.port}`,
          }),
        }),
    ],
  ])('when %s', async (_, change) => {
    const team = await tenant()
    await team.bringUp()
    await change(team)
    expect([(await team.run()).code, await team.made()]).toEqual([0, AT_HOME])
    await change(team)
    await team.deleteBoth()
    expect([(await team.run()).code, await team.made()]).toEqual([0, []])
  })

  it('when the Secret leads to another cluster, where their absence proves nothing', async () => {
    const team = await tenant()
    await team.bringUp()
    await team.renew({kubeconfig: world.management.product.kubeconfigText})
    const held = {
      machine: {
        reason: 'VMLocationUnknown',
        message: expect.stringContaining(
          `was in namespace ${team.namespace} of the infra cluster at ${world.infra.url}`,
        ),
      },
      cluster: {reason: 'ServiceLocationUnknown'},
      writes: [],
    }
    expect(await team.run(CONSENT)).toMatchObject(held)
    await team.deleteBoth()
    expect(await team.run(CONSENT)).toMatchObject(held)
  })

  it('but a VM that was never made follows its settings, and leaves no user data behind', async () => {
    const team = await tenant()
    await team.addMachine()
    const template = (change) =>
      team.patch(KubevirtMachines, team.machineName, {spec: {virtualMachineTemplate: {metadata: change}}})
    await template({labels: {bad: 'not a label'}})
    expect([(await team.run()).machine.reason, await team.made()]).toEqual(['WriteFailed', AT_HOME.slice(1)])
    await template({labels: null, namespace: 'default'})
    await team.run()
    expect(await team.made()).toEqual([
      'infra default VirtualMachine',
      'infra default Secret',
      'infra home Service',
    ])
  })

  it('and a VM that is gone from there is made again only with consent', async () => {
    const team = await tenant()
    await team.bringUp()
    await team.remove(VirtualMachines, team.machineName, world.infra)
    expect([(await team.run()).code, await team.made()]).toEqual([4, AT_HOME.slice(1)])
    const machine = await team.get(KubevirtMachines, team.machineName)
    expect([machine.status.ready, conditionIn(machine, 'VMProvisioned').reason]).toEqual([
      false,
      'VMNotFound',
    ])
    expect(JSON.parse(machine.metadata.annotations[VM_LOCATION_ANNOTATION]).namespace).toBe(team.namespace)
    await team.run(CONSENT)
    expect(await team.made()).toEqual(AT_HOME)
  })
})

describe('a lost Service', () => {
  async function withoutService(isRecorded = true) {
    const team = await tenant()
    await team.run()
    if (!isRecorded)
      await team.patch(KubevirtClusters, 'blue', {
        metadata: {annotations: {[SERVICE_LOCATION_ANNOTATION]: null}},
      })
    const {
      metadata: {labels},
      spec: {clusterIP, ports},
    } = await team.get(Services, 'blue-lb', world.infra)
    await team.remove(Services, 'blue-lb', world.infra)
    const service = (name: string, spec = {}) => ({
      apiVersion: 'v1',
      kind: 'Service',
      metadata: {namespace: team.namespace, name, labels},
      spec: {ports, ...spec},
    })
    return {...team, clusterIP, service}
  }

  it.each([true, false])('gets its old address back, or says why not; on record: %s', async (isRecorded) => {
    const team = await withoutService(isRecorded)
    const [squatter] = await world.infra.apply(team.service('squatter', {clusterIP: team.clusterIP}))
    expect((await team.run()).code).toBe(1)
    const provider = await team.get(KubevirtClusters, 'blue')
    expect(conditionIn(provider, 'Ready').status).toBe('False')
    expect(conditionIn(provider, 'LoadBalancerAvailable').message).toMatch(
      new RegExp(`${team.clusterIP}.*already allocated`),
    )
    expect(await team.get(Services, 'blue-lb', world.infra)).toBeUndefined()

    await world.infra.delete(squatter)
    expect((await team.run()).code).toBe(0)
    expect((await team.get(Services, 'blue-lb', world.infra)).spec.clusterIP).toBe(team.clusterIP)
  })

  it("of upstream's is made again where the cluster's VMs are", async () => {
    const team = await tenant()
    await team.bringUp()
    await team.forget()
    const {clusterIP} = (await team.get(Services, 'blue-lb', world.infra)).spec
    await team.remove(Services, 'blue-lb', world.infra)
    expect((await team.run()).code).toBe(0)
    expect((await team.get(Services, 'blue-lb', world.infra)).spec.clusterIP).toBe(clusterIP)
  })

  it('that somebody made anew with another address is reported', async () => {
    const team = await withoutService()
    await world.infra.apply(team.service('blue-lb', {clusterIP: '127.96.0.77'}))
    expect((await team.run()).cluster).toMatchObject({
      reason: 'EndpointAddressLost',
      message: expect.stringContaining(team.clusterIP),
    })
  })

  it("takes any address where the endpoint is the user's own", async () => {
    const team = await tenant()
    await team.patch(KubevirtClusters, 'blue', {
      spec: {controlPlaneEndpoint: {host: '127.0.9.9', port: 6443}},
    })
    await team.run()
    await team.remove(Services, 'blue-lb', world.infra)
    expect(await team.run()).toMatchObject({code: 0, writes: ['create Service']})
  })
})

it("a Service that the server refuses for good is on the cluster's conditions, and ends a wait", async () => {
  const team = await tenant({name: 'blue.prod'})
  const {code, cluster} = await team.run('--wait', '--timeout', '10m')
  expect([code, cluster.outcome]).toEqual([1, 'failed'])
  expect(conditionIn(await team.get(KubevirtClusters, 'blue.prod'), 'LoadBalancerAvailable')).toMatchObject({
    status: 'False',
    reason: 'LoadBalancerProvisioningFailed',
    message: expect.stringMatching(/"blue.prod-lb" is invalid: metadata.name/),
  })
  await team.remove(KubevirtClusters, 'blue.prod')
  expect((await team.run()).cluster.reason).toBe('Deleted')
})

it('a template with a cloud-init volume of its own gets no VM and no user data', async () => {
  const team = await tenant()
  await team.addMachine()
  const volumes = [{name: 'network', cloudInitNoCloud: {networkData: 'version: 2'}}]
  await team.patch(KubevirtMachines, team.machineName, {
    spec: {virtualMachineTemplate: {spec: {template: {spec: {volumes}}}}},
  })
  expect([(await team.run()).machine.reason, await team.made()]).toEqual([
    'CloudInitVolumeInTemplate',
    ['infra home Service'],
  ])
  expect(conditionIn(await team.get(KubevirtMachines, team.machineName), 'VMProvisioned').message).toContain(
    'volume of its own, network.',
  )
})

it("the guest's own interfaces give a machine no address", async () => {
  const team = await tenant()
  const interfaces = [
    {name: 'default', ipAddress: '127.0.1.1'},
    {interfaceName: 'kube-ipvs0', ipAddress: '127.96.0.1', ipAddresses: ['127.96.0.1']},
  ]
  await team.bringUp({interfaces})
  const {addresses} = (await team.get(KubevirtMachines, team.machineName)).status
  expect(addresses.filter(({type}) => type.endsWith('IP')).map(({address}) => address)).toEqual([
    '127.0.1.1',
    '127.0.1.1',
  ])
})
