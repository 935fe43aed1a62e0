import {readFileSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, test} from 'vitest'
import {microTime} from '../../../src/engine/lease.js'
import {KubevirtMachines, MACHINE_FINALIZER} from '../../../src/model/capk.js'
import {Machines} from '../../../src/model/cluster-api.js'
import {Nodes} from '../../../src/model/core.js'
import {VirtualMachineInstances} from '../../../src/model/kubevirt.js'
import {define} from '../../../src/sandbox/crds/schema.js'
import {until} from '../../../src/sandbox/until.js'
import {
  capk,
  evict,
  type Fleet,
  INFRA_NAMESPACE,
  ROOT,
  stageFaults,
  startCapk,
  startFaultProxy,
  startFleet,
  startInTerminal,
  tmuxMissing,
} from '../../support/index.js'
import {closedAfterTest, namesIn, selected, startTop} from './screen.js'

let fleet: Fleet
let options
const machine = {} as Record<'worker' | 'stuck' | 'blueControlPlane' | 'redControlPlane', string>
const NAME = /(blue|green|red)[\w-]*/
const inDefault = (name: string) => ({namespace: 'default', name})
const top = (...args: string[]) => startTop(args, options)
const wideTop = (...args: string[]) => startTop(args, {...options, columns: 170, rows: 30})

beforeAll(async () => {
  fleet = await startFleet()
  options = {kubeconfig: fleet.management.product}
  await fleet.addCluster({name: 'blue', workers: 2, checkStrategy: 'none'})
  await fleet.addCluster({name: 'green', checkStrategy: 'none', faults: {workers: ['unschedulable']}})
  await fleet.addCluster({name: 'red', namespace: 'staging', workers: 0, checkStrategy: 'none'})
  const controller = startCapk(['reconcile', '-A', '--watch'], options)
  await until('the fleet to come up', async () => {
    const {items} = await fleet.management.client.list(KubevirtMachines)
    const isStuck = ({status}) => status?.conditions?.some(({reason}) => reason === 'Unschedulable')
    return items.filter(({status}) => status?.nodeupdated).length === 5 && items.some(isStuck)
  })
  await fleet.simulators.idle()
  await controller.stop()
  const names = (await fleet.management.client.list(Machines)).items.map(({metadata}) => metadata.name)
  const starting = (start: string) => names.find((name) => name.startsWith(start))!
  Object.assign(machine, {
    worker: starting('blue-md'),
    stuck: starting('green-md'),
    blueControlPlane: starting('blue-cp'),
    redControlPlane: starting('red-cp'),
  })
})
afterAll(() => fleet?.stop())

describe('one table', () => {
  test('off a terminal, machines are followed onto all three clusters, worst first, with no write', async () => {
    const writes = fleet.markWrites()
    const {stdout, code} = await capk(['top', 'machines', '--timeout', '60s'], options)
    const [titles, first, ...rest] = stdout.trimEnd().split('\n')
    expect(titles!.split(/ {2,}/)).toEqual([
      'NAME',
      'PHASE',
      'VM',
      'ADDRESS',
      'HOST',
      'NODE',
      'AGE',
      'WAITS FOR',
    ])
    expect(first).toMatch(/^green-md.* ErrorUnschedulable .* Unschedulable: .*Insufficient memory/)
    expect(rest).toEqual(
      Array(4).fill(expect.stringMatching(/Running +Running +127\.\S+ +host-\d +Ready +\w+$/)),
    )
    expect(code).toBe(0)
    expect(await writes()).toEqual([])
  })

  test('-o json gives each cluster with its probe', async () => {
    const {items} = (await capk(['top', '-A', '-o', 'json', '--timeout', '60s'], options)).json
    expect(items).toMatchObject([
      {name: 'green', health: 'blocked', machines: {ready: 1, total: 2}, waitsFor: {reason: 'Unschedulable'}},
      {name: 'blue', health: 'ok', machines: {ready: 3, total: 3}, probe: {status: 'ready'}, waitsFor: null},
      {name: 'red', namespace: 'staging', probe: {route: 'tunnel'}},
    ])
  })

  test('-l selects rows, and an empty table is a notice', async () => {
    const green = await capk(
      ['top', 'ma', '-l', 'cluster.x-k8s.io/cluster-name=green', '-o', 'yaml'],
      options,
    )
    expect(green.stdout.match(/^ {2}cluster: .*/gm)).toEqual(Array(2).fill('  cluster: green'))
    const none = await capk(['top', 'pools', '-n', 'kube-public'], options)
    expect(none).toMatchObject({stdout: '', stderr: 'No pools in namespace kube-public.\n', code: 0})
  })

  test('a kind that may not be read costs its columns, and only the rows themselves are indispensable', async () => {
    const rules = [
      {apiGroups: ['cluster.x-k8s.io'], resources: ['machines'], verbs: ['get', 'list', 'watch']},
    ]
    const kubeconfig = await fleet.management.account('machines-only', rules)
    const machines = await capk(['top', 'machines'], {kubeconfig})
    expect(machines.stdout).toMatch(new RegExp(`${machine.worker} +Running +unknown`))
    expect(machines).toMatchObject({stderr: expect.stringContaining('forbidden'), code: 0})
    const clusters = await capk(['top'], {kubeconfig})
    expect(clusters).toMatchObject({
      stdout: '',
      stderr: expect.stringContaining('Cannot list clusters'),
      code: 1,
    })
  })

  test('a workload cluster that hangs costs its Nodes, and holds the table up no longer than the timeout', async () => {
    const vm = {namespace: INFRA_NAMESPACE, name: machine.redControlPlane}
    await stageFaults(fleet.infra.client, vm, ['api-hangs'])
    await fleet.simulators.idle()
    const {stdout, code} = await capk(['top', 'machines', '-n', 'staging', '--request-timeout', '0'], options)
    await stageFaults(fleet.infra.client, vm, [])
    expect(stdout).toMatch(/red-cp.* host-\d +unknown/)
    expect(code).toBe(0)
  })

  test('the watches are printed once each has answered, or has been silent for the timeout', async () => {
    const vm = {namespace: INFRA_NAMESPACE, name: machine.redControlPlane}
    await stageFaults(fleet.infra.client, vm, ['api-hangs'])
    await fleet.simulators.idle()
    const {json} = await capk(['top', 'watches', '-A', '-o', 'json', '--request-timeout', '0'], options)
    await stageFaults(fleet.infra.client, vm, [])
    expect(json.items).toEqual(
      expect.arrayContaining([
        expect.objectContaining({name: 'machines.cluster.x-k8s.io', mode: 'watching', objects: 6}),
        expect.objectContaining({name: 'virtualmachines.kubevirt.io', mode: 'watching', objects: 6}),
      ]),
    )
    expect(json.items.filter(({mode, role}) => mode === 'starting' && role !== 'workload')).toEqual([])
  })

  test('a mistyped view is bad usage', async () => {
    const {stderr, code} = await capk(['top', 'nodes'], options)
    expect(stderr).toContain('There is no view "nodes"')
    expect(code).toBe(2)
  })
})

describe.skipIf(tmuxMissing)('in a terminal', () => {
  test.each([[['--once']], [['-o', 'table']]])('%s prints a table and exits', async (flags) => {
    const terminal = await top('pools', ...flags)
    expect(await terminal.exitCode()).toBe(0)
    expect(await terminal.screen({history: true})).toMatch(/blue-md +MachineDeployment/)
  })

  test('every view fits 80×24 and reads without colour, and looking writes nothing', async () => {
    const writes = fleet.markWrites()
    // Ink draws nothing by itself where CI is set.
    const terminal = await startTop(['--timeout', '60s'], {...options, env: {NO_COLOR: '1', CI: 'true'}})
    await terminal.waitFor(/blue +ready +\S+ +[▁-█]+ +3\/3 +v1\.34/)
    await terminal.waitFor(/^>✗ green .* 1\/2 .*Unschedulable/m)
    expect(await terminal.screen({colours: true})).not.toMatch(/\[3\dm/)
    await terminal.after('2', /^>✗ green-md\S+ +green +ErrorUnschedulable .*Unschedulable/m)
    await terminal.waitFor(/5 machines · ✗ 1 blocked/)
    await terminal.after('3', /^>✗ green-md +1 +0 .*Unschedulable/m)
    await terminal.waitFor(/blue-cp +1 +1 /)
    await terminal.after('4 G', /virtualmachines +infra +watching +\d+s +0\b/)
    await terminal.enter('/clusters !kubevirt management', selected('clusters'))
    await terminal.after('Enter', /Watch of clusters.cluster.x-k8s.io[\s\S]*OBJECTS +2/)
    await terminal.after('Tab Tab', '[1 clusters]')
    await terminal.after('BTab', '[5 hosts]')
    await terminal.after('1', '[1 clusters]')
    await terminal.enter(':ma', '[2 machines]')
    await terminal.enter(':nodes', 'There is no command "nodes"')
    await terminal.after('?', 'Move half a page')
    await terminal.after('G', /q \^c +Quit/)
    await terminal.after('Escape', 'WAITS FOR')
    await terminal.type(':q\r')
    expect(await terminal.exitCode()).toBe(0)
    expect(await writes()).toEqual([])
  })

  test('columns that do not fit are brought in by keys, or by a resize', async () => {
    const terminal = await top('machines')
    expect(await terminal.waitFor('ErrorUnschedulable')).not.toContain('HOST')
    await terminal.after('l Right', /ADDRESS +HOST/)
    await terminal.after('h Left', /CLUSTER +VM/)
    await terminal.resize(170, 30)
    const wide = await terminal.waitFor(/CLUSTER +PHASE +VM +ADDRESS +HOST +NODE +VERSION +AGE +WAITS FOR/)
    expect(wide.split('\n')[29]).toContain('q quit')
    await terminal.resize(20, 5)
    await terminal.waitFor('Too small')
    await terminal.resize(50, 10)
    const narrow = await terminal.waitFor(/^(.*\n){9}.*q quit/)
    // The pane of the selected row takes the other three lines.
    expect(namesIn(narrow, NAME)).toHaveLength(3)
  })

  test('sorting and filtering', async () => {
    const terminal = await top('machines')
    await terminal.waitFor(selected('ErrorUnschedulable'))
    const byName = namesIn(await terminal.after('s', 'NAME↑'), NAME)
    expect(byName).toEqual(byName.toSorted())
    expect(namesIn(await terminal.after('S', 'NAME↓'), NAME)).toEqual(byName.toReversed())
    await terminal.after('>', 'CLUSTER↑')
    await terminal.after('< <', 'worst first')

    await terminal.type('/BLUE !-cpx')
    await terminal.waitFor('3 of 5 machines')
    expect(namesIn(await terminal.after('BSpace Enter', '2 of 5 machines'), /blue-md/)).toHaveLength(2)
    await terminal.after('/ C-w', '3 of 5 machines')
    await terminal.after('C-u', /^5 machines/m)
    await terminal.enter('.*(', 'Nothing matches')
    await terminal.after('Escape', /^5 machines/m)
    expect(namesIn(await terminal.enter('/blocked', '1 of 5'), NAME)).toEqual([machine.stuck])
  })

  test('namespaces are chosen, completed, widened and refused', async () => {
    const terminal = await top('machines')
    await terminal.after('n', /Namespace: ▏ cap/)
    const staging = await terminal.after('s t Tab Enter', machine.redControlPlane)
    expect(staging).toContain('staging @ ')
    expect(staging).not.toContain('blue')
    await terminal.after('0', /all namespaces @ .*\n6 machines/)
    await terminal.after('0', /staging @ .*\n1 machine /)
    await terminal.enter(':ns ..', /"\.\."/)
    await terminal.enter(':ns kube-public', 'No machines in namespace kube-public.')
    await terminal.enter(':pools default', 'blue-cp')
  })

  test('drilling down to the tree, the machines, the YAML and the trace', async () => {
    const terminal = await startTop([], {...options, columns: 100, rows: 40})
    await terminal.waitFor(selected('green.*Unschedulable'))
    await terminal.after('Enter', /Describe Cluster default\/green[\s\S]*VMI\/green-md\S+ +infra/)
    await terminal.after('Escape j', selected('blue'))
    expect(await terminal.after('d', /Cluster\/\S*blue/)).not.toContain(`VMI/${machine.worker}`)
    await terminal.after('u', `VMI/${machine.worker}`)
    await terminal.after('Escape m', '3 of 5 machines · in blue')
    await terminal.after('Escape', '[1 clusters]')
    await terminal.after('3', selected('green-md'))
    await terminal.after('m', /1 of 5 machines.* in green-md/)

    const key = inDefault(machine.stuck)
    const annotate = (annotations) => fleet.management.client.patch(Machines, key, {metadata: {annotations}})
    await annotate({note: '#cloud-config\npassword: hunter2\n'})
    const yaml = await terminal.after('y', 'kind: Machine')
    expect(yaml).toMatch(/note: .*\*\*\*/)
    expect(yaml).not.toContain('hunter2')
    await annotate({note: 'renewed'})
    await terminal.waitFor('note: renewed')
    await terminal.enter('/phase:', 'phase: Provisioning')
    await terminal.enter('/absent-text', 'is not in this text')

    await terminal.after('Escape t', /Watching[\s\S]*virtualmachines/)
    const vm = {namespace: INFRA_NAMESPACE, name: machine.stuck}
    await stageFaults(fleet.infra.client, vm, ['unschedulable', 'no-ip'])
    await terminal.waitFor(/MODIFIED \[infra\][\s\S]*unschedulable,no-ip/)
  })

  test('faults on the infra and workload clusters show live, and p probes now', async () => {
    const terminal = await wideTop('machines', '--interval', '1h', '--timeout', '60s')
    await terminal.waitFor(new RegExp(`${machine.worker}.*host-`))
    await fleet.workload.client.patch(Nodes, {name: machine.worker}, {spec: {unschedulable: true}})
    await terminal.waitFor(new RegExp(`${machine.worker}.*Ready,Cordoned`))
    await fleet.workload.client.patch(Nodes, {name: machine.worker}, {spec: {unschedulable: null}})

    await terminal.after('4', /nodes +workload +default\/blue +- +watching/)
    await terminal.after('1', /blue +ready/)
    await terminal.after('G', selected('blue'))
    const vm = {namespace: INFRA_NAMESPACE, name: machine.blueControlPlane}
    await stageFaults(fleet.infra.client, vm, ['api-down'])
    await fleet.simulators.idle()
    await terminal.after('p', 'Probed blue: down')
    await terminal.waitFor(/^>✗.blue +down +- +[▁-█]×/m)
    await stageFaults(fleet.infra.client, vm, [])
    await fleet.simulators.idle()
    await terminal.after('p', /blue +ready +\S+ +[▁-█]×[▁-█]/)
  })

  test('CPU and memory come from the Nodes, or else from the launcher pods', async () => {
    const metricsCrd = (kind: string, plural: string, scope: string) => {
      const crd: any = define({group: 'metrics.k8s.io', version: 'v1beta1', kind})
      const schema = {openAPIV3Schema: {type: 'object', 'x-kubernetes-preserve-unknown-fields': true}}
      const annotations = {'api-approved.kubernetes.io': 'unapproved, stands in for metrics-server'}
      const spec = {...crd.spec, scope, names: {kind, plural}, versions: [{...crd.spec.versions[0], schema}]}
      return {...crd, metadata: {name: `${plural}.metrics.k8s.io`, annotations}, spec}
    }
    const apiVersion = 'metrics.k8s.io/v1beta1'
    const labels = {'cluster.x-k8s.io/cluster-name': 'blue', 'vm.kubevirt.io/name': machine.worker}
    await fleet.infra.apply([
      metricsCrd('PodMetrics', 'pods', 'Namespaced'),
      {
        ...{apiVersion, kind: 'PodMetrics', metadata: {namespace: INFRA_NAMESPACE, name: 'launcher', labels}},
        containers: [{usage: {cpu: '500m', memory: '1Gi'}}, {usage: {cpu: '20000000n', memory: '1024Ki'}}],
      },
    ])
    expect((await capk(['top', 'machines', '--timeout', '60s'], options)).stdout).toMatch(
      new RegExp(`${machine.worker}.* 520m +1025Mi`),
    )
    await fleet.workload.apply([
      metricsCrd('NodeMetrics', 'nodes', 'Cluster'),
      {apiVersion, kind: 'NodeMetrics', metadata: {name: machine.worker}, usage: {cpu: '2', memory: '3Gi'}},
    ])
    await (await wideTop('machines')).waitFor(new RegExp(`${machine.worker}.* 2000m +3072Mi`))
  })

  test("a MachinePool's row says what its planner waits for", async () => {
    const [pool] = await fleet.management.apply({
      apiVersion: 'cluster.x-k8s.io/v1beta2',
      kind: 'MachinePool',
      metadata: inDefault('blue-pool'),
      spec: {clusterName: 'blue', replicas: 1, providerIDList: ['kubevirt://nowhere']},
    })
    await (await wideTop('pools')).waitFor(/blue-pool +MachinePool .*WaitingForNodes/)
    await fleet.management.delete(pool)
  })

  describe('r', () => {
    const providerKey = () => inDefault(machine.blueControlPlane)
    const finalizers = async () =>
      (await fleet.management.client.get(KubevirtMachines, providerKey()))!.metadata.finalizers
    async function withWriteDue(...flags: string[]) {
      await fleet.management.client.patch(KubevirtMachines, providerKey(), {metadata: {finalizers: null}})
      const terminal = await startTop(['machines', ...flags], {...options, columns: 150, rows: 40})
      await terminal.waitFor('ErrorUnschedulable')
      await terminal.enter('/blue-cp', '1 of 5')
      return terminal
    }

    test('shows the plan, writes nothing after a no or an early yes, and runs it after a yes', async () => {
      const terminal = await withWriteDue()
      const writes = fleet.markWrites()
      await terminal.type('ry')
      expect(await terminal.waitFor('[y/N]')).toMatch(/patch +itself +management +a finalizer must guard/)
      await terminal.after('n', 'Nothing was written.')
      await terminal.after('Escape r', '[y/N]')
      await terminal.after('Enter', 'Nothing was written.')
      expect(await writes()).toEqual([])
      await terminal.after('Escape r', '[y/N]')
      await terminal.after('y', 'Finished.')
      expect(await finalizers()).toEqual([MACHINE_FINALIZER])
    })

    test("is refused by a running controller's Lease", async () => {
      const lease = () => ({
        apiVersion: 'coordination.k8s.io/v1',
        kind: 'Lease',
        metadata: {namespace: 'capk-system', name: 'controller-leader-election-capk'},
        spec: {holderIdentity: 'capk-7d9f8', leaseDurationSeconds: 120, renewTime: microTime(new Date())},
      })
      const terminal = await withWriteDue()
      await fleet.management.apply(lease())
      const writes = fleet.markWrites()
      await terminal.after('r', '[y/N]')
      await terminal.press('y')
      await until('the refusal', async () => {
        await fleet.management.apply(lease())
        return (await terminal.screen()).includes('Finished.')
      })
      const screen = await terminal.screen()
      await fleet.management.delete(lease())
      expect(screen).toContain('capk-7d9f8 holds Lease capk-system/controller-leader-election-capk')
      expect(screen).toMatch(/refused +RivalLive/)
      expect(await writes()).toEqual([])
      expect(await finalizers()).toBeUndefined()
    })

    test("on a pool, plans for that pool's machines", async () => {
      const terminal = await wideTop('pools')
      await terminal.waitFor(selected('green-md.*Unschedulable'))
      const plan = await terminal.after('r', '[y/N]')
      expect(plan).toContain(`kubevirtmachine/${machine.stuck}`)
      expect(plan).not.toMatch(/green-cp|blue/)
    })

    test('asks again before a disruption, and drains nothing after a no', async () => {
      const key = {namespace: INFRA_NAMESPACE, name: machine.worker}
      const isCordoned = async () =>
        (await fleet.workload.client.get(Nodes, {name: machine.worker}))!.spec!.unschedulable
      await evict(fleet.infra.client, key)
      const {uid} = (await fleet.infra.client.get(VirtualMachineInstances, key))!.metadata
      const terminal = await startTop(['machines'], {...options, columns: 150, rows: 50})
      await terminal.waitFor('ErrorUnschedulable')
      await terminal.enter(`/${machine.worker}`, '1 of 5')
      const question = /drain its Node and then restart its VM, because[^?]*\?\s\[y\/N]/
      const writes = fleet.markWrites()

      await terminal.after('r', /now, on context.*\[y\/N]/)
      await terminal.after('y', question)
      expect(await terminal.after('n', 'Finished.')).toMatch(/refused +DisruptionNotAllowed/)
      expect((await writes()).filter(({cluster}) => cluster !== 'management')).toEqual([])
      expect(await isCordoned()).toBeFalsy()

      await terminal.after('Escape r', /now, on context.*\[y\/N]/)
      await terminal.after('y', question)
      await terminal.after('y', 'Finished.')
      expect(await isCordoned()).toBe(true)
      await expect
        .poll(async () => (await fleet.infra.client.get(VirtualMachineInstances, key))?.metadata.uid)
        .not.toBe(uid)
      // The tests after this one expect the machine to be well again.
      await capk(['reconcile', `machine/${machine.worker}`, '--wait', '--allow-disruption'], options)
    })

    test('shows a command that leads to the same cluster as the same user', async () => {
      const terminal = await startTop(['pools', '--as', 'a b', '--as-group', 'system:masters'], {
        ...options,
        columns: 220,
        rows: 40,
      })
      await terminal.waitFor(selected('green-md.*Unschedulable'))
      expect(await terminal.after('r', '[y/N]')).toMatch(
        /kubectl capk reconcile machines .* --context=\S+ '--as=a b' --as-group=system:masters --dry-run/,
      )
    })

    test('is not there with --read-only', async () => {
      const terminal = await withWriteDue('--read-only')
      expect(await terminal.waitFor('read-only')).not.toContain('reconcile')
      // Had r opened a page, y would not open the YAML.
      await terminal.after('r y', 'kind: Machine')
      expect(await terminal.after('?', 'Quit')).not.toContain('Reconcile')
    })
  })

  test('loading, failed and stale look different, and each passes by itself', async () => {
    const proxy = closedAfterTest(await startFaultProxy(fleet.management))
    const kubeconfig = fleet.management.product.kubeconfigWith({server: proxy.url})
    proxy.goSilent()
    const env = {HTTP2_READ_IDLE_TIMEOUT_SECONDS: '2', HTTP2_PING_TIMEOUT_SECONDS: '2'}
    const terminal = await startTop(['machines', '--request-timeout', '0'], {kubeconfig, env})
    await terminal.waitFor('Loading the machines…')
    await proxy.goDown()
    await terminal.waitFor('✗ Cannot read the machines')
    await proxy.restore()
    expect(await terminal.waitFor('ErrorUnschedulable')).not.toContain('STALE')

    proxy.goSilent()
    const stale = await terminal.waitFor(/! STALE for \d+s/)
    expect(Number(/STALE for (\d+)s/.exec(stale)![1])).toBeGreaterThanOrEqual(2)
    await terminal.waitFor(/(^[> ].~(blue|green).*\n){5}/m)
    await terminal.waitFor(/✗~green-md.*ErrorUnschedulable/)
    await proxy.restore()
    proxy.cutAll()
    await terminal.waitFor(/^(?![\s\S]*STALE)[\s\S]*✗ green-md/)
    await terminal.after('4', /^...machines +management +watching +\w+ +[1-9]/m)
  })

  describe('the terminal is given back', () => {
    const state = async ({tmux}) =>
      (await tmux('display', '-p', '#{alternate_on} #{cursor_flag} #{wrap_flag}')).trim()
    async function underShell(preload = '') {
      const script = join(fleet.folder, 'preload.cjs')
      writeFileSync(script, preload)
      const command = `before=$(stty -g); echo earlier; sh -c 'echo $$ >"$0.pid"; exec node -r "$0" "$1" top pools' "$0" "$1"
        echo "exit $?"; [ "$before" = "$(stty -g)" ] && echo restored`
      const terminal = closedAfterTest(
        await startInTerminal(['/bin/sh', '-c', command, script, join(ROOT, 'bin/run.js')], options),
      )
      await terminal.waitFor('blue-md')
      expect(await state(terminal)).toBe('1 0 0')
      return {
        ...terminal,
        kill: (signal) => process.kill(Number(readFileSync(`${script}.pid`, 'utf8')), signal),
      }
    }

    test.each([
      ['q', (terminal) => terminal.press('q')],
      ['Ctrl-C', (terminal) => terminal.press('C-c')],
      ['SIGTERM', (terminal) => terminal.kill('SIGTERM')],
      ['SIGQUIT', (terminal) => terminal.kill('SIGQUIT')],
      ['SIGHUP', (terminal) => terminal.kill('SIGHUP')],
    ])('on %s', async (_, stop) => {
      const terminal = await underShell()
      await stop(terminal)
      expect((await terminal.waitFor('restored')).trim()).toBe('earlier\nexit 0\nrestored')
      expect(await state(terminal)).toBe('0 1 1')
    })

    test('after keys that Ink has no name for', async () => {
      const terminal = await underShell()
      await terminal.type('\u001b[1;5P\u001b[27;5;13~4')
      await terminal.waitFor('[4 watches]')
      await terminal.press('q')
      expect(await terminal.waitFor('restored')).toContain('exit 0')
    })

    test('on a crash, whose message stays', async () => {
      const terminal = await underShell("process.on('SIGUSR2', () => { throw new Error('staged crash') })")
      terminal.kill('SIGUSR2')
      expect(await terminal.waitFor('restored')).toMatch(/earlier[\s\S]*staged crash[\s\S]*exit 1/)
      expect(await state(terminal)).toBe('0 1 1')
    })

    test('on Ctrl-Z, and taken again on fg', async () => {
      const terminal = closedAfterTest(await startInTerminal(['/bin/sh', '-i'], options))
      await terminal.type('kubectl capk top pools\r')
      await terminal.waitFor('blue-md')
      await terminal.press('C-z')
      await terminal.waitFor(/Stopped|Suspended/)
      expect(await state(terminal)).toBe('0 1 1')
      await terminal.type('fg\r')
      await terminal.waitFor('blue-md')
      await terminal.press('4')
      await terminal.waitFor('[4 watches]')
    })
  })
})
