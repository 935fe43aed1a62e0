import {dump, load} from 'js-yaml'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {Clusters} from '../../../src/model/cluster-api.js'
import {Secrets} from '../../../src/model/core.js'
import {
  capk,
  capkInTerminal,
  freePort,
  Running,
  startCapk,
  startClusters,
  startFaultProxy,
  type TestClusters,
  tmuxMissing,
} from '../../support/index.js'
import {
  brief,
  CAPI,
  CAPK,
  CLOUD_CONFIG,
  conditionIn,
  readyNode,
  ref,
  runningInstance,
  secret,
  stageTenant,
  type TenantOptions,
  withoutEvents,
} from '../../support/staging.js'
import {entriesOf} from '../../support/watching.js'
import {markWritesOn} from '../../support/writes.js'

// The infra server stands in for every workload cluster too. Nothing is simulated: each test sets the facts.
let world: TestClusters<'management' | 'infra'>
let count = 0
beforeAll(async () => {
  world = await startClusters({management: {crds: ['cluster-api', 'capk']}, infra: {crds: ['kubevirt']}})
})
afterAll(() => world?.stop())

const PROVIDER = ['--only', 'kubevirt-cluster,kubevirt-machine']
const vm = (namespace: string, name: string) => ref('kubevirt.io/v1', 'VirtualMachine', namespace, name)
const userData = async (namespace: string, name: string) =>
  (await world.infra.client.get(Secrets, {namespace, name: `${name}-userdata`}))?.data?.userdata.revealText()
const addressesOf = async (machine) =>
  (await world.management.read(machine)).status?.addresses
    ?.filter(({type}) => type === 'InternalIP')
    .map(({address}) => address)
const run = (args: string[], options = {}) =>
  capk(['reconcile', ...args], {kubeconfig: world.management.product, ...options})
const watch = (namespace: string, ...args: string[]) =>
  startCapk(['reconcile', '-n', namespace, '--watch', ...PROVIDER, ...args], {
    kubeconfig: world.management.product,
  })

async function tenant(options: TenantOptions = {}) {
  const namespace = `t${++count}`
  await world.infra.apply(ref('v1', 'Namespace', undefined, namespace))
  const {kubeconfigText} = world.infra.product
  return stageTenant(world.management, namespace, {
    infra: kubeconfigText,
    workload: kubeconfigText,
    ...options,
  })
}

async function tenantWithReadyMachine(options?: TenantOptions) {
  const team = await tenant(options)
  const name = `${team.namespace}-w`
  const machine = await team.addMachine(name)
  await world.infra.apply([runningInstance(team.namespace, name), readyNode(name)])
  expect((await team.reconcile(PROVIDER)).item(`KubevirtMachine/${name}`).outcome).toBe('settled')
  return {...team, name, machine}
}

const markWrites = () => markWritesOn(world.management, world.infra)

describe('output', () => {
  it('of a dry run lists what a real run then writes, marks what is projected, and sends nothing', async () => {
    const team = await tenant()
    await team.addMachine('w')
    const writes = markWrites()
    const planned = await team.reconcile(['--dry-run', ...PROVIDER])
    expect([planned.code, await writes()]).toEqual([0, []])
    expect(planned.item('KubevirtCluster/blue').actions.map(({projected}) => projected)).toEqual([
      undefined,
      undefined,
      undefined,
      true,
      true,
    ])
    expect(planned.item('KubevirtMachine/w').actions).toContainEqual({
      verb: 'create',
      cluster: 'infra',
      kind: 'VirtualMachine',
      namespace: team.namespace,
      name: 'w',
      why: 'the machine has no VM',
      projected: true,
    })

    const real = await team.reconcile(PROVIDER)
    const made = ({items}) =>
      items
        .flatMap(({actions}) => actions)
        .filter(({verb}) => verb === 'create')
        .map(({kind, name}) => `${kind} ${name}`)
    expect(made(real)).toEqual(made(planned))
    expect(real.items.flatMap(({actions}) => actions)).toHaveLength(withoutEvents(await writes()).length)
    expect([real.code, real.stderr]).toEqual([
      3,
      `Writing to context "management" (${world.management.url}).\n`,
    ])
    expect(real.item('KubevirtMachine/w')).toMatchObject({
      reconciler: 'kubevirt-machine',
      outcome: 'waiting',
      reason: 'VMNotReady',
    })
    expect((await team.reconcile(['--dry-run', '--exit-code', ...PROVIDER])).code).toBe(0)
  })

  it('comes as a table, a wide table or YAML, and cluster text cannot steer the terminal', async () => {
    const team = await tenant()
    await team.addMachine('w')
    const table = await run(['-n', team.namespace, ...PROVIDER])
    expect(table.stdout).toMatch(
      /^kubevirtmachine\/w +create +VirtualMachine t\d+\/w +infra +the machine has no VM$/m,
    )

    const conditions = [
      {type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: 'no\u001b[2J\nroom\u009b'},
    ]
    await world.infra.apply({
      ...(await world.infra.read(vm(team.namespace, 'w'))),
      metadata: {namespace: team.namespace, name: 'w'},
      status: {conditions},
    })
    for (const format of ['wide', 'json', 'yaml']) {
      const {stdout} = await run(['-n', team.namespace, '-o', format, ...PROVIDER])
      expect(stdout).toContain('Unschedulable')
      expect(stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u)
      if (format === 'wide')
        expect(stdout).toMatch(/^NAMESPACE +OBJECT +RECONCILER +WRITES +OUTCOME +REASON +MESSAGE$/m)
      else expect((load(stdout) as any).items).toHaveLength(2)
    }
  })

  it.skipIf(tmuxMissing)(
    'on a terminal shows progress while it waits, and what was done after Ctrl-C',
    async () => {
      const team = await tenant()
      await team.addMachine('w')
      const terminal = await capkInTerminal(['reconcile', '-n', team.namespace, '--wait', ...PROVIDER], {
        kubeconfig: world.management.product,
      })
      await terminal.waitFor(/1 of 2 done, \d+ writes · kubevirtmachine\/w: The VM has not started yet/)
      await terminal.press('C-c')
      expect(await terminal.exitCode()).toBe(130)
      expect(await terminal.screen({history: true})).toMatch(
        /create +VirtualMachine[\s\S]*1 settled, 1 waiting/,
      )
      await terminal.close()
    },
  )

  it('of --dry-run --exit-code is not clean while a cluster cannot be reached', async () => {
    const infra = world.infra.product.kubeconfigTextWith({server: `https://127.0.0.1:${await freePort()}`})
    expect(await (await tenant({infra})).reconcile(['--dry-run', '--exit-code'])).toMatchObject({
      code: 3,
      items: [{reason: 'InfraUnreachable'}],
    })
  })

  it('of --wait names a failure at once, and goes on when it is mended', async () => {
    const team = await tenant({infra: 'not: a kubeconfig'})
    const waiting = startCapk(['reconcile', '-n', team.namespace, '--wait'], {
      kubeconfig: world.management.product,
    })
    await waiting.waitFor(
      `kubevirtcluster/blue: The kubeconfig in Secret ${team.namespace}/infra has no current context.`,
    )
    await world.management.apply(
      secret(team.namespace, 'infra', {
        kubeconfig: world.infra.product.kubeconfigText,
        namespace: team.namespace,
      }),
    )
    expect((await waiting.ended).code).toBe(0)
  })

  it('ends quietly when its reader goes', async () => {
    const team = await tenant()
    const piped = new Running(
      'kubectl',
      ['capk', 'reconcile', '-n', team.namespace, '--dry-run', '-o', 'json'],
      {kubeconfig: world.management.product},
    )
    piped.child.stdout.destroy()
    expect(await piped.ended).toMatchObject({code: 0, stderr: ''})
  })

  it('of --wait is 3 once it expires, and 0 as soon as all is settled', async () => {
    const team = await tenant()
    await team.addMachine('slow')
    expect(await team.reconcile(['--wait', '--timeout', '2s', ...PROVIDER])).toMatchObject({
      code: 3,
      stderr: expect.stringContaining('Gave up waiting after 2s.'),
    })
    const waiting = team.reconcile(['--wait', ...PROVIDER])
    await world.infra.apply([runningInstance(team.namespace, 'slow'), readyNode('slow')])
    expect((await waiting).code).toBe(0)
  })
})

it('kubectl finds the plugin, whose help and errors go by the name that users type', async () => {
  expect((await capk(['help', 'reconcile'])).stdout).toContain('$ kubectl capk reconcile [TYPE/NAME...]')
  expect((await capk(['version'])).stdout).toMatch(/^kubectl-capk\/\d/)
})

it('selects by type, name, label and reconciler, and touches nothing else', async () => {
  const blue = await tenant()
  const green = await stageTenant(world.management, blue.namespace, {
    name: 'green',
    infra: world.infra.product.kubeconfigText,
  })
  await Promise.all([blue.addMachine('b1'), blue.addMachine('b2'), green.addMachine('g1')])
  await world.management.client.patch(Clusters, green.cluster.metadata, {metadata: {labels: {env: 'prod'}}})
  const selected = async (...args: string[]) =>
    (await blue.reconcile(['--dry-run', ...args])).items.map(({kind, name}) => `${kind}/${name}`).join(' ')
  const allGreen = 'KubevirtCluster/green KubevirtMachine/g1 Machine/g1'

  expect(await selected('cluster/green')).toBe(allGreen)
  expect(await selected('CL', '-l', 'env in (prod)')).toBe(allGreen)
  expect(await selected('-l', 'cluster.x-k8s.io/cluster-name=green')).toBe(allGreen)
  expect(await selected('machines.cluster.x-k8s.io', 'b1', 'g1', '--only=kubevirt-machine')).toBe(
    'KubevirtMachine/b1 KubevirtMachine/g1',
  )
  expect(await selected('ma/b2', 'KubevirtCluster/green')).toBe(
    'KubevirtCluster/green KubevirtMachine/b2 Machine/b2',
  )
  expect((await run(['-A', '--dry-run', '-l', 'cluster.x-k8s.io/cluster-name=green'])).stdout).toMatch(
    /^NAMESPACE +OBJECT/m,
  )

  const writes = markWrites()
  await blue.reconcile(['cluster/green'])
  expect(
    withoutEvents(await writes()).filter(({name}) => !/^(green|g1)/.test(name!) && name !== undefined),
  ).toEqual([])
})

describe('bad input gets one sentence and the next step, and nothing is written', () => {
  it.each([
    [['pod/x'], 2, /"pod" is not a type.*\nUse one of cluster, machine/],
    [
      ['cluster/blue', 'machine/nope'],
      2,
      /There is no Machine "nope" in namespace t\d+ of the management cluster\.\nList them with/,
    ],
    [['cluster/..'], 2, /".." cannot name a Kubernetes object/],
    [['cluster/blue', 'w'], 2, /"w" is not of the form TYPE\/NAME/],
    [['--only', 'machine'], 2, /There is no reconciler "machine"/],
    [['-l', 'a=b=c'], 2, /The selector "a=b=c" cannot be read.*\nWrite it like/],
    [['--timeout', 'soon'], 2, /"soon" is not a duration/],
    [['--dry-run', '--watch'], 2, /cannot also be provided.*\nSee `kubectl capk reconcile --help`/],
    [['--tokn=hunter2'], 2, /Nonexistent flag: --tokn\.\n/],
    [['--context', 'nope'], 2, /has no context "nope"/],
    [
      ['--as', 'nobody'],
      1,
      /Cannot list kubevirtclusters\.infrastructure\.cluster\.x-k8s\.io in namespace t\d+ on the management cluster: forbidden.*Ask for that right/s,
    ],
  ])('%j', async (args, code, message) => {
    const team = await tenant()
    const writes = markWrites()
    const result = await team.reconcile(args)
    expect(result).toMatchObject({code, stdout: '', stderr: expect.stringMatching(message)})
    expect(result.stderr.trim().split('\n').length).toBeLessThanOrEqual(2)
    expect(await writes()).toEqual([])
  })

  it('no kubeconfig, a refused connection, a missing CRD', async () => {
    expect(await capk(['reconcile'], {env: {KUBECONFIG: undefined}})).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^error: There is no kubeconfig at .*\nPass --kubeconfig/),
    })
    const server = `https://127.0.0.1:${await freePort()}`
    expect(await run(['--server', server])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(
        `Cannot reach the management cluster at ${server}: the connection was refused.`,
      ),
    })
    expect(await run([], {kubeconfig: world.infra.product})).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('The management cluster does not serve kubevirtclusters.'),
    })
  })

  it('a broken object stops no other', async () => {
    const reader = await world.infra.account('no-vms', [
      {verbs: ['get', 'list'], apiGroups: ['*'], resources: ['*']},
      {verbs: ['create'], apiGroups: [''], resources: ['*']},
    ])
    const team = await tenant()
    const {namespace} = team
    const unsafe = dump({
      ...(load(reader.kubeconfigText) as any),
      users: [],
      contexts: [{name: 'c', context: {cluster: 'infra', user: 'u'}}],
      'current-context': 'c',
    }).replace('users: []', 'users: [{name: u, user: {exec: {command: "false"}}}]')
    await world.management.apply([
      secret(namespace, 'weak-infra', {kubeconfig: reader.kubeconfigText, namespace}),
      secret(namespace, 'unsafe-infra', {kubeconfig: unsafe}),
      secret(namespace, 'bare-infra', {kubeconfig: world.management.product.kubeconfigText, namespace}),
    ])
    const broken = {
      weak: /Cannot create virtualmachines\.kubevirt\.io .* on the infra cluster: forbidden/,
      unsafe: /its exec would run a program/,
      bare: /does not serve virtualmachines\.kubevirt\.io/,
      gone: /Secret t\d+\/gone.*does not exist/,
    }
    await team.reconcile(PROVIDER)
    for (const name of Object.keys(broken)) {
      await world.management.client.patch(KubevirtMachines, (await team.addMachine(name)).metadata, {
        spec: {infraClusterSecretRef: {name: `${name}-infra`}},
      })
    }
    await team.addMachine('sound')

    const writes = markWrites()
    const result = await team.reconcile(PROVIDER)
    expect(result.code).toBe(1)
    for (const [name, message] of Object.entries(broken))
      expect(result.item(`KubevirtMachine/${name}`)).toMatchObject({
        outcome: 'failed',
        message: expect.stringMatching(message),
        actions: [],
      })
    expect(new Set(withoutEvents(await writes()).map(({name, body}) => name ?? body.metadata.name))).toEqual(
      new Set(['sound', 'sound-userdata']),
    )
  })
})

describe('a new address on external infra', () => {
  async function expectNewAddress(team, ...args: string[]) {
    const watching = watch(team.namespace, '-o', 'json', ...args)
    await watching.waitFor(/^watching$/m)
    await world.infra.apply(runningInstance(team.namespace, team.name, '127.0.1.2'))
    await expect.poll(() => addressesOf(team.machine)).toEqual(['127.0.1.2'])
    await watching.waitFor("the VM's addresses have changed")
    return watching
  }

  it('arrives by a watch, with no poll to help', async () => {
    const watching = await expectNewAddress(await tenantWithReadyMachine(), '--sync-period', '1h')
    expect(entriesOf(watching).at(-1)).toMatchObject({outcome: 'settled', message: 'Running at 127.0.1.2.'})
    expect(await watching.stop('SIGTERM')).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('Holding no Lease'),
    })
  })

  it('arrives by the poll with only the right to get, and by a watch again once that is granted', async () => {
    const limited = await world.infra.account('getter', [
      {verbs: ['get', 'create'], apiGroups: ['kubevirt.io'], resources: ['*']},
      {verbs: ['*'], apiGroups: [''], resources: ['*']},
    ])
    const watching = await expectNewAddress(
      await tenantWithReadyMachine({infra: limited.kubeconfigText}),
      '--sync-period',
      '1s',
    )
    const mark = world.infra.mark()
    await limited.grant([{verbs: ['list', 'watch'], apiGroups: ['kubevirt.io'], resources: ['*']}])
    await expect
      .poll(() => limited.requests(mark))
      .toContainEqual(
        expect.objectContaining({verb: 'watch', resource: 'virtualmachineinstances', code: 200}),
      )
    await watching.stop()
  })

  it("arrives while another tenant's infra and workload clusters hang, with one worker and no timeout to help", async () => {
    const proxy = await startFaultProxy(world.infra)
    proxy.goSilent()
    const team = await tenantWithReadyMachine()
    const silent = world.infra.product.kubeconfigTextWith({
      server: proxy.url,
    })
    const stuck = await stageTenant(world.management, team.namespace, {name: 'a-stuck', workload: silent})
    await world.management.apply(secret(team.namespace, 'silent', {kubeconfig: silent}))
    await world.management.apply({
      ...ref(CAPK, 'KubevirtCluster', team.namespace, 'a-stuck'),
      metadata: {...stuck.provider.metadata, managedFields: undefined, resourceVersion: undefined},
      spec: {infraClusterSecretRef: {name: 'silent'}},
    })
    await Promise.all(['a1', 'a2', 'a3'].map((name) => stuck.addMachine(name)))
    const watching = await expectNewAddress(
      team,
      '--sync-period',
      '1h',
      '--request-timeout',
      '0',
      '--concurrency',
      '1',
    )
    expect(entriesOf(watching).find(({name}) => name === 'a1')).toMatchObject({
      outcome: 'waiting',
      reason: 'InfraUnreachable',
      actions: [],
    })
    await watching.stop()
    await proxy.close()
  })
})

it('uses a changed kubeconfig Secret at once, and closes the old watches', async () => {
  const [older, newer] = await Promise.all([startFaultProxy(world.infra), startFaultProxy(world.infra)])
  const through = ({url}) => world.infra.product.kubeconfigTextWith({server: url})
  const team = await tenantWithReadyMachine({infra: through(older)})
  const watching = watch(team.namespace, '--sync-period', '1h')
  await watching.waitFor(/^watching$/m)
  expect(older.open).toBe(1)

  await world.management.apply(
    secret(team.namespace, 'infra', {kubeconfig: through(newer), namespace: team.namespace}),
  )
  await expect.poll(() => [older.open, newer.open]).toEqual([0, 1])
  await world.infra.apply(runningInstance(team.namespace, team.name, '127.0.1.3'))
  await expect.poll(() => addressesOf(team.machine)).toEqual(['127.0.1.3'])
  await watching.stop()
  await Promise.all([older.close(), newer.close()])
})

it('writes nothing for a paused cluster, polls included, and goes on when it is unpaused', async () => {
  const team = await tenant()
  await team.addMachine('w')
  const pause = (paused: boolean) =>
    world.management.client.patch(Clusters, team.cluster.metadata, {spec: {paused}})
  await pause(true)
  const writes = markWrites()
  expect(await team.reconcile()).toMatchObject({code: 0, items: Array(3).fill({outcome: 'paused'})})
  const watching = watch(team.namespace, '--sync-period', '1h')
  await watching.waitFor(/^watching$/m)
  expect(await writes()).toEqual([])
  await pause(false)
  await watching.waitFor(/create +kubevirtmachine\/w +VirtualMachine t\d+\/w on infra: the machine has no VM/)
  await watching.stop()
})

describe('a machine that is deleted after its Cluster', () => {
  async function orphan() {
    const team = await tenantWithReadyMachine()
    for (const object of [team.cluster, ref(CAPI, 'Machine', team.namespace, team.name), team.machine])
      await world.management.delete(object)
    return team
  }

  it('loses its user data and its VM, and then its finalizer', async () => {
    const team = await orphan()
    const writes = markWrites()
    expect(await team.reconcile([`kubevirtmachine/${team.name}`, '--allow-disruption'])).toMatchObject({
      code: 0,
      items: [{reason: 'Deleted'}],
    })
    expect(withoutEvents(await writes()).map(brief)).toEqual([
      'infra delete secrets',
      'infra delete virtualmachines',
      'management patch kubevirtmachines',
    ])
    expect(
      (await writes()).filter(({verb}) => verb === 'delete').map(({body}) => body.preconditions),
    ).toEqual(Array(2).fill({uid: expect.any(String)}))
    expect(await world.management.read(team.machine)).toBeUndefined()
  })

  it('keeps its finalizer without the infra Secret, and names that', async () => {
    const team = await orphan()
    await world.management.delete(ref('v1', 'Secret', team.namespace, 'infra'))
    expect(await team.reconcile([`kubevirtmachine/${team.name}`])).toMatchObject({
      code: 1,
      items: [{message: expect.stringContaining(`Secret ${team.namespace}/infra`), actions: []}],
    })
    expect((await world.management.read(team.machine)).metadata.finalizers).toHaveLength(1)
  })
})

it('gives cloud-config the capk user once, copies other data byte for byte, and prints none of it', async () => {
  const team = await tenant()
  const others = {
    ignition: '{"ignition":{"version":"3.3.0"},"passwd":"top-secret-token é"}',
    script: '#!/bin/sh\r\necho top-secret-token: {\n',
  }
  for (const [name, data] of Object.entries({cloud: CLOUD_CONFIG, ...others})) {
    await team.addMachine(name, {data, checkStrategy: name === 'cloud' ? 'none' : 'ssh'})
    await world.infra.apply([runningInstance(team.namespace, name), readyNode(name)])
  }
  const runs = [
    await team.reconcile(['-v', '--dry-run', ...PROVIDER]),
    await team.reconcile(['-v', ...PROVIDER]),
    await run(['-n', team.namespace, '-v', '-o', 'wide', ...PROVIDER]),
  ]

  expect((load((await userData(team.namespace, 'cloud'))!) as any).users.map(({name}) => name)).toEqual([
    'ann',
    'capk',
  ])
  for (const [name, data] of Object.entries(others)) {
    expect(await userData(team.namespace, name)).toBe(data)
    expect((runs[1] as any).item(`KubevirtMachine/${name}`).message).toContain(
      'The SSH check is skipped: its user data is not cloud-config.',
    )
  }
  const printed = runs.map(({stdout, stderr}) => stdout + stderr).join('')
  for (const secretText of ['top-secret-token', btoa(CLOUD_CONFIG).slice(0, 40), 'PRIVATE KEY', 'ecdsa-sha2'])
    expect(printed).not.toContain(secretText)
})

it("neither adopts nor deletes another tenant's VM and user data, and says whose they are", async () => {
  const first = await tenant()
  const second = await tenant({name: 'green', infraNamespace: first.namespace})
  await first.addMachine('same')
  await first.reconcile(PROVIDER)
  const theirs = async () => [
    await world.infra.read(vm(first.namespace, 'same')),
    await userData(first.namespace, 'same'),
  ]
  const before = await theirs()

  const machine = await second.addMachine('same', {data: '#cloud-config\nother: data\n'})
  const clash = await second.reconcile(PROVIDER)
  expect([clash.code, clash.item('KubevirtMachine/same').message]).toEqual([
    1,
    expect.stringContaining(`belongs to KubevirtMachine ${first.namespace}/same of Cluster blue`),
  ])
  await world.management.delete(machine)
  expect((await second.reconcile(PROVIDER)).item('KubevirtMachine/same').reason).toBe('Deleted')
  expect(await theirs()).toEqual(before)
})

it('writes nothing to objects that are laid out and worded as upstream leaves them', async () => {
  const team = await tenant()
  const {namespace} = team
  const machine = await team.addMachine('laid', {checkStrategy: 'ssh'})
  const labels = {'cluster.x-k8s.io/cluster-name': 'blue'}
  const pub = 'ecdsa-sha2-nistp384 AAAAE2VjZHNh\n'
  const userdata = `## template: jinja\n#cloud-config\n\nusers:\n    - name: ann\n    - name: capk\n      gecos: CAPK User\n      sudo: ALL=(ALL) NOPASSWD:ALL\n      groups: users, admin\n      ssh_authorized_keys:\n        - |\n          ${pub}runcmd:\n    - 'kubeadm join --token top-secret-token'\n`
  const condition = (observedGeneration: number, type: string, more = {}) => ({
    type,
    status: 'True',
    reason: type,
    message: '',
    observedGeneration,
    lastTransitionTime: '2026-01-01T00:00:00Z',
    ...more,
  })
  const provisioned = {ready: true, initialization: {provisioned: true}}
  const take = async (object, finalizer: string, spec: object, status: (generation: number) => object) => {
    const resource: any = {...KubevirtMachines, plural: `${object.kind.toLowerCase()}s`}
    const {metadata} = await world.management.client.patch(resource, object.metadata, {
      metadata: {finalizers: [`${finalizer}.infrastructure.cluster.x-k8s.io`]},
      spec,
    })
    await world.management.client.patch(
      resource,
      metadata,
      {status: {...provisioned, ...status(metadata.generation!)}},
      {subresource: 'status'},
    )
  }
  await world.management.apply(secret(namespace, 'blue-ssh-keys', {key: 'unused', pub}))
  await take(
    team.provider,
    'kubevirtcluster',
    {
      sshKeys: {
        dataSecretName: 'blue-ssh-keys',
        configRef: {name: 'blue-ssh-keys', uid: 'from-before-a-move'},
      },
    },
    (at) => ({
      conditions: [condition(at, 'Ready', {reason: 'InfoReported'}), condition(at, 'LoadBalancerAvailable')],
    }),
  )
  await take(
    machine,
    'kubevirtmachine',
    {providerID: 'kubevirt://laid', infraClusterSecretRef: {name: 'infra'}},
    (at) => ({
      nodeupdated: true,
      addresses: [
        {type: 'Hostname', address: 'laid'},
        ...['127.0.1.1', 'fe80::1'].flatMap((address) =>
          ['InternalIP', 'ExternalIP'].map((type) => ({type, address})),
        ),
        {type: 'InternalDNS', address: 'laid'},
      ],
      conditions: [
        condition(at, 'Ready', {reason: 'InfoReported'}),
        condition(at, 'BootstrapExecSucceeded'),
        condition(at, 'VMLiveMigratable', {
          status: 'False',
          reason: 'DisksNotLiveMigratable',
          message: 'in words of its own',
        }),
        condition(at, 'VMProvisioned'),
      ],
    }),
  )
  const owner = {
    'capk.cluster.x-k8s.io/kubevirt-machine-name': 'laid',
    'capk.cluster.x-k8s.io/kubevirt-machine-namespace': namespace,
  }
  await world.infra.apply([
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: {namespace, name: 'blue-lb', labels},
      spec: {ports: [{port: 6443}]},
    },
    {...secret(namespace, 'laid-userdata', {userdata}), metadata: {namespace, name: 'laid-userdata', labels}},
    {
      ...vm(namespace, 'laid'),
      metadata: {namespace, name: 'laid', labels: {...labels, ...owner}},
      spec: machine.spec.virtualMachineTemplate.spec,
    },
    runningInstance(namespace, 'laid', '127.0.1.1', {
      conditions: [
        {type: 'Ready', status: 'True'},
        {type: 'LiveMigratable', status: 'False', reason: 'DisksNotLiveMigratable', message: 'a disk'},
      ],
    }),
    readyNode('laid', {providerID: 'kubevirt://laid'}),
  ])

  const writes = markWrites()
  expect([(await team.reconcile(PROVIDER)).code, await writes()]).toEqual([0, []])
})

it('chooses the version and the status shape without the right to read CRDs', async () => {
  const team = await tenant()
  const machine = await team.addMachine('w')
  const account = await world.management.account(
    'local',
    [{verbs: ['*'], apiGroups: ['*'], resources: ['*']}],
    team.namespace,
  )
  expect((await team.reconcile(['--lease-namespace', team.namespace], {kubeconfig: account})).code).toBe(3)
  expect(conditionIn(await world.management.read(machine), 'Ready')).toMatchObject({reason: 'IssuesReported'})
})

it('under --watch waits for a missing CRD, and starts when it comes', async () => {
  const watching = startCapk(['reconcile', '-n', 'late', '--watch', '--sync-period', '1s'], {
    kubeconfig: world.infra.product,
  })
  await watching.waitFor(/^watching$/m)
  expect(watching.stderr).toContain('does not serve kubevirtclusters')
  await world.infra.installCrds('cluster-api', 'capk')
  await stageTenant(world.infra, 'late')
  await watching.waitFor(/settled +kubevirtcluster\/blue/)
  await watching.stop()
})
