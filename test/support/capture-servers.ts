import pLimit from 'p-limit'
import {isApiError} from '../../src/kube/errors.js'
import {installCrds, namespace} from '../../src/sandbox/apply.js'
import {anything, define} from '../../src/sandbox/crds/schema.js'
import {until} from '../../src/sandbox/until.js'
import {type Capture, type CaptureRole, objectsOf} from './capture-files.js'
import {startClusters, type TestCluster} from './cluster.js'

const ROLES: CaptureRole[] = ['management', 'infra', 'workload']
const FLAGS = [
  // Captured Services keep their addresses, and captured Nodes gain no taint.
  '--service-cluster-ip-range=127.96.0.0/15',
  '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition',
]

const CLUSTER_API_KINDS = {
  'cluster.x-k8s.io': [
    'Cluster',
    'ClusterClass',
    'Machine',
    'MachineDeployment',
    'MachineDrainRule',
    'MachineHealthCheck',
    'MachinePool',
    'MachineSet',
  ],
  'controlplane.cluster.x-k8s.io': ['KubeadmControlPlane'],
  'bootstrap.cluster.x-k8s.io': ['KubeadmConfig', 'KubeadmConfigTemplate'],
}

/** The name of each controller's Lease, by its namespace. */
const LEASES = {
  'capi-system': 'controller-leader-election-capi',
  'capi-kubeadm-bootstrap-system': 'kubeadm-bootstrap-manager-leader-election-capi',
  'capi-kubeadm-control-plane-system': 'kubeadm-control-plane-manager-leader-election-capi',
  'capk-system': 'controller-leader-election-capk',
}
/** Captures whose cause says that a controller is down, with that controller's namespace. */
const DEAD_CONTROLLERS = {'other/bootstrap-controller-down': 'capi-kubeadm-bootstrap-system'}
const HOUR_SECONDS = 3600

const UID = /[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/g
const WHOLE_SECONDS = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?=(?:\.\d+)?Z)/g

function schemaless(group: string, version: string, kinds: string[], labels?: Record<string, string>): any[] {
  return kinds.map((kind) => {
    const subresources = kind === 'VirtualMachineInstance' ? {} : undefined
    const crd: any = define({group, version, kind, labels, subresources, status: anything})
    crd.spec.names.plural = pluralOf(kind)
    crd.metadata.name = `${pluralOf(kind)}.${group}`
    return crd
  })
}

const pluralOf = (kind: string) => kind.toLowerCase().replace(/s$/, 'se').concat('s')

/** A version that was ever stored must stay listed, so the other one is only switched off. */
function clusterApiCrds(inUse: string): any[] {
  return Object.entries(CLUSTER_API_KINDS)
    .flatMap(([group, kinds]) => schemaless(group, inUse, kinds))
    .map((crd) => {
      const versions = ['v1beta1', 'v1beta2'].map((name) => ({
        ...crd.spec.versions[0],
        name,
        served: name === inUse,
        storage: name === inUse,
      }))
      return {...crd, spec: {...crd.spec, versions}}
    })
}

const PROVIDER_CRDS = schemaless(
  'infrastructure.cluster.x-k8s.io',
  'v1alpha1',
  ['KubevirtCluster', 'KubevirtMachine', 'KubevirtMachineTemplate'],
  {'cluster.x-k8s.io/v1beta1': 'v1alpha1'},
)
const KUBEVIRT_CRDS = [
  ...schemaless('kubevirt.io', 'v1', [
    'VirtualMachine',
    'VirtualMachineInstance',
    'VirtualMachineInstanceMigration',
  ]),
  ...schemaless('cdi.kubevirt.io', 'v1beta1', ['DataVolume']),
]

function pathOf({apiVersion, kind, metadata}): string {
  const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : ''
  return `${apiVersion === 'v1' ? '/api' : '/apis'}/${apiVersion}${scope}/${pluralOf(kind)}/${metadata.name}`
}

const inFlight = pLimit(8)

/** Goes by path, since a client's idea of the served versions would be stale after a switch. */
async function send(cluster: TestCluster, method: any, path: string, type: string, body: object, query = {}) {
  const request = {method, path, query, headers: {'content-type': type}, body: JSON.stringify(body)}
  const reply = await inFlight(() => cluster.client.server.request({...request, doing: `${method} ${path}`}))
  return JSON.parse(reply.text)
}

/** Unlike a create, an apply is not held after a CRD is installed. */
const put = (cluster: TestCluster, object) =>
  send(cluster, 'PATCH', pathOf(object), 'application/apply-patch+yaml', object, {
    fieldManager: 'capture',
    force: true,
  })

const patch = (cluster: TestCluster, path: string, body: object) =>
  send(cluster, 'PATCH', path, 'application/merge-patch+json', body)

const remove = (cluster: TestCluster, object, gracePeriodSeconds?: number) =>
  send(cluster, 'DELETE', pathOf(object), 'application/json', {gracePeriodSeconds})

async function purge(cluster: TestCluster, object) {
  try {
    if (object.metadata.finalizers) await patch(cluster, pathOf(object), {metadata: {finalizers: null}})
    await remove(cluster, object, 0)
  } catch (error) {
    if (!isApiError(error, 'not-found')) throw error
  }
}

/** What a client may write when it makes the object. */
function declared({status, metadata, ...rest}: any) {
  const {name, generateName, namespace, labels, annotations, ownerReferences, finalizers} = metadata
  const object = {
    ...rest,
    metadata: {name, generateName, namespace, labels, annotations, ownerReferences, finalizers},
  }
  return JSON.parse(JSON.stringify(object, (_, value) => value ?? undefined))
}

/** The generation to reach before any deletion, which adds one. It matters only beside an observed one. */
function generationOf({apiVersion, metadata, status}): number {
  const isObserved = apiVersion.includes('.') && JSON.stringify(status ?? {}).includes('observedGeneration')
  return isObserved ? (metadata.generation ?? 1) - (metadata.deletionTimestamp ? 1 : 0) : 1
}

/** The object with a spec that differs for each draft, so that each write of one raises the generation. */
const draft = (object, number: number) => ({...object, spec: {...object.spec, draft: number}})

function lease(namespace: string, name: string, recorded: any, isAlive: boolean) {
  const renewed = new Date(Date.now() - (isAlive ? 0 : HOUR_SECONDS * 1000))
  const renewTime = renewed.toISOString().replace('Z', '000Z')
  return {
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: {namespace, name},
    spec: {
      ...recorded?.spec,
      holderIdentity: recorded?.spec.holderIdentity || `${namespace}-manager`,
      renewTime,
      // Long enough to outlast any test, so that nothing has to keep renewing it.
      leaseDurationSeconds: isAlive ? HOUR_SECONDS : 60,
    },
  }
}

/** Real API servers that hold one capture at a time. */
export async function startCaptureServers() {
  const world = await startClusters({
    management: {flags: FLAGS},
    infra: {flags: FLAGS},
    workload: {flags: FLAGS},
  })
  const {management, infra, workload} = world
  const namespaces = new Set<string>()
  let loaded: {cluster: TestCluster; object: any}[] = []
  let version = 'v1beta2'

  async function serveClusterApi(wanted: string) {
    const crds = clusterApiCrds(wanted)
    await installCrds(management.client, crds)
    const isListed = ({spec}) =>
      management.client.server
        .request({path: `/apis/${spec.group}/${wanted}/${spec.names.plural}`, doing: 'list'})
        .then(Boolean, () => false)
    await Promise.all(crds.map((crd) => until(`${crd.metadata.name} at ${wanted}`, () => isListed(crd))))
    version = wanted
  }

  /** Captures hold placeholders for workload kubeconfigs, and no Secret for the infra cluster. */
  function withAccess(objects: any[], vmNamespace: string | undefined): any[] {
    const infraSecrets = new Map(
      objects.flatMap(({spec, metadata}) => {
        if (!spec?.infraClusterSecretRef) return []
        const {name, namespace = metadata.namespace} = spec.infraClusterSecretRef
        const stringData = {kubeconfig: infra.product.kubeconfigText, namespace: vmNamespace}
        const secret = {apiVersion: 'v1', kind: 'Secret', metadata: {namespace, name}, stringData}
        return [[pathOf(secret), secret] as const]
      }),
    )
    const pointed = (object) =>
      object.kind === 'Secret' && object.metadata.name.endsWith('-kubeconfig')
        ? {...object, stringData: {value: workload.product.kubeconfigText}}
        : object
    return [
      ...objects.filter((each) => !infraSecrets.has(pathOf(each))).map(pointed),
      ...infraSecrets.values(),
    ]
  }

  function withLeases(objects: any[], capture: Capture): any[] {
    const leases = Object.entries(LEASES).map(([namespace, name]) => {
      const recorded = objects.find(({kind, metadata}) => kind === 'Lease' && metadata.name === name)
      return lease(namespace, name, recorded, DEAD_CONTROLLERS[capture.name] !== namespace)
    })
    return [...objects.filter((object) => !leases.some((each) => pathOf(each) === pathOf(object))), ...leases]
  }

  async function ensureNamespaces(cluster: TestCluster, objects: any[]) {
    for (const name of new Set(objects.flatMap(({metadata}) => metadata.namespace ?? []))) {
      if (!namespaces.has(`${cluster.url}/${name}`)) await put(cluster, namespace(name))
      namespaces.add(`${cluster.url}/${name}`)
    }
  }

  /** Replaces the capture that was loaded before. Gives each recorded UID's new one, and how far times moved. */
  async function load(capture: Capture) {
    await Promise.all(loaded.map(({cluster, object}) => purge(cluster, object)))
    loaded = []

    const {recordedAt, lastedMinutes = 0} = {...capture.about, ...capture.case} as any
    const shiftMs = Math.floor(Date.now() / 1000) * 1000 - lastedMinutes * 60_000 - Date.parse(recordedAt)
    const shift = (time: string) => new Date(Date.parse(`${time}Z`) + shiftMs).toISOString().slice(0, 19)
    const [managed, hosted, guests] = ROLES.map((role): any[] =>
      JSON.parse(JSON.stringify(objectsOf(capture, role)).replace(WHOLE_SECONDS, shift)),
    )
    const contents = new Map([
      [management, withLeases(withAccess(managed, hosted[0]?.metadata.namespace), capture)],
      [infra, hosted],
      [workload, guests],
    ])
    const wanted = managed.find(({kind}) => kind === 'Cluster').apiVersion.split('/')[1]
    if (wanted !== version) await serveClusterApi(wanted)
    for (const [cluster, objects] of contents) await ensureNamespaces(cluster, objects)

    const uids = new Map<string, string>()
    const mapped = (value) => JSON.parse(JSON.stringify(value).replace(UID, (uid) => uids.get(uid) ?? uid))
    const entries = [...contents].flatMap(([cluster, objects]) =>
      objects.map((object) => ({cluster, object, written: undefined})),
    )

    let waiting = entries
    while (waiting.length > 0) {
      const unmade = new Set(waiting.map(({object}) => object.metadata.uid).filter(Boolean))
      const isHeld = ({object: {metadata, involvedObject}}) =>
        [...(metadata.ownerReferences ?? []), involvedObject].some((other) => unmade.has(other?.uid))
      const next = waiting.filter((entry) => !isHeld(entry))
      if (next.length === 0) throw new Error(`Objects of ${capture.name} own each other`)
      waiting = waiting.filter(isHeld)
      await Promise.all(
        next.map(async (entry) => {
          const {cluster, object} = entry
          const first = mapped(declared(object))
          entry.written = generationOf(object) > 1 ? draft(first, 1) : first
          const stored = await put(cluster, entry.written)
          loaded.push({cluster, object: stored})
          if (object.metadata.uid) uids.set(object.metadata.uid, stored.metadata.uid)
        }),
      )
    }

    // Every UID is known by now, those that an owner holds of its dependents too.
    await Promise.all(
      entries.map(async ({cluster, object, written}) => {
        const final = mapped(declared(object))
        for (let number = 2; number < generationOf(object); number++) await put(cluster, draft(final, number))
        if (JSON.stringify(final) !== JSON.stringify(written)) await put(cluster, final)
        const statusPath = `${pathOf(object)}${object.kind === 'VirtualMachineInstance' ? '' : '/status'}`
        if (object.status) await patch(cluster, statusPath, {status: mapped(object.status)})
        const {deletionTimestamp, deletionGracePeriodSeconds} = object.metadata
        if (deletionTimestamp) await remove(cluster, object, deletionGracePeriodSeconds)
      }),
    )
    return {uids, shiftMs}
  }

  try {
    await Promise.all([
      serveClusterApi(version).then(() =>
        installCrds(management.client, [...PROVIDER_CRDS, ...KUBEVIRT_CRDS]),
      ),
      installCrds(infra.client, KUBEVIRT_CRDS),
    ])
  } catch (error) {
    await world.stop()
    throw error
  }
  return {...world, load}
}

export type CaptureServers = Awaited<ReturnType<typeof startCaptureServers>>
