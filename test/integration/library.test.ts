// The library as a project gets it: packed, unpacked into node_modules, and imported by name.
import {execFile} from 'node:child_process'
import {cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {promisify} from 'node:util'
import {KubeConfig} from '@kubernetes/client-node'
import {extract} from 'tar'
import {afterAll, beforeAll, expect, it, onTestFinished} from 'vitest'
import {systemClock} from '../../src/kube/clock.js'
import {ROOT, Running, startClusters} from '../support/index.js'
import {brief, readyNode, ref, runningInstance, stageTenant, withoutEvents} from '../support/staging.js'

const VALUES =
  `Clusters Failure KubevirtClusters KubevirtMachineTemplates KubevirtMachines MANAGEMENT MachinePools
  Machines Nodes RECONCILERS VirtualMachineInstances VirtualMachines cannotSee create defineReconciler defineResource
  disruptive failed infraRef kubevirtCluster kubevirtMachine machineNode machinePool machineTemplate only patch
  patchStatus reconcile remove settled trigger vmKey waiting workloadRef`.split(/\s+/)
const TYPES =
  `Action Cluster ClusterRef Item KubeObject KubevirtCluster KubevirtMachine KubevirtMachineTemplate Machine
  MachinePool Node ObjectKey Plan Reader ReconcileOptions Reconciler ReconcilerDefinition Resource Seen Trigger
  VirtualMachine VirtualMachineInstance`.split(/\s+/)

const run = promisify(execFile)
const project = mkdtempSync(join(tmpdir(), 'capk-library-'))
const installed = join(project, 'node_modules/kubectl-capk')
let world
let capk
let compiled
let count = 0

async function install() {
  const source = join(project, 'source')
  await run(process.execPath, [join(ROOT, 'scripts/build-library.js'), join(source, 'dist/library')])
  // Without its scripts, which would build again, and wipe the dist/ that other tests are running.
  const {scripts: _, ...manifest} = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
  writeFileSync(join(source, 'package.json'), JSON.stringify(manifest))
  const {stdout: tarball} = await run('npm', ['pack', '--silent'], {cwd: source})
  mkdirSync(installed, {recursive: true})
  await extract({file: join(source, tarball.trim()), cwd: installed, strip: 1})
  mkdirSync(join(project, 'node_modules/@types'))
  symlinkSync(join(ROOT, 'node_modules/@types/node'), join(project, 'node_modules/@types/node'))

  const compilerOptions = {
    strict: true,
    module: 'NodeNext',
    target: 'ES2023',
    lib: ['ES2023'],
    types: ['node'],
  }
  writeFileSync(join(project, 'package.json'), '{"type": "module"}')
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({compilerOptions, include: ['*.ts']}))
  writeFileSync(join(project, 'types.ts'), `export type {${TYPES}} from 'kubectl-capk'`)
  cpSync(join(ROOT, 'examples/host-label.ts'), join(project, 'host-label.ts'))
  compiled = await run(join(ROOT, 'node_modules/.bin/tsc'), ['-p', project]).catch((error) => error)
  capk = await import(join(installed, 'dist/library/index.js'))
}

beforeAll(async () => {
  const starting = startClusters({management: {crds: ['cluster-api', 'capk', 'kubevirt']}})
  await Promise.all([starting.then((started) => (world = started)), install()])
})
afterAll(async () => {
  await world?.stop()
  rmSync(project, {recursive: true})
})

async function tenant() {
  const {management} = world
  const namespace = `t${++count}`
  const team = await stageTenant(management, namespace, {workload: management.product.kubeconfigText})
  const machine = await team.addMachine(`${namespace}-w`)
  const mark = management.mark()
  return {
    ...team,
    machine,
    writes: async () => withoutEvents(await management.product.writes(mark)).map(brief),
    run: (reconciler, options = {}) =>
      capk.reconcile({
        kubeconfig: management.product.kubeconfig,
        namespace,
        reconcilers: [reconciler],
        ...options,
      }),
  }
}

/** Neither looks at a pause nor marks a disruption. */
const labeller = (more = {}) =>
  capk.defineReconciler({
    name: 'labeller',
    resource: capk.KubevirtMachines,
    observe: async (_, machine) => machine,
    plan: (machine) => ({
      actions: capk.patch(
        capk.MANAGEMENT,
        capk.KubevirtMachines,
        machine,
        {metadata: {labels: {a: 'b'}}},
        'why',
      ),
      next: capk.settled('Labelled', 'It has the label.'),
    }),
    ...more,
  })

it('exports what it has promised, and the manual names all of it', () => {
  expect(Object.keys(capk).sort()).toEqual(VALUES)
  const declared = readFileSync(join(installed, 'dist/library/index.d.ts'), 'utf8')
  const names = [...declared.matchAll(/\{(.*?)\}/gs)].flatMap(([, list]) => list.match(/\w+/g))
  expect(names.filter((name) => name !== 'type').sort()).toEqual([...VALUES, ...TYPES].sort())
  const manual = readFileSync(join(ROOT, 'docs/library.md'), 'utf8')
  expect([...VALUES, ...TYPES].filter((name) => !new RegExp(`\`${name}[\`(<]`).test(manual))).toEqual([])
})

it('the example passes a strict type check against the declarations', () => {
  expect(compiled.stdout + compiled.stderr).toBe('')
})

it('the example brings a machine up, labels it when its VM runs, and ends by itself', async () => {
  const {management} = world
  const {namespace, machine} = await tenant()
  const {name} = machine.metadata
  const kubeconfig = management.product.kubeconfigWith({namespace})
  const example = new Running('node', [join(project, 'host-label.js')], {kubeconfig})
  onTestFinished(() => example.signal('SIGKILL'))
  await expect
    .poll(() => management.read(ref('kubevirt.io/v1', 'VirtualMachine', namespace, name)))
    .toBeTruthy()
  const vm = await management.read(ref('kubevirt.io/v1', 'VirtualMachine', namespace, name))
  const instance = runningInstance(namespace, name, '127.0.1.1', {nodeName: 'host-7'})
  const {labels} = vm.spec.template.metadata
  await management.apply([{...instance, metadata: {...instance.metadata, labels}}, readyNode(name)])
  // Core's part, which the Node's reconciler waits for.
  const owner = ref('cluster.x-k8s.io/v1beta2', 'Machine', namespace, name)
  await management.client.patch(capk.Machines, owner.metadata, {spec: {providerID: `kubevirt://${name}`}})

  const {code, stdout, stderr} = await example.ended
  expect({code, stderr}).toMatchObject({code: 0, stderr: expect.stringContaining('Writing to')})
  expect(stdout).toMatch(/'kubevirt-machine'.*'settled'/)
  expect(stdout).toMatch(/'host-label'.*'settled'.*It runs on host-7/)
  expect((await management.read(machine)).metadata.labels['example.com/host']).toBe('host-7')
})

it("takes client-node's KubeConfig, with its context's namespace, and looks at no other", async () => {
  const team = await tenant()
  const kubeconfig = new KubeConfig()
  const plan = () => team.run(labeller(), {kubeconfig, namespace: undefined, dryRun: true})
  await expect(plan()).rejects.toThrow('The KubeConfig has no current context.')
  kubeconfig.loadFromFile(world.management.product.kubeconfigWith({namespace: team.namespace}))
  expect(await plan()).toMatchObject([{name: team.machine.metadata.name, actions: [{verb: 'patch'}]}])
})

it('a dry run plans and sends nothing', async () => {
  const team = await tenant()
  const [item] = await team.run(labeller(), {dryRun: true})
  expect(item.actions).toMatchObject([{verb: 'patch', kind: 'KubevirtMachine', why: 'why'}])
  expect(await team.writes()).toEqual([])
})

it("a Cluster's pause holds a reconciler that never asks, and its end wakes it", async () => {
  const team = await tenant()
  const pause = (paused) =>
    world.management.client.patch(capk.Clusters, team.cluster.metadata, {spec: {paused}})
  await pause(true)
  const stopping = new AbortController()
  const outcomes: string[] = []
  const onItem = ({outcome}) => outcomes.push(outcome)
  const running = team.run(labeller(), {
    mode: 'watch',
    syncPeriodMs: 3_600_000,
    signal: stopping.signal,
    onItem,
  })
  onTestFinished(() => stopping.abort())
  await expect.poll(() => outcomes).toEqual(['paused'])
  expect(await team.writes()).toEqual([])
  await pause(false)
  await expect.poll(() => outcomes).toEqual(['paused', 'settled'])
  stopping.abort()
  await running
  expect(await team.writes()).toEqual(['patch kubevirtmachines'])
})

it('deleting a VMI takes consent, though the plan does not say so', async () => {
  const team = await tenant()
  await world.management.apply(runningInstance(team.namespace, team.machine.metadata.name))
  const kind = capk.defineResource('kubevirt.io', 'v1', 'VirtualMachineInstance')
  const restarter = labeller({
    observe: (reader, machine) => reader.get(capk.MANAGEMENT, kind, machine.metadata),
    plan: (vmi) => ({
      actions: vmi.is === 'present' ? capk.remove(capk.MANAGEMENT, kind, vmi.value, 'it is old') : [],
      next: capk.settled('Restarted', 'It is new.'),
    }),
  })
  expect(await team.run(restarter)).toMatchObject([{outcome: 'refused', reason: 'DisruptionNotAllowed'}])
  expect(await team.writes()).toEqual([])
  expect(await team.run(restarter, {allowDisruption: true})).toMatchObject([{outcome: 'settled'}])
  expect(await team.writes()).toEqual(['delete virtualmachineinstances'])
})

it('a live provider bars the built-in reconcilers and those that name it, but no other', async () => {
  const team = await tenant()
  const lease = ref('coordination.k8s.io/v1', 'Lease', 'capk-system', 'controller-leader-election-capk')
  const stopping = new AbortController()
  const renew = () => {
    const renewTime = new Date().toISOString().replace('Z', '000Z')
    return world.management.apply({
      ...lease,
      spec: {holderIdentity: 'pod', leaseDurationSeconds: 15, renewTime},
    })
  }
  await renew()
  const renewing = (async () => {
    while (!stopping.signal.aborted) await renew().then(() => systemClock.sleep(300, stopping.signal))
  })()
  onTestFinished(async () => {
    stopping.abort()
    await renewing
    await world.management.delete(lease)
  })
  for (const barred of [capk.kubevirtMachine, labeller({rival: 'provider'})])
    expect(await team.run(barred)).toMatchObject([{outcome: 'refused', reason: 'RivalLive'}])
  expect(await team.writes()).toEqual([])
  expect(await team.run(labeller())).toMatchObject([{outcome: 'settled'}])
})

it('a kind of your own gets a status, and one that is not installed is an error', async () => {
  const team = await tenant()
  const Groups = capk.defineResource('cluster.x-k8s.io', 'v1beta2', 'MachineDeployment')
  const group = ref('cluster.x-k8s.io/v1beta2', 'MachineDeployment', team.namespace, 'md')
  await world.management.apply({...group, spec: {clusterName: 'blue', selector: {}, template: {}}})
  const plan = (seen) => ({
    actions: capk.patchStatus(Groups, seen, {phase: 'Running'}, 'it runs'),
    next: capk.settled('Running', 'It runs.'),
  })
  await team.run(labeller({resource: Groups, plan}), {objects: ['md/md']})
  expect((await world.management.read(group)).status.phase).toBe('Running')
  const missing = labeller({resource: capk.defineResource('example.com', 'v1', 'Widget')})
  await expect(team.run(missing)).rejects.toThrow('widgets.example.com')
})

it('a planner that throws fails its object, not the run', async () => {
  const team = await tenant()
  const plan = () => JSON.parse('{')
  expect(await team.run(labeller({plan}))).toMatchObject([{outcome: 'failed', reason: 'Error'}])
})

it('bad options are named, and nothing is written', async () => {
  const team = await tenant()
  for (const [options, message] of [
    [{dryrun: true}, 'no option "dryrun"'],
    [{force: 'false'}, '"force" must be a boolean'],
    [{syncPeriodMs: 0}, '"syncPeriodMs" must be a whole number from 1'],
    [{dryRun: true, mode: 'wait'}, 'A dry run cannot wait'],
    [{reconcilers: [labeller(), labeller()]}, 'Two reconcilers are named "labeller"'],
    [{reconcilers: [{name: 'bare'}]}, 'is no reconciler'],
    [{leaderElect: true, mode: 'watch'}, 'nobody would do the work of kubevirt-cluster'],
  ] as const) {
    const error = await team.run(labeller(), options).catch((thrown) => thrown)
    expect(error).toBeInstanceOf(capk.Failure)
    expect(error.message).toContain(message)
  }
  expect(() => labeller({resource: capk.Nodes})).toThrow('not namespaced')
  expect(await team.writes()).toEqual([])
})
