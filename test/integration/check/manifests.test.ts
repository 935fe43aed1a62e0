// `check -f` on real API servers, with upstream's CRDs.
import {readdirSync, readFileSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {anything, define} from '../../../src/sandbox/crds/schema.js'
import {INFRA_SECRET} from '../../../src/sandbox/manifests.js'
import {until} from '../../../src/sandbox/until.js'
import {
  capk,
  kubectl,
  startClusters,
  startFaultProxy,
  upstreamMissing,
  upstreamPath,
  upstreamTemplate,
} from '../../support/index.js'
import {design, TEMPLATE_VARIABLES, yamlOf} from '../../unit/check/manifests.js'

const PASSWORD = 'correct-horse-battery'
const teal = (options = {}) => design({version: 'v1beta1', central: false, ...options})
const infraSecret = (kubeconfig, metadata = INFRA_SECRET) => ({
  ...{apiVersion: 'v1', kind: 'Secret', metadata},
  stringData: {kubeconfig, namespace: 'tenants'},
})
const namespace = (name) => ({apiVersion: 'v1', kind: 'Namespace', metadata: {name}})
const crd = (group, version, kind) => define({group, version, kind, status: anything})
const INFRA = [
  {apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', metadata: {name: 'standard'}, provisioner: 'test'},
  {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: {name: 'host-1'},
    spec: {podCIDRs: ['127.128.0.0/24']},
    status: {conditions: [{type: 'Ready', status: 'True'}], allocatable: {memory: '64Gi', cpu: '16'}},
  },
]

describe.skipIf(upstreamMissing)('check -f', () => {
  let world
  let deadPort

  beforeAll(async () => {
    world = await startClusters({
      management: {crds: ['upstream/cluster-api-v1beta1', 'upstream/capk-main', 'kubevirt']},
      infra: {crds: ['upstream/kubevirt']},
    })
    const {management, infra} = world
    deadPort = await startFaultProxy(infra)
    await deadPort.goDown()
    await management.apply([
      ...[namespace('a'), infraSecret(infra.product.kubeconfigText), ...INFRA],
      crd('controlplane.cluster.x-k8s.io', 'v1alpha3', 'TalosControlPlane'),
      crd('bootstrap.cluster.x-k8s.io', 'v1alpha3', 'TalosConfigTemplate'),
      crd('cluster.x-k8s.io', 'v1beta1', 'MachineHealthCheck'),
    ])
    await infra.apply([namespace('tenants'), ...INFRA])
    // Admission taints each new Node, and no controller here takes that off.
    const nodes = {group: '', versions: ['v1'], kind: 'Node', plural: 'nodes', namespaced: false}
    for (const {client} of [management, infra])
      await client.patch(nodes, {name: 'host-1'}, {spec: {taints: null}})
  })
  afterAll(async () => {
    await deadPort?.close()
    await world?.stop()
  })

  async function check(objects, flags: string[] = [], kubeconfig = world.management.product) {
    const input = yamlOf(objects)
    const run = await capk(['check', '-f', '-', '-o', 'json', ...flags], {kubeconfig, input})
    const lines = input.split('\n')
    const said = run.json.findings.map(({reason, line}) => `${reason} at ${lines[line - 1].trim()}`)
    return {...run, ...run.json, said}
  }

  it('a sound cluster has no finding', async () => {
    expect(await check(teal().objects)).toMatchObject({code: 0, said: [], complete: true})
  })

  it('names many mistakes at once, sends only dry runs, and prints no secret', async () => {
    const {objects, cluster, provider, controlPlane, controlPlaneTemplate, deployment, config, vm, instance} =
      teal()
    cluster.spec.clusterNetwork = {
      pods: {cidrBlocks: ['127.128.0.0/16']},
      services: {cidrBlocks: ['127.96.0.0/12']},
    }
    provider.spec.controlPlaneServiceTemplate.spec.type = 'Public'
    controlPlaneTemplate.spec.template.spec.virtualMachineTemplate.metadata = {labels: {team: 'not valid'}}
    Object.assign(controlPlane.spec, {replicas: 2, rollOutAfter: 'noon'})
    vm.runStrategy = 'Manual'
    vm.dataVolumeTemplates = [{metadata: {name: 'data'}, spec: {storage: {storageClassName: 'fast'}}}]
    instance.domain.memory.guest = '1Ti'
    instance.domain.devices.disks.push({name: 'data'})
    instance.volumes.push({name: 'mine', cloudInitNoCloud: {userData: `password: ${PASSWORD}`}})
    instance.networks = [{name: 'vlan', multus: {networkName: 'vlan-7'}}]
    instance.domain.devices.interfaces = [{name: 'vlan', bridge: {}}]
    config.spec.template.spec.files = [{path: '/x', content: PASSWORD, encoding: PASSWORD}]
    Object.assign(deployment.spec.template.spec, {version: 'v1.35.0'})
    deployment.spec.template.spec.bootstrap.configRef.name = 'typo'
    objects.push({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: {name: 's', namespace: 'nowhere'},
      stringData: {PASSWORD},
    })
    objects.push({
      apiVersion: 'cluster.x-k8s.io/v1alpha4',
      kind: 'MachineHealthCheck',
      metadata: {name: 'old'},
    })
    const marks = await Promise.all([world.management.mark(), world.infra.mark()])

    const {code, said, findings, stdout, stderr} = await check(objects, ['-v'])
    expect(said).toEqual([
      'NetworkOverlap at - 127.128.0.0/16',
      'NetworkOverlap at - 127.96.0.0/12',
      'ServiceRefused at type: Public',
      'VMCreateFailed at labels:',
      'EvenEtcdMembers at replicas: 2',
      'DryRunRefused at rollOutAfter: noon',
      'VMNeverStarts at runStrategy: Manual',
      'Unschedulable at guest: 1Ti',
      'DiskWithoutVolume at - name: data',
      'CloudInitConflict at - name: mine',
      'NetworkNotFound at networkName: vlan-7',
      'StorageClassNotFound at storageClassName: fast',
      `DryRunRefused at encoding: ${PASSWORD}`,
      'WorkersTooNew at version: v1.35.0',
      'ReferenceNotFound at name: typo',
      'NamespaceNotFound at namespace: nowhere',
      'NotServed at apiVersion: cluster.x-k8s.io/v1alpha4',
    ])
    expect(code).toBe(1)
    expect(Object.keys(findings[0])).toEqual(['reason', 'severity', 'message', 'next', 'at', 'file', 'line'])
    expect(stdout + stderr).not.toMatch(new RegExp(`${PASSWORD}|${btoa(PASSWORD)}`))
    for (const [at, {product}] of [world.management, world.infra].entries()) {
      expect(await product.writes(marks[at])).toEqual([])
      expect((await product.requests(marks[at])).some(({uri}) => uri.includes('dryRun=All'))).toBe(true)
    }
  })

  const checkTemplate = async (input) => {
    const flags = ['-n', 'a', '-o', 'json', ...TEMPLATE_VARIABLES.flatMap((one) => ['--var', one])]
    return (await capk(['check', '-f', '-', ...flags], {kubeconfig: world.management.product, input})).json
      .findings
  }
  const templateText = (name) => readFileSync(upstreamPath('templates', name), 'utf8')

  it("upstream's six templates, filled in, have no finding", async () => {
    const names = readdirSync(upstreamPath('templates'))
    expect(names).toHaveLength(6)
    for (const name of names)
      expect(
        await checkTemplate(templateText(name).replaceAll('# namespace: golden', 'namespace: golden')),
        name,
      ).toEqual([])
  })

  it("without its image's namespace, the Talos template is refused, as it is for kubectl", async () => {
    const name = 'cluster-template-lb-talos.yaml'
    const refusal = 'source.pvc.namespace: Required value'
    const found = {reason: 'DryRunRefused', message: expect.stringContaining(refusal)}
    expect(await checkTemplate(templateText(name))).toMatchObject([found, found])
    const input = yamlOf(
      upstreamTemplate(name, Object.fromEntries(TEMPLATE_VARIABLES.map((one) => one.split('=')))),
    )
    const {stderr} = await kubectl(['apply', '--dry-run=server', '-n', 'a', '-f', '-'], {
      kubeconfig: world.management.admin,
      input,
    })
    expect(stderr).toContain(refusal)
  })

  it('a field without a value is left out where the server refuses it, by check and apply alike', async () => {
    const {deployment, config} = teal({name: 'blank'})
    deployment.spec.selector.matchLabels = null
    deployment.spec.template.metadata = {annotations: {'a.b/c': null, kept: 'x'}}
    config.spec.template.spec.files = [{path: '/x', owner: null}]
    const map = {apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'blank'}, data: {empty: null}}
    const objects = [deployment, config, map]
    const options = {kubeconfig: world.management.admin, input: yamlOf(objects)}
    const byKubectl = (...flags) => kubectl(['apply', '-f', '-', '--dry-run=server', ...flags], options)
    expect(await byKubectl()).toMatchObject({code: 0})
    expect((await byKubectl('--server-side')).stderr).toContain('matchLabels: Invalid value: "null"')

    const refusals = async () => (await check(objects)).said.filter((one) => /^DryRun/.test(one))
    const apply = async () =>
      (await capk(['apply', '-f', '-', '-n', 'a', '--set-name', 'blank', '-o', 'json'], options)).json.items
    expect(await refusals()).toEqual([])
    for (const outcome of ['created', 'unchanged'])
      expect(await apply()).toMatchObject(objects.map(() => ({outcome})))
    const stored = await kubectl(['get', 'cm/blank', '-n', 'a', '-o', 'jsonpath={.data}'], options)
    expect(stored.stdout).toBe('{"empty":""}')

    config.spec.template.spec.preKubeadmCommands = ['true', null]
    expect(await refusals()).toEqual(['DryRunRefused at - null'])
  })

  it('a script in the place of a list is refused, and no line of it is printed', async () => {
    const {objects, config} = teal()
    const script = `set -e\n./join ${PASSWORD}\n  . ./env ${PASSWORD}\n`
    Object.assign(config.spec.template.spec, {
      files: {path: '/x', content: script},
      preKubeadmCommands: script,
    })
    const checked = await check(objects)
    const applied = await capk(['apply', '-f', '-', '-n', 'a', '--set-name', 'script', '--dry-run'], {
      kubeconfig: world.management.admin,
      input: yamlOf([config]),
    })
    for (const {stdout, stderr} of [checked, applied]) {
      expect(stdout + stderr).not.toContain(PASSWORD)
      expect(stdout + stderr).toMatch(/preKubeadmCommands: expected list/)
    }
    expect(checked.said).toEqual(['DryRunRefused at files:', 'DryRunRefused at preKubeadmCommands: |'])
  })

  it('a refusal within a list that has keys is on the line of its field', async () => {
    const containers = [
      {name: 'a', image: 'a'},
      {name: 'b', image: 'b', arg: 'x'},
    ]
    const pod = {apiVersion: 'v1', kind: 'Pod', metadata: {name: 'p', namespace: 'a'}, spec: {containers}}
    const {said} = await check([pod], [], world.management.admin)
    expect(said).toEqual(['DryRunRefused at arg: x'])
  })

  it('objects of a namespace that the files create have their dry run in another', async () => {
    const {objects, controlPlane} = teal({namespace: 'new'})
    controlPlane.spec.kubeadmConfigSpec.format = 'typo'
    const {said, notices} = await check([namespace('new'), ...objects])
    expect(said).toEqual(['DryRunRefused at format: typo'])
    expect(notices).toContain(
      'Namespace new does not exist yet, so its objects had their dry run in default.',
    )
  })

  it('an infra kubeconfig in the files is the one that is tried', async () => {
    const rules = [
      {
        apiGroups: ['', 'kubevirt.io'],
        resources: ['services', 'secrets', 'virtualmachines'],
        verbs: ['get', 'delete'],
      },
    ]
    const weak = await world.infra.account('weak', rules, 'tenants')
    const lacking = await check([...teal().objects, infraSecret(weak.kubeconfigText)])
    expect(lacking.findings.map(({message}) => message.replace(/.*may not: /, ''))).toEqual([
      'create services.',
      'create virtualmachines; get virtualmachineinstances; create secrets.',
    ])
    expect(lacking.notices.join('\n')).toMatch(/Cannot list nodes/)

    const stranger = JSON.stringify({
      contexts: [{name: 'c', context: {cluster: 'c', user: 'u'}}],
      clusters: [{name: 'c', cluster: {server: world.infra.url, 'insecure-skip-tls-verify': true}}],
      users: [{name: 'u', user: {token: PASSWORD}}],
    })
    const rejected = await check([...teal().objects, infraSecret(stranger)])
    expect(rejected.said).toEqual([`BadInfraCredentials at name: ${INFRA_SECRET.name}`])
    expect(rejected.stdout).not.toContain(PASSWORD)
  })

  it('a Service and VMs on two clusters lie apart, but not by two Secrets of one', async () => {
    const {objects, provider, controlPlaneTemplate} = teal()
    const twin = {namespace: 'a', name: 'twin'}
    controlPlaneTemplate.spec.template.spec.infraClusterSecretRef = twin
    objects.push(infraSecret(world.infra.admin.kubeconfigText, twin))
    expect((await check(objects)).said).toEqual([])
    delete provider.spec.infraClusterSecretRef
    expect((await check(objects)).said).toEqual(['ServiceSelectsNothing at infraClusterSecretRef:'])
  })

  it('what cannot be read is said, and is no finding', async () => {
    const {objects, vm} = teal()
    vm.dataVolumeTemplates = [{metadata: {name: 'data'}, spec: {storage: {storageClassName: 'fast'}}}]
    const away = (cluster) => cluster.product.kubeconfigTextWith({server: deadPort.url})
    const noInfra = await check([...objects, infraSecret(away(world.infra))])
    const noRights = await check(objects, [], await world.management.account('nobody'))
    const noServer = await check(objects, [], world.management.product.kubeconfigWith({server: deadPort.url}))
    for (const run of [noInfra, noRights, noServer]) expect(run).toMatchObject({code: 3, said: []})
    expect(noInfra.notices.join('\n')).toMatch(/Cannot reach the infra cluster/)
    expect(noRights.notices).toContain('You may not dry-run clusters on the management cluster.')
    expect(noServer.notices[0]).toMatch(/Cannot reach the management cluster/)
  })

  it('--offline and --from ask no cluster, and text has the file and the line', async () => {
    const {objects, controlPlane, template, vm} = teal({central: true})
    controlPlane.spec.replicas = 2
    vm.runStrategy = 'Halted'
    writeFileSync(join(world.folder, 'new.yaml'), yamlOf(objects.filter((one) => one !== template)))
    writeFileSync(join(world.folder, 'dump.yaml'), yamlOf([design({name: 'other'}).cluster, template]))
    const options = {kubeconfig: world.management.product, cwd: world.folder}
    const mark = await world.management.mark()
    const offline = await capk(['check', '-f', 'new.yaml', '--offline'], options)
    const dumped = await capk(['check', '-f', 'new.yaml', '--from', 'dump.yaml'], options)
    expect(offline.stdout).toMatch(/^✗ Needs a person: 1 finding\.\n\n✗ EvenEtcdMembers: new\.yaml:\d+\n/)
    expect(offline.stderr).toMatch(
      /new\.yaml:\d+: Cannot tell whether KubevirtMachineTemplate teal-md exists/,
    )
    expect(dumped.stdout.match(/(?<=^✗ )\w+(?=: new)/gm)).toEqual(['EvenEtcdMembers', 'VMNeverStarts'])
    expect(await world.management.product.requests(mark)).toEqual([])
  })

  it('input that cannot be read exits 2, with its line', async () => {
    const {code, stderr} = await capk(['check', '-f', '-', '--offline', '--var', 'A=1'], {
      input: 'kind: x\nb: ${B}\n',
    })
    expect([code, stderr]).toEqual([2, expect.stringContaining('stdin:2: the variable B is not set')])
  })

  it("the provider's webhook refuses a changed template, and every template while it is down", async () => {
    const {objects, template, instance} = teal()
    const register = (matchConditions) =>
      world.management.apply([
        {
          ...{
            apiVersion: 'admissionregistration.k8s.io/v1',
            kind: 'ValidatingWebhookConfiguration',
            metadata: {name: 'capk'},
          },
          webhooks: [
            {
              name: 'validation.kubevirtmachinetemplate.infrastructure.cluster.x-k8s.io',
              ...{
                admissionReviewVersions: ['v1'],
                sideEffects: 'None',
                clientConfig: {url: deadPort.url},
                matchConditions,
              },
              rules: [
                {
                  apiGroups: ['infrastructure.cluster.x-k8s.io'],
                  apiVersions: ['*'],
                  operations: ['CREATE', 'UPDATE'],
                  resources: ['kubevirtmachinetemplates'],
                },
              ],
            },
          ],
        },
      ])
    await world.management.apply([template])
    // Like upstream's, it lets every dry run pass.
    await register([{name: 'real', expression: '!request.dryRun'}])
    expect((await check(objects)).said).toEqual([])
    instance.domain.cpu.cores = 3
    expect((await check(objects)).said).toEqual(['TemplateImmutable at cores: 3'])

    await register([])
    await until('the refusal', async () => (await check(objects)).findings[0].reason === 'WebhookDown')
    await world.management.apply([
      {
        ...{
          apiVersion: 'coordination.k8s.io/v1',
          kind: 'Lease',
          metadata: {namespace: 'capk-system', name: 'controller-leader-election-capk'},
        },
        spec: {holderIdentity: 'capk-0', leaseDurationSeconds: 15, renewTime: '2020-01-01T00:00:00.000000Z'},
      },
    ])
    expect((await check(objects)).findings).toMatchObject([
      {
        reason: 'ControllerDown',
        message: expect.stringMatching(/would refuse KubevirtMachineTemplate teal-cp.*capk-0 last renewed/),
      },
    ])
  })
})
