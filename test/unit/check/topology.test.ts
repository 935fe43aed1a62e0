import {describe, expect, it} from 'vitest'
import {present} from '../../../src/model/seen.js'
import {check, design, host, providerLease} from './manifests.js'

const INFRA = [host('host-1'), providerLease()]
const VM = '/spec/template/spec/virtualMachineTemplate/spec'

function classy(version) {
  const isOld = version === 'v1beta1'
  const parts = design({version})
  const {controlPlaneTemplate, template, config, cluster} = parts
  const templateOf = ({apiVersion, kind, metadata}, spec) => ({
    apiVersion,
    kind: `${kind}Template`,
    metadata,
    spec: {template: {spec}},
  })
  const provider = templateOf(parts.provider, {})
  const controlPlane = templateOf(parts.controlPlane, {kubeadmConfigSpec: {}})
  const to = ({apiVersion, kind, metadata: {name}}) => ({
    [isOld ? 'ref' : 'templateRef']: {apiVersion, kind, name},
  })
  const worker = {bootstrap: to(config), infrastructure: to(template)}
  const spec: any = {
    infrastructure: to(provider),
    controlPlane: {...to(controlPlane), machineInfrastructure: to(controlPlaneTemplate)},
    workers: {machineDeployments: [{class: 'worker', ...(isOld ? {template: worker} : worker)}]},
    variables: [
      {name: 'memory', required: true, schema: {openAPIV3Schema: {type: 'string', default: '8Gi'}}},
    ],
    patches: [],
  }
  const topology: any = {
    ...(isOld ? {class: 'vms'} : {classRef: {name: 'vms'}}),
    version: 'v1.34.1',
    controlPlane: {replicas: 3},
    workers: {machineDeployments: [{class: 'worker', name: 'md-0', replicas: 2}]},
  }
  cluster.spec = {clusterNetwork: cluster.spec.clusterNetwork, topology}
  const patch = (path, source, more = {}) => {
    const selector = {kind: template.kind, matchResources: {machineDeploymentClass: {names: ['work*']}}}
    const jsonPatches = [{op: 'add', path: VM + path, ...source}]
    spec.patches.push({name: `p${spec.patches.length}`, ...more, definitions: [{selector, jsonPatches}]})
  }
  patch('/template/spec/domain/memory/guest', {valueFrom: {variable: 'memory'}})
  const clusterClass = {
    apiVersion: cluster.apiVersion,
    kind: 'ClusterClass',
    metadata: {name: 'vms', namespace: 'a'},
    spec,
  }
  const definitions = [clusterClass, provider, controlPlane, controlPlaneTemplate, template, config]
  return {...parts, spec, topology, worker, patch, definitions, objects: [cluster, ...definitions]}
}

describe.each(['v1beta1', 'v1beta2'])('a ClusterClass of %s', (version) => {
  it.each<[string, (d: any) => unknown, string[]]>([
    ['nothing changed', () => {}, []],
    [
      'a missing template',
      (d) => Object.assign(Object.values<any>(d.worker.infrastructure)[0], {name: 'typo'}),
      ['ReferenceNotFound at name: typo'],
    ],
    [
      'a mistake in a template',
      (d) => Object.assign(d.vm, {runStrategy: 'Halted'}),
      ['VMNeverStarts at runStrategy: Halted'],
    ],
    [
      'even replicas',
      (d) => Object.assign(d.topology.controlPlane, {replicas: 2}),
      ['EvenEtcdMembers at replicas: 2'],
    ],
    [
      'an unknown worker class',
      (d) => Object.assign(d.topology.workers.machineDeployments[0], {class: 'typo'}),
      ['TopologyInvalid at - class: typo'],
    ],
    [
      'an unknown variable',
      (d) => Object.assign(d.topology, {variables: [{name: 'typo', value: 1}]}),
      ['TopologyInvalid at - name: typo'],
    ],
    [
      'a required variable',
      (d) => d.spec.variables.push({name: 'image', required: true}),
      ['TopologyInvalid at topology:'],
    ],
    [
      'a variable that fits no host',
      (d) => Object.assign(d.topology, {variables: [{name: 'memory', value: '1Ti'}]}),
      ['Unschedulable at value: 1Ti'],
    ],
    [
      'an override that fits no host',
      (d) =>
        Object.assign(d.topology.workers.machineDeployments[0], {
          variables: {overrides: [{name: 'memory', value: '2Ti'}]},
        }),
      ['Unschedulable at value: 2Ti'],
    ],
    [
      'a patch that adds a disk',
      (d) =>
        d.patch('/template/spec/domain/devices/disks/-', {
          valueFrom: {template: 'name: {{ .builtin.cluster.name }}'},
        }),
      ['DiskWithoutVolume at - op: add'],
    ],
    [
      'a patch that is off',
      (d) => {
        d.spec.variables.push({name: 'halt', schema: {openAPIV3Schema: {default: false}}})
        d.patch('/runStrategy', {value: 'Halted'}, {enabledIf: '{{ if .halt }}true{{ end }}'})
      },
      [],
    ],
    [
      'a patch that mends the template',
      (d) => {
        d.vm.runStrategy = 'Halted'
        d.patch('/runStrategy', {value: 'Always'})
      },
      [],
    ],
  ])('%s', async (_, change, said) => {
    const parts = classy(version)
    change(parts)
    expect(await check(parts.objects, INFRA)).toMatchObject({said, exit: said.length > 0 ? 1 : 0})
  })

  it('a patch that only Cluster API can work out hides its own field, and no other', async () => {
    const parts = classy(version)
    parts.vm.runStrategy = 'Halted'
    parts.patch('/runStrategy', {valueFrom: {template: '{{ .memory | upper }}'}})
    parts.patch('/template/spec/volumes/0/containerDisk/image', {valueFrom: {template: '{{ semver .x }}'}})
    const open = await check(parts.objects, INFRA)
    expect(open).toMatchObject({said: [], exit: 3})
    expect(open.notices[0]).toMatch(/^stdin:\d+: Only Cluster API can work out this patch/)
    parts.instance.domain.devices.disks.push({name: 'data'})
    expect((await check(parts.objects, INFRA)).said).toEqual(['DiskWithoutVolume at - name: data'])
  })

  it('a refusal by the stored class is no finding where the files replace that class', async () => {
    const {objects, cluster, definitions} = classy(version)
    const objections = [{is: 'invalid', words: 'No.', path: ['spec', 'topology', 'version']}]
    const admission = {
      ofApply: ({resource}) => present({objections: resource.kind === 'Cluster' ? objections : []}),
      ofCreate: () => present({objections: []}),
    }
    const stored = [...INFRA, ...definitions]
    expect(await check(objects, stored, undefined, admission)).toMatchObject({said: [], exit: 3})
    expect((await check([cluster], stored, undefined, admission)).said).toEqual([
      'DryRunRefused at version: v1.34.1',
    ])
  })

  it('a Cluster alone is judged with its stored class, and a class alone without any', async () => {
    const {cluster, topology, definitions, vm} = classy(version)
    topology.variables = [{name: 'memory', value: '1Ti'}]
    expect((await check([cluster], [...INFRA, ...definitions])).said).toEqual(['Unschedulable at value: 1Ti'])
    vm.runStrategy = 'Manual'
    expect((await check(definitions)).said).toEqual(['VMNeverStarts at runStrategy: Manual'])
  })
})
