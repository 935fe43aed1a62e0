import {cpSync} from 'node:fs'
import {join} from 'node:path'
import {describe, expect, it} from 'vitest'
import {sourceOf} from '../../../src/fleet/sources/files/index.js'
import {MachinePools, Machines} from '../../../src/model/cluster-api.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {Leases, Nodes, Pods, Secrets, Services} from '../../../src/model/core.js'
import {VirtualMachineInstances, VirtualMachines} from '../../../src/model/kubevirt.js'
import {upstreamMissing, upstreamPath} from '../../support/upstream.js'
import {asYaml, cluster, folderOf, list, object, open, THEN, told} from './support.js'

const now = new Date(THEN)
const blue = cluster('blue')
const green = cluster('green', {secret: 'east'})
const red = cluster('red', {secret: 'west'})
const key = (text: string) => ({namespace: text.split('/')[0], name: text.split('/')[1]})

describe('what a dump lacks', () => {
  it('is unknown for a kind of which it holds nothing', () => {
    const source = sourceOf({management: blue.management}, {now})
    expect(source.get(blue.infraRef, VirtualMachines, key('team/blue-0'))).toEqual({
      is: 'unknown',
      why: 'not-dumped',
      message: 'The dump holds no VirtualMachines of the management cluster.',
    })
    expect(told(source.list(blue.workloadRef, Nodes, {}))).toBe('unknown')
    expect(source.resourceOf('controlplane.cluster.x-k8s.io', 'KamajiControlPlane').is).toBe('unknown')
    expect(source.notices()).toEqual([
      expect.stringContaining('no Secrets'),
      expect.stringContaining('no Events'),
    ])
  })

  it('is unknown in a namespace that the kind was not taken from', () => {
    const [b, c] = ['b', 'c'].map((namespace) => cluster('x', {namespace}))
    const management = [...blue.management, ...b.management, ...c.management, ...blue.infra]
    const vmOf = (objects: object[], text: string) =>
      told(sourceOf({management: objects}, {now}).get(MANAGEMENT, VirtualMachines, key(text)))
    expect(vmOf(management, 'c/x-0')).toBe('unknown')
    expect(vmOf([...management, ...b.infra], 'c/x-0')).toBe('absent')
    expect(vmOf([...management, ...b.infra], 'elsewhere/x-0')).toBe('unknown')
  })

  it('is no missing Secret where a few were added', () => {
    const secretOf = (...names: string[]) => {
      const secrets = names.map((name) => object('v1', 'Secret', `team/${name}`, {stringData: {value: 'x'}}))
      const source = sourceOf({management: [...blue.management, ...green.management, ...secrets]}, {now})
      return told(source.get(MANAGEMENT, Secrets, key('team/green-0')))
    }
    expect(secretOf('blue-kubeconfig', 'green-kubeconfig')).toBe('unknown')
    expect(secretOf('blue-kubeconfig', 'green-kubeconfig', 'blue-0')).toBe('absent')
  })

  it("is no missing controller where only other namespaces' Leases were taken", () => {
    const lease = object('coordination.k8s.io/v1', 'Lease', 'kube-node-lease/host')
    const source = sourceOf({management: [...blue.management, lease]}, {now})
    expect(told(source.list(MANAGEMENT, Leases, {fields: {'metadata.name': 'capk'}}))).toBe('unknown')
    expect(told(source.list(MANAGEMENT, Leases, {fields: {'metadata.name': 'host'}}))).toBe('host')
  })

  it('is absent where a VM says that it has no instance', () => {
    const status = {conditions: [{type: 'Ready', status: 'False', reason: 'VMINotExists'}]}
    const instanceOf = (vm: object) =>
      told(
        sourceOf({management: [...blue.management, vm]}, {now}).get(
          MANAGEMENT,
          VirtualMachineInstances,
          key('team/blue-0'),
        ),
      )
    expect([instanceOf(blue.infra[0]), instanceOf({...blue.infra[0], status})]).toEqual(['unknown', 'absent'])
  })
})

describe('whose objects they are', () => {
  const management = [...blue.management, ...green.management, ...red.management]

  it('gives Nodes and pods only to the cluster that has Machines for them', () => {
    const source = sourceOf({management, workload: green.workload}, {now})
    expect(told(source.list(green.workloadRef, Pods, {}))).toBe('dns-of-green')
    expect(told(source.get(green.workloadRef, Nodes, {name: 'green-1'}))).toBe('absent')
    expect(told(source.get(blue.workloadRef, Nodes, {name: 'blue-0'}))).toBe('unknown')
  })

  it('tells clusters of one name apart by annotation, and otherwise does not guess', () => {
    const twin = cluster('blue', {namespace: 'other'})
    const annotations = {
      'cluster.x-k8s.io/cluster-name': 'blue',
      'cluster.x-k8s.io/cluster-namespace': 'other',
    }
    const sourceWith = (node: object) =>
      sourceOf({management: [...management, ...twin.management], workload: [node]}, {now})
    const marked = sourceWith(object('v1', 'Node', 'blue-0', {metadata: {annotations}}))
    expect([twin, blue].map(({workloadRef}) => told(marked.list(workloadRef, Nodes, {})))).toEqual([
      'blue-0',
      'unknown',
    ])
    const unmarked = sourceWith(blue.workload[0])
    expect(told(unmarked.list(blue.workloadRef, Nodes, {}))).toBe('unknown')
    expect(unmarked.notices()[0]).toContain('workload was not used')
  })

  it('follows the folders of several workload clusters', async () => {
    const files = Object.entries({blue, green}).flatMap(([name, {workload}]) => [
      [`${name}/nodes.yaml`, asYaml(workload[0])],
      [`${name}/pods.yaml`, asYaml(workload[1])],
    ])
    const source = await open([
      folderOf({a: asYaml(...management)}),
      `workload=${folderOf(Object.fromEntries(files))}`,
    ])
    expect([blue, green].map(({workloadRef}) => told(source.list(workloadRef, Pods, {})))).toEqual([
      'dns-of-blue',
      'dns-of-green',
    ])
  })

  it("gives each cluster only its own of one file's Nodes, and those that nothing claims", () => {
    const workload = [blue.workload[0], green.workload[0], object('v1', 'Node', 'stranger')]
    const source = sourceOf({management, workload}, {now})
    const namesOf = ({workloadRef}) =>
      source.list(workloadRef, Nodes, {}).value.map((node) => node.metadata.name)
    expect([blue, green].map(namesOf)).toEqual([
      ['stranger', 'blue-0'],
      ['stranger', 'green-0'],
    ])
  })

  it('tells hosts from guests in one file', () => {
    const source = sourceOf(
      {management: [...management, blue.workload[0], object('v1', 'Node', 'host')]},
      {now},
    )
    expect(told(source.list(MANAGEMENT, Nodes, {}))).toBe('host')
    expect(told(source.list(blue.workloadRef, Nodes, {}))).toBe('blue-0')
  })

  it.each([
    ['with a role', {management, infra: green.infra}],
    ['among the rest', {management: [...management, ...green.infra]}],
  ])('finds an external infra cluster %s, and takes it for no other', (_, objects) => {
    const source = sourceOf(objects, {now})
    expect(source.infraNamespace(green.infraRef, key('team/green-1'))).toEqual({is: 'present', value: 'vms'})
    expect(told(source.get(green.infraRef, VirtualMachines, key('vms/green-0')))).toBe('green-0')
    expect(told(source.get(green.infraRef, VirtualMachines, key('vms/green-1')))).toBe('absent')
    expect(source.infraNamespace(red.infraRef, key('team/red-0')).is).toBe('unknown')
    expect(told(source.get(red.infraRef, VirtualMachines, key('vms/red-0')))).toBe('unknown')
  })

  it('takes VMs that are given as infra for the management cluster, where that runs them', () => {
    const source = sourceOf({management, infra: blue.infra}, {now})
    expect(told(source.get(blue.infraRef, VirtualMachines, key('team/blue-0')))).toBe('blue-0')
  })
})

describe('layouts', () => {
  const filed = (
    objects: any[],
    pathOf: (kind: string, group: string, metadata: any, apiVersion: string) => string,
  ) =>
    Object.fromEntries(
      objects.map((each) => {
        const group = each.apiVersion.includes('/') ? each.apiVersion.split('/')[0] : 'core'
        return [pathOf(each.kind, group, each.metadata, each.apiVersion), asYaml(each)]
      }),
    )
  const inspected = (root: string, objects: any[]) =>
    filed(objects, (kind, group, {namespace, name}) => {
      const place = namespace ? `namespaces/${namespace}` : 'cluster-scoped-resources'
      return `${root}/${place}/${group}/${kind.toLowerCase()}s/${name}.yaml`
    })
  const management = [...blue.management, ...green.management]
  const expectGreen = (source: any) => {
    expect(told(source.list(MANAGEMENT, Machines, {}))).toBe('blue-0,green-0')
    expect(told(source.list(green.workloadRef, Pods, {}))).toBe('dns-of-green')
    expect(told(source.list(MANAGEMENT, Pods, {}))).toBe('unknown')
    expect(told(source.list(blue.workloadRef, Nodes, {}))).toBe('unknown')
  }

  it("reads hypershift's three roots, and empty lists as asked for", async () => {
    const source = await open(
      folderOf({
        ...inspected('hostedcluster-incident', management),
        ...inspected('hostedcluster-incident/hostedcluster-green', green.workload),
        ...inspected('hostedcluster-incident/external-infra-clusters/nodepool-1', green.infra),
        'hostedcluster-incident/namespaces/team/core/services.yaml': asYaml(list([], 'ServiceList')),
        'hostedcluster-incident/namespaces/team/cluster.x-k8s.io/machinepools.yaml': asYaml(list([])),
      }),
    )
    expectGreen(source)
    expect(told(source.list(green.infraRef, VirtualMachines, {}))).toBe('green-0')
    expect(told(source.list(MANAGEMENT, VirtualMachines, {}))).toBe('unknown')
    expect(told(source.get(MANAGEMENT, Services, key('team/blue-lb')))).toBe('absent')
    expect(told(source.get(MANAGEMENT, Services, key('other/blue-lb')))).toBe('unknown')
    expect(told(source.list(MANAGEMENT, MachinePools, {namespace: 'team'}))).toBe('')
  })

  it("reads Cluster API's e2e artifacts", async () => {
    const artifacts = (name: string, objects: any[]) =>
      filed(objects, (kind, _, metadata) =>
        join('clusters', name, 'resources', metadata.namespace ?? '', kind, `${metadata.name}.yaml`),
      )
    expectGreen(
      await open(
        folderOf({...artifacts('bootstrap', management), ...artifacts('green', [green.workload[1]])}),
      ),
    )
  })

  it('reads crust-gather, with its time, and knows what a broken file held', async () => {
    const files = filed(
      [...management, ...blue.infra],
      (kind, _, {namespace, name}, apiVersion) =>
        `crust-gather/namespaces/${namespace}/${apiVersion.replace('/', '-')}/${kind.toLowerCase()}/${name}.yaml`,
    )
    files['crust-gather/collected.timestamp'] = '"2026-03-02T08:00:00.123456Z"'
    files['crust-gather/namespaces/team/kubevirt.io-v1/virtualmachine/blue-1.yaml'] = ''
    const source = await open(folderOf(files))
    expect(source.now()).toEqual(new Date('2026-03-02T08:00:00Z'))
    expect(told(source.get(MANAGEMENT, VirtualMachines, key('team/blue-1')))).toBe('unknown')
    expect(told(source.get(MANAGEMENT, Machines, key('team/blue-1')))).toBe('absent')
  })

  it.skipIf(upstreamMissing)('reads a real support bundle', async () => {
    const bundle = upstreamPath('dumps/support-bundle')
    await expect(open(bundle)).rejects.toThrow(/no Cluster API object, only Namespace \(9\)/)
    const crds = ['virtualmachines', 'virtualmachineinstances'].map((plural) =>
      object('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${plural}.kubevirt.io`, {
        spec: {scope: 'Namespaced'},
      }),
    )
    const custom = 'cluster-resources/custom-resources'
    const folder = folderOf({
      [`${custom}/machines.cluster.x-k8s.io/default.json`]: JSON.stringify([
        cluster('x', {namespace: 'default'}).management[2],
      ]),
      [`${custom}/machines.cluster.x-k8s.io/default.yaml`]: '- host: ***HIDDEN***',
      [`${custom}/custom-resources-errors.json`]: '{"virtualmachineinstances.kubevirt.io": "forbidden"}',
      'cluster-resources/custom-resource-definitions.json': JSON.stringify(list(crds)),
      'cluster-resources/services-errors.json': '{"default": "forbidden"}',
    })
    for (const part of ['pods/default.json', 'services/default.json', 'nodes.json'])
      cpSync(join(bundle, 'cluster-resources', part), join(folder, 'cluster-resources', part))
    const source = await open(folder)
    const seen = [Machines, Pods, VirtualMachines, VirtualMachineInstances, Services].map((kind: any) =>
      told(source.get(MANAGEMENT, kind, key('default/x-0'))),
    )
    expect(seen).toEqual(['x-0', 'absent', 'absent', 'unknown', 'unknown'])
    expect(told(source.get(MANAGEMENT, VirtualMachines, key('uncovered/x-0')))).toBe('unknown')
    expect(source.notices().filter((notice) => notice.includes('could not be read'))).toHaveLength(2)
  })
})
