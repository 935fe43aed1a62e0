import {describe, expect, it} from 'vitest'
import {ago, object} from '../diagnose/fleet.js'
import {check, design, host, providerLease} from './manifests.js'

const INFRA = [host('host-1'), providerLease()]
const CAPK = 'infrastructure.cluster.x-k8s.io'
const quota = (hard, used = {}, more = {}) =>
  object('v1', 'ResourceQuota', 'tenant', {spec: {hard, ...more}, status: {hard, used}})
const type = (guest) =>
  object('instancetype.kubevirt.io/v1beta1', 'VirtualMachineClusterInstancetype', 'u1.large', {
    metadata: {namespace: undefined},
    spec: {cpu: {guest: 2}, memory: {guest}},
  })
const secret = (name, stringData) => ({apiVersion: 'v1', kind: 'Secret', metadata: {name}, stringData})
const disk = (storageClassName) => [
  {metadata: {name: 'data'}, spec: {storage: {storageClassName, resources: {requests: {storage: '20Gi'}}}}},
]
const masquerade = ({instance}) => {
  instance.networks = [{name: 'default', pod: {}}]
  instance.domain.devices.interfaces = [{name: 'default', masquerade: {}}]
}
const useType = ({vm, instance}) => {
  vm.instancetype = {name: 'u1.large'}
  instance.domain = {devices: instance.domain.devices}
}
const useSecret = (stringData) => (d) => {
  d.provider.spec.infraClusterSecretRef = {name: 'infra'}
  if (stringData) d.objects.push(secret('infra', stringData))
}
const EXEC = JSON.stringify({
  'current-context': 'c',
  contexts: [{name: 'c', context: {cluster: 'c', user: 'u'}}],
  clusters: [{name: 'c', cluster: {server: 'https://localhost:1'}}],
  users: [{name: 'u', user: {exec: {command: 'true', apiVersion: 'client.authentication.k8s.io/v1'}}}],
})

type Case = [title: string, change: (d: any) => unknown, said: string, message: RegExp, under?: object[]]

/** The files alone show these. */
const EVIDENT: Case[] = [
  [
    'a disk without a volume',
    (d) => d.instance.domain.devices.disks.push({name: 'data'}),
    'DiskWithoutVolume at - name: data',
    /disk data .* it has only root/,
  ],
  [
    'a volume that mistypes its dataVolume',
    (d) => {
      d.vm.dataVolumeTemplates = disk('standard')
      d.instance.volumes.push({name: 'more', dataVolume: {name: 'dtaa'}})
    },
    'VolumeNotFound at name: dtaa',
    /dtaa is not among its dataVolumeTemplates, and no volume uses data/,
  ],
  [
    'an interface without a network',
    (d) => Object.assign(d.instance.domain.devices, {interfaces: [{name: 'lan', bridge: {}}]}),
    'InterfaceWithoutNetwork at - name: lan',
    /interface lan has no network/,
  ],
  [
    'an interface that mistypes its network',
    (d) => {
      d.instance.networks = [{name: 'default', pod: {}}]
      d.instance.domain.devices.interfaces = [{name: 'defualt', bridge: {}}]
    },
    'InterfaceWithoutNetwork at - name: defualt',
    /it has only default/,
  ],
  [
    'a network without an interface',
    (d) => Object.assign(d.instance, {networks: [{name: 'lan', pod: {}}]}),
    'NetworkWithoutInterface at - name: lan',
    /network lan has no interface/,
  ],
  [
    'a second cloud-init volume',
    (d) => d.instance.volumes.push({name: 'mine', cloudInitNoCloud: {userData: 'x'}}),
    'CloudInitConflict at - name: mine',
    /of its own, mine/,
  ],
  [
    'run strategy Halted',
    (d) => Object.assign(d.vm, {runStrategy: 'Halted'}),
    'VMNeverStarts at runStrategy: Halted',
    /is Halted/,
  ],
  [
    'run strategy Manual',
    (d) => Object.assign(d.vm, {runStrategy: 'Manual'}),
    'VMNeverStarts at runStrategy: Manual',
    /is Manual/,
  ],
  [
    'running false',
    (d) => Object.assign(d.vm, {runStrategy: undefined, running: false}),
    'VMNeverStarts at running: false',
    /running is false/,
  ],
  [
    'a run strategy in small letters',
    (d) => Object.assign(d.vm, {runStrategy: 'always'}),
    'VMNeverStarts at runStrategy: always',
    /is always, which KubeVirt does not know/,
  ],
  [
    'memory that is no quantity',
    (d) => Object.assign(d.instance.domain.memory, {guest: '4GB'}),
    'InvalidField at guest: 4GB',
    /guest must be a quantity, such as 4Gi/,
  ],
  [
    'masquerade in a template that two groups share',
    (d) => {
      masquerade(d)
      d.objects.push({...d.deployment, metadata: {name: 'more'}})
    },
    'SharedNodeAddress at masquerade: {}',
    /VMs of KubevirtMachineTemplate teal-md would share/,
  ],
  ['no run strategy', (d) => delete d.vm.runStrategy, 'VMNeverStarts at spec:', /no run strategy/],
  [
    'a paused start',
    (d) => Object.assign(d.instance, {startStrategy: 'Paused'}),
    'VMNeverStarts at startStrategy: Paused',
    /Paused/,
  ],
  [
    'two run strategies',
    (d) => Object.assign(d.vm, {running: true}),
    'InvalidRunStrategy at running: true',
    /both/,
  ],
  ['no VM', (d) => delete d.vm.template, 'NoVMTemplate at spec:', /teal-md describes no VM/],
  [
    'a map for a list',
    (d) => Object.assign(d.instance, {volumes: {name: 'root'}}),
    'InvalidField at volumes:',
    /volumes must be a list/,
  ],
  [
    'ranges that overlap each other',
    (d) => d.cluster.spec.clusterNetwork.services.cidrBlocks.push('10.0.0.0/8'),
    'NetworkOverlap at - 10.0.0.0/8',
    /own pod range 10.243.0.0\/16/,
  ],
  [
    'IPv6 ranges that overlap',
    (d) => {
      d.cluster.spec.clusterNetwork = {
        pods: {cidrBlocks: ['fd00::/48']},
        services: {cidrBlocks: ['fd00:0:0:1::/112']},
      }
    },
    'NetworkOverlap at - fd00:0:0:1::/112',
    /fd00::\/48/,
  ],
  [
    "kubeadm's own range",
    (d) => {
      d.controlPlane.spec.kubeadmConfigSpec.clusterConfiguration = {
        networking: {serviceSubnet: '10.243.1.0/24'},
      }
    },
    'NetworkOverlap at serviceSubnet: 10.243.1.0/24',
    /own pod range/,
  ],
  [
    "kubeadm's default Service range",
    (d) => {
      d.cluster.spec.clusterNetwork = {pods: {cidrBlocks: ['10.100.0.0/16']}}
    },
    'NetworkOverlap at clusterNetwork:',
    /default Service range 10.96.0.0\/12/,
  ],
  [
    'an endpoint within a range',
    (d) => {
      d.provider.spec.controlPlaneEndpoint = {host: '10.95.0.7', port: 6443}
    },
    'NetworkOverlap at - 10.95.0.0/16',
    /its own API endpoint/,
  ],
  [
    'a range that is none',
    (d) => d.cluster.spec.clusterNetwork.pods.cidrBlocks.push('10.1.0.0/33'),
    'InvalidRange at - 10.1.0.0/33',
    /no CIDR/,
  ],
  ['masquerade', masquerade, 'SharedNodeAddress at masquerade: {}', /would share the address 10.0.2.2/],
  [
    'a Service apart from its VMs',
    (d) => {
      d.provider.spec.controlPlaneServiceTemplate.metadata = {namespace: 'b'}
    },
    'ServiceSelectsNothing at namespace: b',
    /VMs are in a/,
  ],
  [
    'VMs apart from their Service',
    (d) => {
      d.controlPlaneTemplate.spec.template.spec.virtualMachineTemplate.metadata = {namespace: 'b'}
    },
    'ServiceSelectsNothing at namespace: b',
    /VMs are in b/,
  ],
  [
    'an even number of etcd members',
    (d) => Object.assign(d.controlPlane.spec, {replicas: 4}),
    'EvenEtcdMembers at replicas: 4',
    /no more failures than 3/,
  ],
  [
    'workers that are too new',
    (d) => Object.assign(d.deployment.spec.template.spec, {version: 'v1.100.0'}),
    'WorkersTooNew at version: v1.100.0',
    /control plane's, v1.34.1/,
  ],
  [
    'an infra Secret without a kubeconfig',
    useSecret({value: 'x'}),
    'BadInfraCredentials at name: infra',
    /no key "kubeconfig"/,
  ],
  [
    'an infra kubeconfig that runs a program',
    useSecret({kubeconfig: EXEC}),
    'BadInfraCredentials at name: infra',
    /would run a program/,
  ],
  [
    'a key that a Secret lacks',
    (d) => {
      d.config.spec.template.spec.files = [{path: '/x', contentFrom: {secret: {name: 'files', key: 'b'}}}]
      d.objects.push(secret('files', {a: 'x'}))
    },
    'SecretKeyNotFound at key: b',
    /Secret files has no key b/,
  ],
]

/** These take a cluster to see. */
const HIDDEN: Case[] = [
  [
    'a missing template',
    (d) => Object.assign(d.deployment.spec.template.spec.bootstrap.configRef, {name: 'typo'}),
    'ReferenceNotFound at name: typo',
    /KubeadmConfigTemplate typo.*the files have teal-md/,
    [object('bootstrap.cluster.x-k8s.io/v1beta2', 'KubeadmConfigTemplate', 'other')],
  ],
  [
    'a template in another namespace',
    (d) => Object.assign(d.template.metadata, {namespace: 'b'}),
    'ReferenceNotFound at name: teal-md',
    /in namespace b, not in a/,
  ],
  [
    'a missing KubevirtCluster',
    (d) => Object.assign(d.cluster.spec.infrastructureRef, {name: 'typo'}),
    'KubevirtClusterNotFound at name: typo',
    /typo/,
  ],
  [
    'a missing control plane',
    (d) => Object.assign(d.cluster.spec.controlPlaneRef, {name: 'typo'}),
    'ControlPlaneNotFound at name: typo',
    /typo/,
  ],
  [
    'a missing Cluster',
    (d) => Object.assign(d.deployment.spec, {clusterName: 'typo'}),
    'ReferenceNotFound at clusterName: typo',
    /Cluster typo/,
  ],
  [
    'a missing ClusterClass',
    (d) => Object.assign(d.cluster.spec, {topology: {classRef: {name: 'typo'}}}),
    'ClusterClassNotFound at name: typo',
    /ClusterClass typo/,
  ],
  [
    "missing SSH keys of one's own",
    (d) => Object.assign(d.provider.spec, {sshKeys: {dataSecretName: 'mine'}}),
    'ReferenceNotFound at dataSecretName: mine',
    /Secret mine/,
  ],
  ['a missing infra Secret', useSecret(undefined), 'ReferenceNotFound at name: infra', /Secret infra/],
  [
    "a missing Secret of a guest's file",
    (d) => {
      d.controlPlane.spec.kubeadmConfigSpec.files = [{contentFrom: {secret: {name: 'typo', key: 'a'}}}]
    },
    'ReferenceNotFound at name: typo',
    /Secret typo/,
  ],
  [
    "a missing Secret of a VM's volume",
    (d) => d.instance.volumes.push({name: 's', secret: {secretName: 'typo'}}),
    'ReferenceNotFound at secretName: typo',
    /Secret a\/typo/,
  ],
  [
    'a missing claim',
    (d) => d.instance.volumes.push({name: 's', dataVolume: {name: 'typo'}}),
    'VolumeNotFound at name: typo',
    /typo is neither/,
  ],
  [
    'a missing storage class',
    (d) => Object.assign(d.vm, {dataVolumeTemplates: disk('fast')}),
    'StorageClassNotFound at storageClassName: fast',
    /has slow/,
    [object('storage.k8s.io/v1', 'StorageClass', 'slow')],
  ],
  [
    'a missing instance type',
    useType,
    'InstanceTypeNotFound at name: u1.large',
    /ClusterInstancetype u1.large/,
  ],
  [
    'a missing preference',
    (d) => {
      d.vm.preference = {kind: 'VirtualMachinePreference', name: 'ubuntu'}
    },
    'InstanceTypeNotFound at name: ubuntu',
    /VirtualMachinePreference a\/ubuntu/,
  ],
  [
    'a missing network',
    (d) => {
      d.instance.networks = [{name: 'n', multus: {networkName: 'nets/vlan'}}]
      d.instance.domain.devices.interfaces = [{name: 'n', bridge: {}}]
    },
    'NetworkNotFound at networkName: nets/vlan',
    /nets\/vlan/,
  ],
  [
    "the infra cluster's pod range",
    () => {},
    'NetworkOverlap at - 10.243.0.0/16',
    /pod range 10.243.7.0\/24/,
    [host('host-2', {spec: {podCIDRs: ['10.243.7.0/24']}})],
  ],
  [
    "the infra cluster's Service range",
    () => {},
    'NetworkOverlap at - 10.95.0.0/16',
    /Service range 10.80.0.0\/12/,
    [
      object('networking.k8s.io/v1', 'ServiceCIDR', 'kubernetes', {
        metadata: {namespace: undefined},
        spec: {cidrs: ['10.80.0.0/12']},
      }),
    ],
  ],
  [
    "the address of the infra cluster's VM",
    () => {},
    'NetworkOverlap at - 10.243.0.0/16',
    /a VM has 10.243.0.9/,
    [
      object('kubevirt.io/v1', 'VirtualMachineInstance', 'x', {
        status: {interfaces: [{ipAddress: '10.243.0.9'}]},
      }),
    ],
  ],
  [
    "another's Service",
    () => {},
    'ServiceNotOurs at name: teal',
    /belongs to no cluster/,
    [object('v1', 'Service', 'teal-lb')],
  ],
  [
    'more memory than any host has',
    (d) => Object.assign(d.instance.domain.memory, {guest: '65Gi'}),
    'Unschedulable at guest: 65Gi',
    /65Gi of memory.*has 64Gi/,
  ],
  [
    'more dedicated CPUs than any host has',
    (d) => Object.assign(d.instance.domain.cpu, {cores: 32, dedicatedCpuPlacement: true}),
    'Unschedulable at cores: 32',
    /32 of cpu/,
  ],
  [
    'an instance type that is too large',
    useType,
    'Unschedulable at name: u1.large',
    /128Gi/,
    [type('128Gi')],
  ],
  [
    'a label that no host has',
    (d) => Object.assign(d.instance, {nodeSelector: {'a.b/gpu': 'large'}}),
    'Unschedulable at a.b/gpu: large',
    /label a.b\/gpu=large/,
  ],
  [
    'a label on a host that is too small',
    (d) => Object.assign(d.instance, {nodeSelector: {edge: 'x'}}),
    'Unschedulable at guest: 4Gi',
    /has 2Gi/,
    [host('host-2', {labels: {edge: 'x'}, memory: '2Gi'})],
  ],
  [
    'replicas beyond a quota',
    () => {},
    'QuotaExceeded at replicas: 2',
    /2 new VMs.*take 8Gi more, and 6Gi of 20Gi is left after/,
    [quota({'requests.memory': '20Gi'}, {'requests.memory': '2Gi'})],
  ],
  [
    "disks beyond a storage class's quota",
    (d) => Object.assign(d.vm, {dataVolumeTemplates: disk('slow')}),
    'QuotaExceeded at replicas: 2',
    /40Gi more/,
    [
      quota({'slow.storageclass.storage.k8s.io/requests.storage': '30Gi'}),
      object('storage.k8s.io/v1', 'StorageClass', 'slow'),
    ],
  ],
]

/** Each is close to a mistake, and is none. */
const SOUND: [title: string, change: (d: any) => unknown, under?: object[]][] = [
  ['nothing changed', () => {}],
  ['running true', (d) => Object.assign(d.vm, {runStrategy: undefined, running: true})],
  [
    'the SSH keys that an exported cluster names',
    (d) => Object.assign(d.provider.spec, {sshKeys: {dataSecretName: 'teal-ssh-keys'}}),
  ],
  ['an empty CD-ROM drive', (d) => d.instance.domain.devices.disks.push({name: 'cd', cdrom: {}})],
  [
    'masquerade beside a second interface',
    (d) => {
      masquerade(d)
      d.instance.domain.devices.interfaces.push({name: 'vlan', bridge: {}})
      d.instance.networks.push({name: 'vlan', multus: {networkName: 'vlan'}})
    },
    [object('k8s.cni.cncf.io/v1', 'NetworkAttachmentDefinition', 'vlan')],
  ],
  [
    'two replicas with an external etcd',
    (d) =>
      Object.assign(d.controlPlane.spec, {
        replicas: 2,
        kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {endpoints: []}}}},
      }),
  ],
  ['older workers', (d) => Object.assign(d.deployment.spec.template.spec, {version: 'v1.9.99'})],
  [
    'a Service elsewhere, with an endpoint of its own',
    (d) =>
      Object.assign(d.provider.spec, {
        controlPlaneEndpoint: {host: 'localhost'},
        controlPlaneServiceTemplate: {metadata: {namespace: 'b'}},
      }),
  ],
  [
    "a file from the cluster's own CA",
    (d) => {
      d.config.spec.template.spec.files = [{contentFrom: {secret: {name: 'teal-ca', key: 'tls.crt'}}}]
    },
  ],
  [
    'a template that is stored already',
    (d) => d.objects.splice(d.objects.indexOf(d.template), 1),
    [design().template],
  ],
  [
    'a storage class that is in the files',
    (d) => {
      d.vm.dataVolumeTemplates = disk('fast')
      d.objects.push({apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: {name: 'fast'}})
    },
  ],
  ['an instance type that fits', useType, [type('8Gi')]],
  [
    'a quota that is just enough',
    () => {},
    [quota({'requests.memory': '20Gi', 'requests.cpu': '1', pods: '5'})],
  ],
  ['a quota of some pods only', () => {}, [quota({pods: '0'}, {}, {scopes: ['BestEffort']})]],
]

function changed(change, options?) {
  const parts = design(options)
  change(parts)
  return parts.objects
}

describe('one mistake gives one finding, on its line', () => {
  it.each(EVIDENT)('offline: %s', async (_, change, said, message) => {
    const report = await check(changed(change))
    expect(report).toMatchObject({said: [said], messages: [expect.stringMatching(message)], exit: 1})
  })

  it.each(HIDDEN)('%s', async (_, change, said, message, under = []) => {
    const report = await check(changed(change), [...INFRA, ...under])
    expect(report).toMatchObject({said: [said], messages: [expect.stringMatching(message)], exit: 1})
  })

  it.each(HIDDEN)('what cannot be read is no finding: %s', async (_, change) => {
    expect((await check(changed(change))).said).toEqual([])
  })

  it('a name that no Service can have', async () => {
    expect((await check(design({name: 'te.al'}).objects)).said).toEqual(['ServiceRefused at name: te.al'])
  })

  it('a hosted control plane needs the annotation, and may have two replicas', async () => {
    const {objects, provider} = design({hosted: true})
    objects.find(({kind}) => /ControlPlane/.test(kind)).spec.replicas = 2
    expect((await check(objects)).said).toEqual([])
    delete provider.metadata.annotations
    expect((await check(objects)).said).toEqual(['ServiceSelectsNothing at metadata:'])
  })

  it("a provider that is down, and its webhook's refusal", async () => {
    const down = [host('host-1'), providerLease(ago(5))]
    const rules = [{apiGroups: [CAPK], resources: ['kubevirtmachinetemplates']}]
    const webhook = object('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'capk', {
      webhooks: [{name: 'validation', rules}],
    })
    expect((await check(design().objects, down)).messages).toEqual([
      expect.stringMatching(/^Nothing would act on KubevirtCluster teal\. The provider's controller is down/),
    ])
    expect((await check(design().objects, [...down, webhook])).findings).toMatchObject([
      {
        reason: 'ControllerDown',
        message: expect.stringContaining('would refuse KubevirtMachineTemplate teal-cp'),
      },
    ])
  })
})

it.each(SOUND)('no finding: %s', async (_, change, under = []) => {
  expect(await check(changed(change), [...INFRA, ...under])).toMatchObject({said: [], exit: 0})
})

it('a later patch on the workers is only a notice', async () => {
  const report = await check(
    changed((d) => Object.assign(d.deployment.spec.template.spec, {version: 'v1.34.2'})),
  )
  expect(report).toMatchObject({
    exit: 0,
    notices: [expect.stringContaining('a later patch'), expect.anything()],
  })
})

it('offline, a reference out of the files is named, and leaves the answer open', async () => {
  const report = await check(changed((d) => Object.assign(d.cluster.spec.controlPlaneRef, {name: 'typo'})))
  expect(report.exit).toBe(3)
  expect(report.notices[0]).toMatch(
    /^stdin:\d+: Cannot tell whether KubeadmControlPlane typo exists; the files have teal-cp/,
  )
})

it('a kind in the wrong capitals is held against the one in the files', async () => {
  const misspell = (d) =>
    Object.assign(d.deployment.spec.template.spec.infrastructureRef, {kind: 'KubeVirtMachineTemplate'})
  expect((await check(changed(misspell))).notices[0]).toContain(
    'the files have the kind KubevirtMachineTemplate',
  )
})

it('a template that is not filled in is refused with the flags that fill it', async () => {
  await expect(check(design({namespace: `$\{NAMESPACE}`}).objects)).rejects.toThrow(
    'metadata.namespace holds a variable; fill it in with --var',
  )
})

it('a dump without the infra cluster leaves the answer open', async () => {
  const stored = [...INFRA, object('v1', 'Secret', 'infra')]
  const report = await check(changed(useSecret(undefined)), stored)
  expect(report).toMatchObject({said: [], exit: 3})
  expect(report.notices[0]).toMatch(/infra cluster/)
})

describe('files that change a cluster', () => {
  const machine = (name) =>
    object('cluster.x-k8s.io/v1beta2', 'Machine', name, {
      metadata: {labels: {'cluster.x-k8s.io/deployment-name': 'teal-md'}},
      spec: {clusterName: 'teal'},
    })

  it('only new replicas count against a quota', async () => {
    const under = [
      ...INFRA,
      ...design().objects,
      machine('w0'),
      machine('w1'),
      quota({pods: '6'}, {pods: '5'}),
    ]
    const scaled = (workers) => check([design({workers}).deployment], under)
    expect((await scaled(3)).said).toEqual([])
    expect((await scaled(4)).said).toEqual(['QuotaExceeded at replicas: 4'])
  })

  it("a stored template's mistake is shown at the reference to it, and the rest of the cluster is left to why", async () => {
    const stored = design({controlPlanes: 2})
    stored.vm.runStrategy = 'Halted'
    const {said, findings} = await check([stored.deployment], [...INFRA, ...stored.objects])
    expect(said).toEqual(['VMNeverStarts at name: teal-md'])
    expect(findings[0].at).toMatchObject({kind: 'KubevirtMachineTemplate', name: 'teal-md'})
  })

  it('a template alone is judged on the infra cluster of whoever uses it', async () => {
    const {template, instance} = design()
    instance.domain.memory.guest = '1Ti'
    expect((await check([template], [...INFRA, ...design().objects])).said).toEqual([
      'Unschedulable at guest: 1Ti',
    ])
    expect(await check([template], INFRA)).toMatchObject({said: [], exit: 3})
  })
})

it('no value of any field makes it fail', async () => {
  const parts = design({persistent: true})
  masquerade(parts)
  Object.assign(parts.instance, {tolerations: [{key: 'a'}], nodeSelector: {}})
  const under = [host('host-1', {spec: {taints: [{key: 'a', effect: 'NoSchedule'}]}}), quota({pods: '9'})]
  let count = 0
  const spoil = async (holder) => {
    for (const [name, value] of Object.entries<any>(holder)) {
      for (const wrong of [null, [7, 'x', [null], {}, true][count++ % 5]]) {
        holder[name] = wrong
        await check(parts.objects, under)
      }
      holder[name] = value
      if (typeof value === 'object') await spoil(value)
    }
  }
  for (const one of parts.objects) await spoil(one.spec)
  expect(count).toBeGreaterThan(100)
})
