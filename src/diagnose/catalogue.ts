// Every reason that a diagnosis can give. docs/reasons.md is generated from this file.

export type Controller = 'provider' | 'core' | 'bootstrap' | 'control-plane'

/** The kinds of next command. commands.ts writes them. */
export type Step =
  | 'describe'
  | 'list'
  | 'pod-logs'
  | 'console'
  | 'start'
  | 'unpause-vm'
  | 'resume'
  | 'replace'
  | 'reconcile'
  | 'plan'
  | 'probe'
  | 'follow'
  | 'cluster'
  | 'credentials'
  | 'rights'

export interface Entry<Says extends string = string> {
  /** The message. `{object}` is the object at fault; its reporter's own words follow a colon. */
  readonly says: Says
  /** For the manual, where the message is all in somebody else's words. */
  readonly means?: string
  readonly remedy: string
  /** The remedy where `check` finds it in a manifest, if that is another. */
  readonly inManifest?: string
  /** Many objects of a manifest would repeat it, so `check` gives it once. */
  readonly isOfMany?: true
  /** For how many minutes it is an ordinary wait. `unknown` says nothing of the fleet, however long it lasts. */
  readonly limit: number | 'unknown'
  /** The controller whose move it is. If that one is down, it is the cause. */
  readonly turnOf?: Controller
  /** By default, `describe`. */
  readonly next?: Step
  /** The part of its cluster whose trouble would explain it. */
  readonly follows?: 'infrastructure' | 'control plane'
  /** On a cluster or a group, it only repeats what holds up a member. */
  readonly isSymptom?: true
  /** It lasts through each new attempt, so the ordinary waits of an attempt do not take its place. */
  readonly spansAttempts?: true
  /** It can hold up a deletion. No other reason matters to what is being deleted. */
  readonly holdsDeletion?: true
}

type Traits = Omit<Entry, 'says' | 'remedy' | 'limit'>

const after =
  (limit: Entry['limit']) =>
  <const Says extends string>(says: Says, remedy: string, traits: Traits = {}): Entry<Says> => ({
    says,
    remedy,
    limit,
    ...traits,
  })
const blocked = after(0)
const unknown = after('unknown')

const holdsDeletion = true
const isSymptom = true
const isOfMany = true
const OF_PROVIDER = 'Look at the controller, or let `reconcile` do its work.'

/** In the order of ranking: where several apply to one object, the first is its blocker. */
export const SECTIONS = {
  Controllers: {
    ControllerDown: blocked(
      '{wait} {state}',
      "Mend the controller's Deployment. Until then, `reconcile` does the provider's work, and core's on Nodes.",
      {
        means: 'The controller whose move it is has let its Lease run out, or its Deployment has no pod.',
        next: 'reconcile',
        holdsDeletion,
        inManifest: "Mend the controller's Deployment before you apply.",
      },
    ),
    ControllerAbsent: after(10)('{wait} {state}', 'Start the provider, or run `reconcile`.', {
      means: "The next move is the provider's, and it holds no Lease.",
      next: 'plan',
      holdsDeletion,
    }),
  },
  Credentials: {
    BadInfraCredentials: blocked('{problem}', "Renew the infra cluster's kubeconfig in its Secret.", {
      means: "The infra cluster's kubeconfig is missing, unsafe or rejected.",
      next: 'credentials',
      holdsDeletion,
      inManifest:
        'Put a working kubeconfig, with an inline token or certificate, under the key `kubeconfig` of the Secret.',
      isOfMany,
    }),
  },
  Hosts: {
    HostDown: blocked(
      'Host {host} is not ready',
      'Bring the host back. If it is off for good, delete its Node, so that its VMs start elsewhere.',
      {holdsDeletion},
    ),
    VirtHandlerDown: after(5)(
      'The virt-handler of host {host} does not answer',
      "Mend that host's virt-handler pod.",
      {holdsDeletion},
    ),
  },
  Deletion: {
    LauncherStuck: after(5)(
      '{object} is terminating, and does not end on host {host}',
      "Look at that host's kubelet and its mounts. Force the deletion only once the guest is surely off.",
      {holdsDeletion},
    ),
    VMWouldNotRestart: blocked(
      '{object} must leave host {host}, but under run strategy {strategy} it would not start again',
      'Replace the Machine, or give the VM the run strategy Always.',
    ),
    QuorumAtRisk: after(15)(
      '{object} must leave host {host}, but without it etcd would have {left} of the {needed} members that it needs',
      'Mend the other control-plane machines first.',
      {next: 'cluster'},
    ),
    DrainBlocked: after(5)(
      '{object} allows no disruption ({counts}), and keeps {pods} on Node {node}',
      'Bring up another replica, or relax the budget.',
      {holdsDeletion},
    ),
    DrainWaitsForPod: after(60)(
      'The drain of Node {node} waits for {object} to complete, as {rule} asks',
      'Let the pod finish, or delete it.',
      {holdsDeletion},
    ),
    PodHeld: after(5)(
      '{object} has been evicted from Node {node}, but is held by {finalizers}',
      'Mend the controller that owns the finalizer.',
      {holdsDeletion},
    ),
    DeletionHook: after(30)(
      'The deletion of {object} waits for the hook {hooks}',
      'Find the controller that owns the hook. It removes the hook when its work is done.',
      {holdsDeletion},
    ),
    WaitingForVolumeDetach: after(10)(
      '{object} waits for volumes to detach from its Node',
      "Look at the workload cluster's CSI driver, and at pods that still use the volumes.",
      {holdsDeletion},
    ),
    WaitingForEtcdRemoval: after(10)(
      '{object} waits for its control plane to remove its etcd member',
      'Mend etcd or the control plane. Its hook must stay: without it the member would stay in etcd.',
      {turnOf: 'control-plane', holdsDeletion},
    ),
    Draining: after(15)(
      'Node {node} is being drained, since {why}',
      'Look at the pods that are still on the Node.',
      {holdsDeletion},
    ),
    Deleting: after(10)('{object} is being deleted', 'Look at the controller that deletes it.', {
      turnOf: 'core',
      holdsDeletion,
      isSymptom,
    }),
    FinalizerHeld: after(5)(
      'The deletion of {object} is held by {finalizers}',
      'Mend the controller that owns the finalizer. Removing it by hand leaks what it guards.',
      {holdsDeletion, isSymptom},
    ),
  },
  References: {
    HostedSpecInvalid: after(5)(
      'HyperShift does not accept {object} ({condition})',
      'Correct what the message names.',
    ),
    ClusterClassNotFound: blocked(
      '{object}, which the Cluster refers to, does not exist',
      'Apply the ClusterClass, or correct its name in the topology.',
    ),
    TopologyFailed: after(2)(
      'The topology of {object} cannot be reconciled',
      'Correct the ClusterClass, its variables or its extension.',
      {turnOf: 'core'},
    ),
    ClusterNotFound: blocked(
      '{object}, which other objects are part of, does not exist',
      'Restore the Cluster, or delete what it left.',
    ),
    KubevirtClusterNotFound: blocked(
      '{object}, which {holder} refers to, does not exist',
      'Apply it, or correct the reference.',
    ),
    ControlPlaneNotFound: blocked(
      '{object}, which {holder} refers to, does not exist',
      'Apply it, or correct the reference.',
    ),
    KubevirtMachineNotFound: blocked(
      '{object}, which {holder} refers to, does not exist',
      'Replace the Machine.',
    ),
    ReferenceNotFound: blocked(
      '{object}, which {holder} refers to, does not exist',
      'Apply it, or correct the reference.',
    ),
    NotServed: blocked('{problem}', 'Install the provider that defines the kind.', {
      means: 'A kind that is needed is not installed.',
      next: 'list',
      inManifest: 'Install what defines the kind, or correct the manifest.',
    }),
  },
  'Cluster infrastructure': {
    ServiceNotOurs: blocked(
      '{object} belongs to {owner}',
      'Give the cluster another name or infra namespace.',
    ),
    ServiceRefused: blocked(
      '{object} cannot be created',
      'Correct what the server names. A cluster whose name is no valid Service name needs another name.',
    ),
    ServiceNotFound: after(2)(
      '{object}, which carried the API endpoint, is gone',
      'The provider makes it again, with its old address if that is free.',
      {turnOf: 'provider', next: 'plan'},
    ),
    ServiceSelectsNothing: blocked(
      '{object} selects no API server: {why}',
      'Put the Service beside the VMs. For a hosted control plane, annotate the KubevirtCluster with `cluster.x-k8s.io/managed-by`.',
    ),
    WaitingForService: after(5)('{object} does not exist yet', OF_PROVIDER, {
      turnOf: 'provider',
      next: 'plan',
    }),
    WaitingForLoadBalancer: after(10)(
      '{object} has no address yet',
      "Look at the infra cluster's load balancer and its pool of addresses.",
    ),
    SSHKeysMissing: blocked(
      "{object}, with the cluster's SSH keys, does not exist",
      'Restore the Secret, or remove `spec.sshKeys` to get new keys.',
    ),
    WaitingForExternalManager: after(15)(
      'Something else manages {object}, and has not marked it ready',
      'Look at the controller that its `managed-by` annotation names.',
    ),
  },
  'Making machines': {
    MachineCreateFailed: blocked(
      '{object} cannot make a Machine',
      'Correct the template or the webhook that the message names.',
    ),
    VMNotOurs: blocked('{object} belongs to {owner}', 'Give the machine another name or infra namespace.'),
    CloudInitConflict: blocked(
      'The template has a cloud-init volume of its own, {volume}. KubeVirt reads only the first, so the guest never gets its bootstrap data',
      'Remove that volume and its disk from the template, and roll the machines out.',
      {inManifest: 'Remove that volume and its disk. Put what it holds into the bootstrap config.'},
    ),
    InvalidRunStrategy: blocked('{object} sets both running and runStrategy', 'Remove one of the two.'),
    VMCreateFailed: blocked(
      'The VM cannot be created',
      'Correct what the message names, in the template or on the infra cluster.',
      {next: 'plan'},
    ),
    VMNotFound: blocked(
      '{object} is gone, although the machine has had it',
      'Point the infra kubeconfig back at where the VM is, or replace the Machine.',
    ),
    WaitingForOwner: after(5)(
      'Cluster API has not made {owner} the owner of {object}',
      'Apply the owner, or delete the leftover.',
      {turnOf: 'core'},
    ),
    WaitingForClusterInfrastructure: after(120)(
      '{object} does not yet report its infrastructure ready',
      'Mend the KubevirtCluster.',
      {follows: 'infrastructure', next: 'cluster', isSymptom},
    ),
    WaitingForControlPlaneAvailable: after(120)(
      'The control plane of {object} is not up yet',
      'Mend the first control-plane machine, or the pods of a hosted control plane.',
      {follows: 'control plane', next: 'cluster'},
    ),
    WaitingForBootstrapData: after(10)(
      'The machine has no bootstrap data yet, from {object}',
      'Look at the bootstrap config and its controller.',
    ),
    WaitingForVM: after(5)('{object} does not exist yet', OF_PROVIDER, {turnOf: 'provider', next: 'plan'}),
  },
  'Stopped VMs': {
    VMStopped: blocked(
      '{object} is stopped, and run strategy {strategy} will not start it',
      'Start the VM. One on a containerDisk has lost its disk, so replace its Machine.',
      {next: 'start'},
    ),
    VMPaused: blocked(
      '{object} is paused',
      'After an I/O error, free or grow the volume. Then unpause the VM.',
      {next: 'unpause-vm'},
    ),
  },
  Volumes: {
    QuotaExceeded: blocked('{object} refuses {what}', 'Raise the quota, or free what uses it.', {
      inManifest: 'Ask for fewer or smaller machines, or raise the quota.',
    }),
    StorageClassNotFound: blocked(
      '{object}, which claim {claim} asks for, does not exist',
      'Create the storage class, or name another in the template.',
    ),
    VolumeNotFound: blocked(
      'A volume of {object} does not exist',
      'Create the claim or DataVolume, or correct the template.',
      {next: 'list'},
    ),
    DVImagePullFailed: blocked(
      'The image of {object} cannot be pulled',
      "Correct the image's address or the pull Secret.",
    ),
    DVFailed: blocked('The import of {object} fails', "Correct the source, or the volume's size."),
    ClaimPending: after(10)('{object} is not bound', "Look at the storage class's provisioner."),
    DVPending: after(15)('{object} has not begun its import', 'Look at CDI and at the claim.'),
    DVNotReady: after(120)('{object} is importing', "Wait, or look at the importer's pod."),
  },
  'Starting a VM': {
    NetworkNotFound: blocked(
      'A network of {object} does not exist',
      'Create the NetworkAttachmentDefinition, or correct the template.',
      {next: 'list'},
    ),
    VMStartFailed: blocked('KubeVirt cannot start {object}', 'Correct what the message names.'),
    Unschedulable: blocked('No host can run the VM', 'Free or add a host, or ask for less in the template.'),
    ImagePullFailed: blocked(
      "The VM's image cannot be pulled",
      "Correct the image's name or the pull Secret.",
    ),
    UserDataNotFound: after(2)(
      'The Secret with the user data of {object} does not exist',
      'The provider makes it again from the bootstrap data.',
      {turnOf: 'provider', next: 'plan'},
    ),
    MountFailed: after(5)('{object} cannot mount a volume', 'Look at the volume and its CSI driver.'),
    PodNetworkFailed: after(5)(
      '{object} gets no sandbox or network',
      "Look at the host's CNI and its pool of addresses.",
    ),
    LauncherFailing: after(2)('Container {container} of {object} fails', "Read that container's log.", {
      next: 'pod-logs',
    }),
    CrashLoop: blocked(
      '{object} crashes as it starts ({failures} in a row)',
      "Read the launcher's log and the console.",
      {next: 'console', spansAttempts: true},
    ),
    VMTerminal: blocked('{object} has failed for good', 'Replace the Machine.', {next: 'replace'}),
    MigrationFailing: after(10)(
      '{object} must leave host {host}, but its migration fails',
      'Let the migration converge, by more bandwidth, auto-converge or post-copy, or restart the VM.',
    ),
    VMNotReady: after(10)(
      '{object} is not ready ({state})',
      "Look at the launcher's pod, and at virt-controller.",
    ),
  },
  'What a console says': {
    NoBootableDisk: blocked(
      'The firmware of {object} finds nothing to boot',
      'Check the image, the boot order, and whether the image needs BIOS or UEFI.',
      {next: 'console'},
    ),
    GuestDiskFull: blocked('The disk inside {object} is full', 'Give the template a larger root volume.', {
      next: 'console',
    }),
    GuestOutOfMemory: blocked('{object} has run out of memory', 'Give the template more memory.', {
      next: 'console',
    }),
    KernelPanic: blocked(
      'The kernel of {object} has panicked',
      "Restart the VM. If it panics again, check the image against the VM's disks and CPU model.",
      {next: 'console'},
    ),
    IgnitionFailed: blocked(
      'Ignition has failed in {object}',
      'Correct the Ignition config, and replace the Machine.',
      {next: 'console'},
    ),
    EmergencyShell: blocked(
      '{object} has stopped in an emergency shell',
      'Correct the mount or the unit that failed before it.',
      {next: 'console'},
    ),
    NoDHCPLease: after(3)(
      '{object} gets no DHCP lease',
      "Look at the DHCP server of the VM's network, and at the interface's name in the guest.",
      {next: 'console'},
    ),
    IgnitionWaiting: after(10)(
      'Ignition in {object} cannot fetch its config',
      "Look at the Ignition server, and at the guest's route and DNS.",
      {next: 'console'},
    ),
    KubeadmInitFailed: blocked(
      'kubeadm init has failed in {object}',
      'Correct what kubeadm names, and replace the Machine: a guest runs it only once.',
      {next: 'console'},
    ),
    KubeadmJoinFailed: blocked(
      'kubeadm join has failed in {object}',
      'Correct what kubeadm names, and replace the Machine: a guest runs it only once.',
      {next: 'console'},
    ),
    TalosFailed: after(10)(
      'Talos does not come up in {object}',
      "Correct the machine config, or the guest's route to its control plane.",
      {next: 'console'},
    ),
    CloudInitFailed: blocked(
      'cloud-init has failed in {object}',
      'Correct the bootstrap config or the image, and replace the Machine.',
      {next: 'console'},
    ),
  },
  Guests: {
    WaitingForAddress: after(10)(
      '{object} is running, but has no address',
      'Read the console for DHCP. On a secondary network, only the guest agent reports addresses.',
      {next: 'console'},
    ),
    DiskLost: after(10)(
      '{object} restarted and so lost its disk, a containerDisk. Node {node} has not come back',
      'Replace the Machine. Give machines that must survive a restart a DataVolume.',
      {next: 'replace'},
    ),
    NetworkOverlap: after(10)(
      "The cluster's {kind} range {range} overlaps {infra}",
      'Give the cluster ranges of its own. That takes a new cluster.',
      {inManifest: 'Choose a range that is not in use. It cannot be changed once the cluster exists.'},
    ),
    BootstrapUnverified: unknown(
      'Cannot verify from here that {object} has bootstrapped',
      "Ask for the right to KubeVirt's port-forward, or read the console.",
      {next: 'console'},
    ),
    BootstrapUnfinished: after(20)(
      '{object} is running, but has not finished its bootstrap',
      'Read the console.',
      {next: 'console'},
    ),
  },
  Nodes: {
    DuplicateProviderID: blocked(
      'The Nodes {nodes} all have the provider ID {id}',
      'Delete the Node that is left over.',
    ),
    ProviderIDMismatch: blocked(
      '{object} has the provider ID {actual}, not {wanted}{difference}',
      "A Node's ID cannot be changed. Correct what sets it, then delete the Node, so that it registers anew.",
    ),
    NodeNameMismatch: blocked(
      '{object} has {sign}, but is not matched: it has no provider ID, and the provider gives one only to a Node named {name}',
      "Have the kubelet register under the machine's name, or with its provider ID.",
    ),
    SharedNodeAddress: blocked(
      '{count} share the address {address}, as a masquerade interface gives every guest the same',
      'Use a bridge interface, or a network on which each VM has an address of its own.',
    ),
    NodeNotFound: blocked(
      '{object}, which the Machine refers to, does not exist',
      'Restart the kubelet, or replace the Machine.',
      {next: 'list'},
    ),
    WaitingForNode: after(20)('The VM is up, but {object} has not joined', 'Read the console.', {
      next: 'console',
    }),
    NodeReadyUnknown: after(5)(
      'The kubelet of {object} has gone silent',
      'Read the console, and look at the network between the guest and its API server.',
      {next: 'console'},
    ),
    NodeNotReady: after(10)(
      '{object} is not ready',
      'Correct what its kubelet names. A new cluster needs a CNI.',
    ),
    NodeUnhealthy: after(10)(
      '{object} reports {condition}',
      'Free what the Node lacks, or replace the Machine.',
    ),
    WaitingForProvider: after(5)('{what}', OF_PROVIDER, {
      means: 'All is in place, but the provider has not yet recorded that, or given the Node its ID.',
      turnOf: 'provider',
      next: 'plan',
    }),
    WaitingForNodeRef: after(5)(
      '{object} is ready, but the Machine does not refer to it yet',
      "Look at core Cluster API's connection to the workload cluster.",
      {turnOf: 'core', next: 'plan'},
    ),
    TaintLeftOn: after(5)(
      '{object} still has the taint {taint}, so it takes no pods. {remover} removes it',
      'Look at that controller.',
    ),
    WaitingForNodes: after(20)('{object} has {count} of its Nodes', "Look at the pool's infrastructure.", {
      next: 'plan',
      isSymptom,
    }),
  },
  'Control planes': {
    ControlPlanePodUnhealthy: after(10)('{object} is not healthy', "Read that pod's log.", {
      next: 'pod-logs',
    }),
    EtcdUnhealthy: after(10)(
      'The etcd member of {object} is not healthy',
      "Read etcd's log. The control plane reaches it through the kubelet's port-forward.",
      {next: 'pod-logs'},
    ),
    APIServerDown: blocked(
      'The API server of {object} is down',
      'Look at the control plane and at its Service.',
      {next: 'probe'},
    ),
    ConnectionDown: after(10)(
      'Cluster API cannot reach the API server of {object}',
      'Look at the control plane, at its Service, and at the route to it from the management cluster.',
      {follows: 'control plane', next: 'probe'},
    ),
    BadWorkloadCredentials: blocked('{problem}', "Renew the cluster's kubeconfig Secret.", {
      means: "The workload cluster's kubeconfig is broken, unsafe or rejected.",
      next: 'credentials',
      isSymptom,
    }),
  },
  'What objects report': {
    MachineFailed: blocked(
      'Cluster API has marked {object} as failed, and never takes that back',
      'Replace the Machine.',
      {next: 'replace'},
    ),
    RemediationWithheld: after(10)(
      '{object} withholds remediation',
      'Mend or delete the unhealthy Machines yourself, or raise the limit.',
    ),
    PreflightBlocked: after(120)('{object} waits for its preflight checks', 'Mend what the check names.', {
      follows: 'control plane',
      next: 'cluster',
      isSymptom,
    }),
    ReportedError: blocked('{object} reports {condition}', 'Correct what the message names.', {isSymptom}),
    TopologyPending: after(120)(
      'The topology of {object} is being rolled out',
      'Wait, or mend the hook or the part that it waits for. The limit counts from the newest Machine.',
      {turnOf: 'core', isSymptom},
    ),
    WaitingForMachines: after(10)('{object} has {count}', 'Look at the controller that makes its Machines.', {
      isSymptom,
    }),
    NotHealthy: after(15)('{object} reports {condition}', 'Correct what the message names.', {isSymptom}),
  },
  'Out of sight': {
    WaitingForKubeconfig: after(10)('{problem}', 'The control plane writes the Secret as it starts.', {
      means: "The workload cluster's kubeconfig Secret does not exist.",
      follows: 'control plane',
      next: 'credentials',
      isSymptom,
    }),
    Forbidden: unknown('{problem}', 'Ask for the right to read it.', {
      means: 'An object on the way to a VM or its Node may not be read.',
      next: 'rights',
      holdsDeletion,
    }),
    ManagementUnreachable: unknown('{problem}', 'Try again.', {
      means: 'A read of the management cluster failed.',
      next: 'list',
      holdsDeletion,
    }),
    InfraUnreachable: unknown('{problem}', 'Look at the route to the infra cluster.', {
      means: 'The infra cluster does not answer.',
      next: 'probe',
      holdsDeletion,
    }),
    WorkloadUnreachable: unknown('{problem}', 'Look at the route to the workload cluster.', {
      means: 'The workload cluster cannot be reached from here.',
      follows: 'control plane',
      next: 'probe',
      isSymptom,
    }),
  },
  'Work under way': {
    Migrating: after(30)('{object} is migrating away from host {host}', 'Wait.', {next: 'follow'}),
    RollingOut: after(45)(
      '{object} is changing its machines',
      'Wait. The limit counts from the newest Machine.',
      {next: 'follow', isSymptom},
    ),
    Paused: after(24 * 60)(
      '{object} is paused by {how}, so no controller acts on it',
      'Resume it, unless a `clusterctl move` is under way.',
      {next: 'resume', holdsDeletion},
    ),
    UpgradeDeferred: after(Infinity)(
      'The upgrade of {object} is deferred on purpose',
      "To go on, remove the annotation `defer-upgrade` or `hold-upgrade-sequence` from the topology's workers.",
    ),
  },
  'Before a manifest is applied': {
    NamespaceNotFound: blocked(
      '{object} does not exist on the {role} cluster',
      'Create the namespace, or name another.',
      {isOfMany},
    ),
    SecretKeyNotFound: blocked(
      '{object} has no key {key}, which {holder} refers to',
      'Add the key, or correct the reference.',
    ),
    TopologyInvalid: blocked(
      'The topology of {object} does not fit {class}: {why}',
      'Correct the topology, or the ClusterClass.',
    ),
    InvalidField: blocked("The VM's field {field} must be {expected}", 'Correct the field.'),
    NoVMTemplate: blocked('{object} describes no VM', 'Set `virtualMachineTemplate.spec.template.spec`.'),
    DiskWithoutVolume: blocked(
      "The VM's disk {disk} has no volume of that name",
      'Give the disk and its volume the same name.',
    ),
    InterfaceWithoutNetwork: blocked(
      "The VM's interface {name} has no network of that name",
      'Give the interface and its network the same name.',
    ),
    NetworkWithoutInterface: blocked(
      "The VM's network {name} has no interface of that name",
      'Add an interface of that name, or remove the network.',
    ),
    VMNeverStarts: blocked(
      'The VM would never start: {why}',
      'Use the run strategy Always, and no start strategy.',
    ),
    InvalidRange: blocked(
      "The cluster's {kind} range {range} is no CIDR block",
      'Write it like 10.243.0.0/16.',
    ),
    InfraRightsMissing: blocked(
      'In namespace {namespace} of the infra cluster, the kubeconfig of {object} may not: {rights}',
      "Grant those rights to the kubeconfig's user.",
      {isOfMany},
    ),
    InstanceTypeNotFound: blocked(
      '{object}, which {holder} refers to, does not exist on the infra cluster',
      'Create it there, or name another.',
    ),
    EvenEtcdMembers: blocked(
      'With {count} replicas, {group} would have an even number of etcd members. They survive no more failures than {fewer} would',
      'Use an odd number of replicas, such as 3.',
    ),
    WorkersTooNew: blocked(
      "The workers' version {version} is newer than the control plane's, {limit}",
      "Give the workers the control plane's version, or upgrade the control plane first.",
    ),
    DryRunRefused: blocked('The server refuses {object}', 'Correct what the message names.'),
    TemplateImmutable: blocked(
      "{object} exists with another spec. The provider's webhook refuses to change that, except in a dry run",
      'Give the changed template a new name, and refer to that.',
    ),
    WebhookDown: blocked(
      'The server would refuse {object}, since a webhook does not answer',
      'Mend the controller that serves the webhook before you apply.',
    ),
  },
  'Before a host is drained': {
    QuorumWouldBeLost: blocked(
      "Without {machines}, Cluster {cluster} would lose etcd's quorum, which takes {needed} of its {members} members",
      'First mend the members that are unwell, or move or replace those on the host, one by one.',
    ),
    OneVMAtATime: blocked(
      "Cluster {cluster} keeps etcd's quorum, {needed} of its {members} members, only if {machines} go one at a time",
      'Cordon the host, and move each of those VMs off it once the one before is Ready again. Then drain it.',
    ),
    APIWouldStop: blocked(
      'Without {machines}, the API of Cluster {cluster} would be down',
      'Migrate the VM, or first add control-plane machines on other hosts, or agree on an outage.',
    ),
    PoolWouldEmpty: blocked(
      '{pool} of Cluster {cluster} would lose all its working machines at once',
      'Cordon the host, and scale the pool up or move one of its VMs first.',
    ),
    NoHostLeft: blocked(
      'There would be no host for {vms}',
      'Open or label another host, or replace the VM with one that can run elsewhere.',
    ),
    NoMemoryLeft: blocked('There would not be enough memory for {vms}', 'Free some memory, or add a host.'),
    DrainWouldHang: blocked(
      'The drain would hang on {vms}',
      'Remove the cause that the message names, or stop the VM yourself.',
    ),
    VMWouldStayDown: blocked(
      '{vms} would stay down',
      'Give the VM the run strategy Always, or start it afterwards.',
    ),
  },
} as const

type Sections = typeof SECTIONS
export type Reason = {[Title in keyof Sections]: keyof Sections[Title]}[keyof Sections]
type EntryOf<R extends Reason> = Extract<Sections[keyof Sections], Record<R, unknown>>[R]

type Placeholders<Says> = Says extends `${string}{${infer Name}}${infer Rest}`
  ? Name | Placeholders<Rest>
  : never

/** What a reason's message has to be told. */
export type Values<R extends Reason> =
  EntryOf<R> extends Entry<infer Says> ? Record<Exclude<Placeholders<Says>, 'object'>, string> : never

export const CATALOGUE: Readonly<Record<Reason, Entry>> = Object.assign({}, ...Object.values(SECTIONS))

const RANKS = new Map(Object.keys(CATALOGUE).map((reason, rank) => [reason, rank]))

/** Lower is nearer the cause. */
export function rankOf(reason: Reason): number {
  return RANKS.get(reason) ?? RANKS.size
}
