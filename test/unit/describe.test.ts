import fc from 'fast-check'
import {describe, expect, test} from 'vitest'
import {machineWait} from '../../src/fleet/machine-wait.js'
import {Commands} from '../../src/fleet/next-command.js'
import {nearMatchWait} from '../../src/fleet/node-wait.js'
import {Nodes} from '../../src/model/core.js'
import {absent, present, unknown} from '../../src/model/seen.js'
import {descriptionLines} from '../../src/print/describe-lines.js'
import {widthOf} from '../../src/print/terminal-text.js'
import {kubectlFlagsOf} from '../../src/services/connection.js'

const now = new Date('2026-01-01T12:00:00Z')
const minutesAgo = (minutes) => new Date(now.getTime() - minutes * 60_000).toISOString()
const workload = {role: 'workload', cluster: {namespace: 'a', name: 'blue'}} as const
const CAPK = 'infrastructure.cluster.x-k8s.io'

/** A ready machine, with `change` applied to its objects. */
function waitAfter(change, held = {}) {
  const metadata = () => ({namespace: 'a', name: 'w', labels: {'cluster.x-k8s.io/cluster-name': 'blue'}})
  const ready = () => [{type: 'Ready', status: 'True'}]
  const providerID = 'kubevirt://w'
  const labels = {
    'capk.cluster.x-k8s.io/kubevirt-machine-name': 'w',
    'capk.cluster.x-k8s.io/kubevirt-machine-namespace': 'a',
  }
  const ownerReferences = [{apiVersion: 'cluster.x-k8s.io/v1beta2', kind: 'Machine', name: 'w', uid: '1'}]
  const initialization = {infrastructureProvisioned: true}
  const objects: any = {
    machine: {
      metadata: metadata(),
      spec: {
        clusterName: 'blue',
        providerID,
        bootstrap: {dataSecretName: 'w'},
        infrastructureRef: {apiGroup: CAPK, kind: 'KubevirtMachine', name: 'w'},
      },
      status: {nodeRef: {name: 'w'}, initialization},
    },
    cluster: {metadata: {namespace: 'a', name: 'blue'}, spec: {}, status: {initialization}},
    kubevirtCluster: {metadata: metadata()},
    kubevirtMachine: {
      metadata: {...metadata(), ownerReferences},
      spec: {providerID},
      status: {ready: true, nodeupdated: true},
    },
    vm: {metadata: {...metadata(), labels}, spec: {runStrategy: 'Always'}, status: {}},
    instance: {
      metadata: metadata(),
      spec: {},
      status: {conditions: ready(), interfaces: [{name: 'default', ipAddress: '127.0.0.9'}]},
    },
    node: {metadata: {name: 'w'}, spec: {providerID}, status: {conditions: ready()}},
  }
  change(objects)
  const {machine, ...rest} = objects
  const seen = Object.fromEntries(Object.entries(rest).map(([name, object]) => [name, present(object)]))
  return machineWait({machine, ...seen, ...held}, now)
}

describe('what a machine waits for', () => {
  test('a ready one waits for nothing, whichever of its objects are held', () => {
    const kinds = ['cluster', 'kubevirtCluster', 'kubevirtMachine', 'vm', 'instance', 'node']
    const waitWithout = (unheld) =>
      waitAfter(() => {}, Object.fromEntries(unheld.map((kind) => [kind, undefined])))
    fc.assert(
      fc.property(fc.subarray(kinds), (unheld) => waitWithout(unheld) === undefined),
      {seed: 7, numRuns: 300},
    )
  })

  test.each([
    [{printableStatus: 'ErrorPvcNotFound'}, 'Always', 'VolumeNotFound', 'blocked'],
    [{printableStatus: 'Paused'}, 'Always', 'VMPaused', 'blocked'],
    [{printableStatus: 'Stopped'}, 'Halted', 'VMStopped', 'blocked'],
    [{printableStatus: 'Stopped'}, 'Always', 'VMNotReady', 'waiting'],
    [
      {printableStatus: 'Starting', conditions: [{type: 'Failure', status: 'True', message: 'quota'}]},
      'Always',
      'VMStartFailed',
      'blocked',
    ],
  ])('a VM with %j and run strategy %s is %s', (status, runStrategy, reason, severity) => {
    const wait = waitAfter(({vm}) => Object.assign(vm, {status, spec: {runStrategy}}), {instance: absent})
    expect(wait).toMatchObject({reason, severity})
  })

  test('a pause is first, but hides no fault', () => {
    const paused = (printableStatus) =>
      waitAfter(
        ({cluster, vm}) => {
          cluster.spec.paused = true
          vm.status = {printableStatus}
        },
        {instance: absent},
      )
    expect(paused('Starting')).toMatchObject({reason: 'Paused', message: expect.stringContaining('Starting')})
    expect(paused('CrashLoopBackOff')).toMatchObject({reason: 'CrashLoop'})
  })

  test.each([
    [1, 'waiting'],
    [6, 'blocked'],
  ])('a finalizer that has held a deletion for %i minutes is %s', (minutes, severity) => {
    const going = {deletionTimestamp: minutesAgo(minutes), finalizers: ['example.com/audit']}
    const wait = waitAfter(({machine}) => Object.assign(machine.metadata, going), {kubevirtMachine: absent})
    expect(wait).toMatchObject({reason: 'FinalizerHeld', severity, since: going.deletionTimestamp})
  })

  test('a hook before the drain is named, and one after it only once there is nothing to drain', () => {
    const hooked = (stage, held?) =>
      waitAfter(
        ({machine}) =>
          Object.assign(machine.metadata, {
            deletionTimestamp: minutesAgo(1),
            annotations: {[`pre-${stage}.delete.hook.machine.cluster.x-k8s.io/x`]: ''},
          }),
        held,
      )?.reason
    expect([hooked('drain'), hooked('terminate'), hooked('terminate', {node: absent})]).toEqual([
      'DeletionHook',
      'Draining',
      'DeletionHook',
    ])
  })

  test('an object that cannot be read is never taken for a missing one', () => {
    for (const kind of ['kubevirtMachine', 'cluster', 'kubevirtCluster', 'vm', 'instance', 'node'])
      expect(
        waitAfter(() => {}, {[kind]: unknown('forbidden', 'No.')}),
        kind,
      ).toMatchObject({reason: 'Forbidden', severity: 'unknown'})
  })
})

test.each([
  ['kubevirt://w', 'KubeVirt://W', 'letter case'],
  ['kubevirt://w', 'kubevirt:///w/', 'slashes'],
  ['kubevirt://w', 'kubevirt://tenants/w', 'before the last slash'],
  ['azure:///a/0', 'azure:///b/0', undefined],
  ['kubevirt://w-1', 'kubevirt://w-2', undefined],
])('%s against %s differs in: %s', (wanted, providerID, difference) => {
  const wait = nearMatchWait(workload, [wanted], [{metadata: {name: 'n'}, spec: {providerID}}])
  expect(wait?.message).toEqual(difference && expect.stringContaining(difference))
})

test('a suggested command keeps the context, leaves out the token and quotes names', () => {
  const commands = new Commands(kubectlFlagsOf({context: 'my prod', token: 'secret', env: {}}))
  expect(commands.on({cluster: workload, resource: Nodes, key: {name: "it's $HOME"}}, 'describe')).toBe(
    `kubectl describe 'nodes/it'\\''s $HOME' --kubeconfig <(kubectl get secret/blue-kubeconfig -n a -o 'go-template={{.data.value|base64decode}}' '--context=my prod')`,
  )
})

test('a suggested command can connect as its user did', () => {
  const request = {
    server: 'https://localhost:1',
    certificateAuthority: 'ca',
    clientKey: 'key',
    asUid: '7',
    insecureSkipTlsVerify: false,
    env: {},
  }
  expect(kubectlFlagsOf(request)).toEqual([
    '--server=https://localhost:1',
    '--as-uid=7',
    '--certificate-authority=ca',
    '--client-key=key',
  ])
})

describe('the lines', () => {
  const place = (name) => ({cluster: 'infra', kind: 'Machine', namespace: 'a', name}) as const
  const description = (name, message): any => ({
    tree: [{...place(name), health: 'blocked', summary: message, children: []}],
    blockers: [
      {
        subject: place(name),
        at: place(name),
        reason: name,
        message,
        severity: 'blocked',
        next: message,
        evidence: [{source: 'event', of: place(name), title: name, message}],
      },
    ],
    notices: [message],
  })
  const texts = (...args: Parameters<typeof descriptionLines>) =>
    descriptionLines(...args).map((line) => line.map(({text}) => text).join(''))

  test('fit any width and carry no control character', () => {
    const text = fc.string({
      unit: fc.constantFrom('a', ' ', '\n', '\u001b', '\u202e', '界', '😀'),
      maxLength: 300,
      size: 'max',
    })
    const fit = (name, message, width) =>
      texts(description(name, message), {width, now}).every(
        (line) => widthOf(line) <= width && !/[\p{Cc}\u202e]/u.test(line),
      )
    fc.assert(fc.property(text, text, fc.integer({min: 20, max: 140}), fit), {seed: 7, numRuns: 40})
  })

  test('hold the whole of a 30 KB message, unless they are to be brief', () => {
    const long = {...description('w', `${'界 word\n'.repeat(3000)}END`), notices: []}
    expect(texts(long, {width: 80, now})).toContain('  END')
    long.blockers[0].next = 'kubectl'
    expect(texts(long, {width: 80, now, isBrief: true}).length).toBeLessThan(30)
  })

  test('fold ready clusters, and machines that are stuck alike', () => {
    const node = (kind, name, health, children = []) => ({
      ...place(name),
      kind,
      health,
      summary: '',
      reason: health === 'ready' ? undefined : 'Stuck',
      children,
    })
    const machines: any = ['a', 'b', 'c', 'd'].map((name) => node('Machine', name, 'blocked'))
    const tree = [
      node('Cluster', 'x', 'ready'),
      node('Cluster', 'y', 'blocked', machines),
      node('Cluster', 'z', 'ready'),
    ]
    const names = (unfold) =>
      texts({tree, blockers: [], notices: []} as any, {now, unfold}).map((line) => line.split(/ +infra/)[0])
    expect(names(false)).toEqual([
      '✓ 2 ready Clusters',
      '✗ Cluster/y in a',
      '├ ✗ Machine/a',
      '└ ✗ 3 more Machines',
    ])
    expect(names(true)).toHaveLength(7)
  })
})
