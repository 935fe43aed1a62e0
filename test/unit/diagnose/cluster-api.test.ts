import {describe, expect, test} from 'vitest'
import {ago, CAPI, condition, flatten, object, TestFleet} from './fleet.js'

const fresh = () => new TestFleet()
const HOOK = 'delete.hook.machine.cluster.x-k8s.io'
const deletingAt = (stage, message?, name = 'w0') =>
  fresh()
    .deleting(`Machine/${name}`)
    .set(`Machine/${name}`, condition('Deleting', 'True', stage, message))
const withKcpHook = (fleet) =>
  fleet.patch('Machine/cp', {metadata: {annotations: {[`pre-terminate.${HOOK}/kcp-cleanup`]: ''}}})
const pod = (name, labels = {}, rest = {}) =>
  object('v1', 'Pod', name, {
    metadata: {namespace: 'default', labels, ...rest},
    spec: {nodeName: 'w0'},
    status: {phase: 'Running'},
  })
const budget = (app) =>
  object('policy/v1', 'PodDisruptionBudget', app, {
    metadata: {namespace: 'default'},
    spec: {selector: {matchExpressions: [{key: 'app', operator: 'In', values: [app]}]}},
    status: {disruptionsAllowed: 0, currentHealthy: 1, desiredHealthy: 1},
  })
const rule = (name, drain, app, machines?) =>
  object(CAPI, 'MachineDrainRule', name, {spec: {drain, machines, pods: [{selector: {matchLabels: {app}}}]}})
const draining = () => deletingAt('DrainingNode')
const legacy = (...conditions) => ({status: {deprecated: {v1beta1: {conditions}}}})
const error = (type, reason, message) => ({...condition(type, 'False', reason, message), severity: 'Error'})

/** The control plane becomes one of a kind that we have never heard of, without Machines. */
function hosted(status, {isManaged = true} = {}) {
  return fresh()
    .remove('Machine/cp', 'KubevirtMachine/cp', 'KubeadmControlPlane/blue', 'Node/cp')
    .patch('Cluster/blue', {spec: {controlPlaneRef: {apiGroup: 'example.com', kind: 'OddControlPlane'}}})
    .patch('KubevirtCluster/blue', {
      metadata: {annotations: isManaged ? {'cluster.x-k8s.io/managed-by': 'odd'} : {}},
    })
    .add(object('example.com/v1', 'OddControlPlane', 'blue', {spec: {replicas: 2}, status}))
}

test.each<[string, () => TestFleet, RegExp]>([
  [
    "a Cluster's own condition",
    () => fresh().set('Cluster/blue', condition('Available', 'False', 'NotAvailable', '* Gate: closed')),
    /^blocked NotHealthy: Cluster blue reports Available=False: Gate: closed/,
  ],
  [
    'one that has only just turned',
    () => fresh().set('Cluster/blue', condition('Available', 'False', 'NotAvailable', '', 1)),
    /^waiting NotHealthy/,
  ],
  [
    "v1beta1's corner for new conditions",
    () =>
      fresh().patch('Cluster/blue', {
        status: {v1beta2: {conditions: [condition('RemoteConnectionProbe', 'False')]}},
      }),
    /RemoteConnectionProbe=False/,
  ],
  [
    "v1beta2's corner for old ones",
    () => fresh().patch('KubeadmConfig/w0', legacy(error('DataSecretAvailable', 'Failed', 'no CA'))),
    /^blocked ReportedError: KubeadmConfig w0 .*no CA/,
  ],
  [
    'a hosted control plane that is down',
    () => hosted({conditions: [condition('Available', 'False', 'Down', 'no etcd')]}),
    /^blocked NotHealthy: OddControlPlane blue .*no etcd/,
  ],
  [
    'one that is degraded',
    () => hosted({conditions: [condition('Available'), condition('Degraded', 'True', 'Pods')]}),
    /Degraded=True/,
  ],
  ['one that only counts', () => hosted({replicas: 2}), /NotHealthy: .*0 of 2 replicas ready/],
  ['one that says it is not ready', () => hosted({ready: false}), /NotHealthy: .*not ready/],
  ['one that says nothing', () => hosted(undefined), /NotHealthy: .*0 of 2/],
  [
    'a Machine that core gave up on',
    () => fresh().patch('Machine/w0', {status: {failureMessage: 'evicted'}}),
    /^blocked MachineFailed: .*evicted/,
  ],

  [
    'a missing ClusterClass',
    () => fresh().patch('Cluster/blue', {spec: {topology: {classRef: {name: 'big'}}}}),
    /^blocked ClusterClassNotFound: ClusterClass big/,
  ],
  [
    'a topology that fails',
    () =>
      fresh().set(
        'Cluster/blue',
        condition('TopologyReconciled', 'False', 'ReconcileFailed', 'bad variable'),
      ),
    /^blocked TopologyFailed: .*bad variable/,
  ],
  [
    'a topology on its way',
    () => fresh().set('Cluster/blue', condition('TopologyReconciled', 'False', 'ClusterUpgrading')),
    /^waiting TopologyPending/,
  ],
  [
    'a missing KubevirtCluster',
    () => fresh().remove('KubevirtCluster/blue'),
    /^blocked KubevirtClusterNotFound/,
  ],
  [
    'a missing control plane',
    () => fresh().remove('KubeadmControlPlane/blue'),
    /^blocked ControlPlaneNotFound/,
  ],
  [
    'a missing KubevirtMachine',
    () => fresh().remove('KubevirtMachine/w0'),
    /^blocked KubevirtMachineNotFound: KubevirtMachine w0, which Machine w0/,
  ],
  [
    'a missing bootstrap config',
    () => fresh().remove('KubeadmConfig/w0'),
    /^blocked ReferenceNotFound: KubeadmConfig w0/,
  ],
  [
    'a missing MachineSet',
    () => fresh().remove('MachineSet/md-1'),
    /^blocked ReferenceNotFound: MachineSet md-1/,
  ],
  ['a missing Cluster', () => fresh().remove('Cluster/blue'), /^blocked ClusterNotFound/],

  [
    'too few Machines',
    () => fresh().patch('MachineDeployment/md', {spec: {replicas: 3}}),
    /^blocked WaitingForMachines: .*1 of 3 Machines/,
  ],
  [
    'a template that cannot be cloned',
    () =>
      fresh().patch(
        'MachineSet/md-1',
        legacy(error('MachinesCreated', 'BootstrapTemplateCloningFailed', 'is invalid')),
      ),
    /^blocked MachineCreateFailed: MachineSet md-1 .*is invalid/,
  ],
  [
    'a preflight check',
    () =>
      fresh().set(
        'MachineSet/md-1',
        condition('ScalingUp', 'True', 'ScalingUp', 'is blocked because:\n* version skew', 5),
      ),
    /^waiting PreflightBlocked: .*version skew/,
  ],
  [
    'a rollout',
    () =>
      fresh().set(
        'MachineDeployment/md',
        condition('RollingOut', 'True', 'RollingOut', '', 5),
        condition('MachinesReady', 'Unknown'),
      ),
    /^waiting RollingOut/,
  ],
  [
    'a long rollout that still makes machines',
    () =>
      fresh()
        .set('MachineDeployment/md', condition('RollingOut', 'True', 'RollingOut', '', 300))
        .patch('Machine/w0', {metadata: {creationTimestamp: ago(4)}}),
    /^waiting RollingOut/,
  ],
  [
    'a rollout that has stalled',
    () => fresh().set('MachineDeployment/md', condition('RollingOut', 'True', 'RollingOut', '', 300)),
    /^blocked RollingOut/,
  ],
  [
    'remediation that is withheld',
    () =>
      fresh().add(
        object(CAPI, 'MachineHealthCheck', 'hc', {
          spec: {clusterName: 'blue'},
          status: {conditions: [condition('RemediationAllowed', 'False', 'TooManyUnhealthy')]},
        }),
      ),
    /^blocked RemediationWithheld: MachineHealthCheck hc/,
  ],
  [
    'a static pod',
    () =>
      fresh()
        .set('Machine/cp', condition('SchedulerPodHealthy', 'False', 'Failed'))
        .addToWorkload(
          object('v1', 'Pod', 'kube-scheduler-cp', {
            metadata: {namespace: 'kube-system'},
            status: {containerStatuses: [{name: 's', state: {waiting: {reason: 'ErrImagePull'}}}]},
          }),
        ),
    /^blocked ControlPlanePodUnhealthy: Pod kube-system\/kube-scheduler-cp .*ErrImagePull/,
  ],
  [
    'an etcd member',
    () => fresh().set('Machine/cp', condition('EtcdMemberHealthy', 'False', 'NotHealthy', 'NOSPACE')),
    /^blocked EtcdUnhealthy: .*NOSPACE/,
  ],

  [
    'a hook before the drain',
    () =>
      fresh()
        .deleting('Machine/w0')
        .patch('Machine/w0', {metadata: {annotations: {[`pre-drain.${HOOK}/backup`]: ''}}}),
    /^blocked DeletionHook: .*\/backup/,
  ],
  [
    'a drain',
    () => deletingAt('DrainingNode', 'Drain not completed yet'),
    /^blocked Draining: .*not completed/,
  ],
  [
    'a budget',
    () => draining().addToWorkload(pod('db-0', {app: 'db'}), budget('db'), budget('web')),
    /^blocked DrainBlocked: PodDisruptionBudget default\/db .*keeps db-0/,
  ],
  [
    'a pod that is waited for, beside a skipped one with a budget',
    () =>
      draining()
        .addToWorkload(
          pod('db-0', {app: 'db', 'cluster.x-k8s.io/drain': 'skip'}),
          budget('db'),
          pod('job', {'cluster.x-k8s.io/drain': 'wait-completed'}),
        )
        .deleting('Machine/w0', 90),
    /^blocked DrainWaitsForPod: .*Pod default\/job to complete, as its label/,
  ],
  [
    'the same by MachineDrainRules',
    () =>
      draining()
        .addToWorkload(pod('db-0', {app: 'db'}), budget('db'), pod('job', {app: 'job'}))
        .add(rule('a', {behavior: 'Skip'}, 'db'), rule('b', {behavior: 'WaitCompleted'}, 'job')),
    /DrainWaitsForPod: .*default\/job .*MachineDrainRule b/,
  ],
  [
    'a rule for other machines',
    () =>
      draining()
        .addToWorkload(pod('db-0', {app: 'db'}), budget('db'))
        .add(rule('a', {behavior: 'Skip'}, 'db', [{selector: {matchLabels: {gpu: 'yes'}}}])),
    /DrainBlocked/,
  ],
  [
    'a budget of a later batch',
    () =>
      draining()
        .addToWorkload(pod('db-0', {app: 'db'}), budget('db'), pod('web'))
        .add(rule('a', {behavior: 'Drain', order: 100}, 'db')),
    /^blocked Draining/,
  ],
  [
    "a pod's finalizer",
    () =>
      draining().addToWorkload(pod('web', {}, {deletionTimestamp: ago(50), finalizers: ['example.com/x']})),
    /^blocked PodHeld: .*example.com\/x/,
  ],
  [
    "a control-plane Machine's volumes, and not its hook",
    () =>
      withKcpHook(deletingAt('WaitingForVolumeDetach', '', 'cp')).patch('Node/cp', {
        status: {volumesAttached: [{name: 'csi^pvc-7'}]},
      }),
    /^blocked WaitingForVolumeDetach: (?!.*kcp-cleanup).*pvc-7/,
  ],
  [
    'the same in old conditions',
    () =>
      withKcpHook(fresh().deleting('Machine/cp')).patch(
        'Machine/cp',
        legacy(condition('VolumeDetachSucceeded', 'False')),
      ),
    /WaitingForVolumeDetach/,
  ],
  [
    "the control plane's own turn",
    () => withKcpHook(deletingAt('WaitingForPreTerminateHook', 'hooks: kcp-cleanup', 'cp')),
    /^blocked WaitingForEtcdRemoval: (?!.*kcp-cleanup)/,
  ],
  [
    'the deepest of several finalizers',
    () =>
      fresh()
        .deleting('Machine/w0')
        .deleting('KubevirtMachine/w0', 60, ['k'])
        .deleting('VirtualMachine/w0', 60, ['example.com/backup']),
    /^blocked FinalizerHeld: The deletion of VM a\/w0 .*example.com\/backup/,
  ],
  [
    "a deleting Cluster's control plane",
    () =>
      hosted({})
        .deleting('Cluster/blue', 60, ['cluster.cluster.x-k8s.io'])
        .deleting('OddControlPlane/blue', 60, ['example.com/teardown']),
    /^blocked FinalizerHeld: The deletion of OddControlPlane blue .*example.com\/teardown/,
  ],

  [
    'a hosted control plane without managed-by',
    () => hosted({readyReplicas: 2}, {isManaged: false}),
    /^blocked ServiceSelectsNothing: Service a\/blue-lb .*managed-by/,
  ],
])('%s', (_, fleet, said) => {
  expect(fleet().why().said).toEqual([expect.stringMatching(said)])
})

test('a missing template holds up each of its users, as one cause', () => {
  const {blockers} = fresh().remove('KubevirtMachineTemplate/small').why()
  expect(blockers.map(({reason, cause}) => `${reason} ${cause.id}`)).toEqual([
    'ReferenceNotFound 1',
    'ReferenceNotFound 1',
  ])
  expect(blockers[0].next).toBe('kubectl get kubevirtmachinetemplates.infrastructure.cluster.x-k8s.io -n a')
})

test('an external etcd is not looked at, and a stacked one has to be', () => {
  const fleet = fresh().set('KubeadmControlPlane/blue', condition('EtcdClusterHealthy', 'Unknown'))
  expect(fleet.why().exit).toBe(1)
  fleet.patch('KubeadmControlPlane/blue', {
    spec: {kubeadmConfigSpec: {clusterConfiguration: {etcd: {external: {}}}}},
  })
  expect(fleet.why().exit).toBe(0)
})

test('a False of unknown meaning beside Available is not ticked, and is a notice', () => {
  const {blockers, notices, tree} = hosted({
    readyReplicas: 2,
    conditions: [condition('Available'), condition('Quorate', 'False')],
  }).why()
  expect(blockers).toEqual([])
  expect(notices).toEqual([expect.stringContaining('OddControlPlane blue reports Quorate=False')])
  expect(flatten(tree).find(({kind}) => kind === 'OddControlPlane').health).toBe('waiting')
})

describe("a group's symptoms", () => {
  const unavailable = (minutes) =>
    fresh()
      .starting('w0', 1)
      .set('MachineDeployment/md', condition('Available', 'False', 'NotAvailable', '', minutes))

  test('are left to its machines', () => {
    expect(unavailable(60).why().said).toEqual([expect.stringMatching(/^waiting VMNotReady/)])
  })

  test('count once one young machine after another has failed for hours', () => {
    expect(unavailable(600).why().said).toEqual([
      expect.stringMatching(/^blocked NotHealthy: MachineDeployment/),
      expect.stringMatching(/^waiting/),
    ])
  })
})

describe('a pause', () => {
  const paused = (fleet) => fleet.patch('Cluster/blue', {spec: {paused: true}})

  test('is named once for a healthy cluster', () => {
    expect(paused(fresh()).why().said).toEqual([expect.stringMatching(/^waiting Paused: Cluster blue/)])
  })

  test("explains a controller's wait, however old", () => {
    const {said, exit} = paused(fresh().withoutVm()).why()
    expect(said).toContainEqual(expect.stringMatching(/Behind that: VM a\/w0 does not exist yet/))
    expect(exit).toBe(3)
  })

  test('hides no fault', () => {
    expect(paused(fresh().remove('KubevirtMachine/w0')).why().said[0]).toMatch(
      /^blocked KubevirtMachineNotFound/,
    )
  })
})

test('--stuck-after replaces each limit, keeps the cause, and frees nothing that can never pass', () => {
  const young = fresh().starting('w0', 2)
  expect(young.why({stuckAfterMs: 60_000}).said).toEqual([young.why().said[0].replace('waiting', 'blocked')])
  expect(fresh().starting().why({stuckAfterMs: 7_200_000}).exit).toBe(3)
  expect(fresh().remove('KubevirtMachine/w0').why({stuckAfterMs: 1e9}).exit).toBe(1)
})

test('where the probe says down, a person is needed', () => {
  const probe = () => ({status: 'down', cause: 'not-ready', message: '/readyz fails: etcd.'})
  expect(fresh().why({}, {probe}).said).toEqual([
    'blocked APIServerDown: The API server of Cluster blue is down: /readyz fails: etcd.',
  ])
})

describe('a controller', () => {
  const PROVIDER = ['capk-system', 'controller-leader-election-capk'] as const
  const installed = (namespace, provider, rest) => {
    const labels = {'cluster.x-k8s.io/provider': provider}
    return object('apps/v1', 'Deployment', 'manager', {
      metadata: {namespace, labels},
      spec: {selector: {matchLabels: labels}, ...rest},
    })
  }

  test('that is down is only a notice while nothing waits for it', () => {
    expect(
      fresh()
        .lease(...PROVIDER, 60)
        .why(),
    ).toMatchObject({said: [], notices: [expect.stringMatching(/controller is down.*1h ago/)]})
  })

  test('that is down is the cause where the move is its own, with its pod and a way on', () => {
    const crashing = object('v1', 'Pod', 'manager-x', {
      metadata: {namespace: 'capk-system', labels: {'cluster.x-k8s.io/provider': 'infrastructure-kubevirt'}},
      status: {containerStatuses: [{name: 'm', state: {waiting: {reason: 'CrashLoopBackOff'}}}]},
    })
    const {blockers} = fresh()
      .withoutVm()
      .lease(...PROVIDER, 60)
      .add(installed('capk-system', 'infrastructure-kubevirt', {}), crashing)
      .why()
    expect(blockers).toMatchObject([
      {
        reason: 'ControllerDown',
        message: expect.stringMatching(
          /VM a\/w0 does not exist yet.*pod manager-x does not run: CrashLoopBackOff/,
        ),
        next: 'kubectl get pods -n capk-system; kubectl capk reconcile cluster/blue -n a',
      },
    ])
  })

  test('without a Lease is absent, unless its Deployment shows it to be down', () => {
    const fleet = fresh().withoutVm().remove(`Lease/${PROVIDER[1]}`)
    expect(fleet.why().said).toEqual([expect.stringContaining('ControllerAbsent')])
    fleet.add(installed('capk-system', 'infrastructure-kubevirt', {replicas: 0}))
    expect(fleet.why().said).toEqual([expect.stringMatching(/ControllerDown: .*scaled to zero/)])
  })

  test.each([
    [
      'capi-system',
      'controller-leader-election-capi',
      () => fresh().patch('MachineDeployment/md', {spec: {replicas: 2}}),
    ],
    [
      'capi-kubeadm-control-plane-system',
      'kubeadm-control-plane-manager-leader-election-capi',
      () => fresh().patch('KubeadmControlPlane/blue', {spec: {replicas: 3}}),
    ],
    [
      'capi-kubeadm-bootstrap-system',
      'kubeadm-bootstrap-manager-leader-election-capi',
      () =>
        fresh()
          .withoutVm()
          .patch('Machine/w0', {spec: {bootstrap: {dataSecretName: null}}}),
    ],
    [
      'capi-kubeadm-bootstrap-system',
      'kubeadm-bootstrap-manager-leader-election-capi',
      () =>
        fresh().patch(
          'MachineSet/md-1',
          legacy(
            error(
              'MachinesCreated',
              'CloningFailed',
              'failed calling webhook "validation.kubeadmconfig.bootstrap.cluster.x-k8s.io"',
            ),
          ),
        ),
    ],
  ])('in %s is blamed for its own work', (namespace, name, fleet) => {
    expect(fleet().lease(namespace, name, 0).why().blockers[0].reason).not.toMatch(/^Controller/)
    expect(fleet().lease(namespace, name, 60).why().blockers).toMatchObject([
      {reason: 'ControllerDown', at: {kind: 'Lease', name}},
    ])
  })

  test("in the cluster's own namespace is not hidden by a neighbour's", () => {
    expect(fresh().withoutVm().lease('a', PROVIDER[1], 60).why().blockers).toMatchObject([
      {reason: 'ControllerDown', at: {namespace: 'a'}},
    ])
  })
})

describe('an upgrade that was deferred three days ago', () => {
  const DAYS = 3 * 24 * 60
  const deferred = (reason, message = 'MachineDeployment(s) md rollout and upgrade to version v2 on hold.') =>
    fresh().set('Cluster/blue', condition('TopologyReconciled', 'False', reason, message, DAYS))
  const annotated = (fleet, name) => {
    const metadata = {annotations: {[`topology.cluster.x-k8s.io/${name}`]: ''}}
    return fleet.patch('Cluster/blue', {spec: {topology: {workers: {machineDeployments: [{metadata}]}}}})
  }
  const PENDING = 'MachineDeploymentsUpgradePending'

  test.each([
    ['a deployment', deferred('MachineDeploymentsUpgradeDeferred')],
    ['a pool', deferred('MachinePoolsUpgradeDeferred')],
    ['defer-upgrade, which core calls pending', annotated(deferred(PENDING), 'defer-upgrade')],
    ['hold-upgrade-sequence, likewise', annotated(deferred(PENDING), 'hold-upgrade-sequence')],
  ])('stays a wait: %s', (_, fleet) => {
    for (const options of [{}, {stuckAfterMs: 1000}])
      expect(fleet.why(options).said).toEqual([expect.stringMatching(/^waiting UpgradeDeferred/)])
  })

  test('is told from one that nobody deferred, or that waits for something else', () => {
    const held = deferred(PENDING, 'Upgrade on hold. Control plane is upgrading to version v2')
    for (const fleet of [deferred(PENDING), annotated(held, 'defer-upgrade')])
      expect(fleet.why().said).toEqual([expect.stringMatching(/^blocked TopologyPending/)])
  })

  test('hides no other trouble of the Cluster', () => {
    const fleet = deferred('MachinePoolsUpgradeDeferred').set('Cluster/blue', condition('Available', 'False'))
    expect(fleet.why().said).toEqual([expect.stringMatching(/^blocked NotHealthy.*Available=False/)])
  })

  test('counts from its newest Machine once it goes on', () => {
    const fleet = deferred('ClusterUpgrading').patch('Machine/w0', {metadata: {creationTimestamp: ago(9)}})
    expect(fleet.why().said).toEqual([expect.stringMatching(/^waiting TopologyPending/)])
  })
})
