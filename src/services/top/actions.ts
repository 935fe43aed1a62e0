import {Commands} from '../../diagnose/commands.js'
import {describe, type Subject} from '../../diagnose/describe.js'
import type {Description} from '../../diagnose/description.js'
import type {HostReport} from '../../diagnose/hosts/report.js'
import {Clusters, MachineDeployments, MachinePools, MachineSets, Machines} from '../../fleet/kinds.js'
import {DEPLOYMENT_LABEL} from '../../fleet/relations.js'
import {CLUSTER_LABEL, CONTROL_PLANE_LABEL} from '../../model/cluster-api.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {Failure} from '../../model/failure.js'
import {TAIL} from '../../model/log-lines.js'
import {maskSecrets} from '../../model/masking.js'
import {type KubeObject, keyText} from '../../model/object.js'
import {qualifiedName, type Resource, slim} from '../../model/resource.js'
import {secretKeyOf} from '../arguments.js'
import {withAllTenants} from '../check/all-tenants.js'
import {answerFor} from '../check/hosts.js'
import {type ConnectionRequest, kubectlFlagsOf} from '../connection.js'
import {withSource} from '../fleet-source.js'
import {type LogsListener, logsOf} from '../logs/run.js'
import type {Item} from '../reconcile/item.js'
import type {ReconcileListener, ReconcileRequest} from '../reconcile/request.js'
import {reconcile} from '../reconcile/run.js'
import {type TraceListener, trace} from '../trace.js'
import type {HostRow, ObjectRow} from './rows.js'
import type {TopSession} from './session.js'

/** No reconciler of ours looks after these, so they stand for the machines with their label. */
const MEMBER_LABELS = new Map<Resource, string>([
  [MachineDeployments, DEPLOYMENT_LABEL],
  [MachineSets, 'cluster.x-k8s.io/set-name'],
])
const MOST_CONSOLES = 50
const RECONCILED: readonly Resource[] = [Clusters, Machines, MachinePools]

/** As `check host/NAME` does it: for all tenants, whichever namespace is on screen. */
export function checkHost(
  session: TopSession,
  {name, infra}: HostRow,
  signal: AbortSignal,
): Promise<HostReport> {
  const connection = {...session.pinnedRequest, namespace: undefined, allNamespaces: false}
  const question = {
    names: [name],
    infra: {role: 'infra', secret: infra === undefined ? undefined : secretKeyOf(infra, '')},
    kubectlFlags: kubectlFlagsOf(connection),
  } as const
  if (!session.live)
    return answerFor({source: session.source, scope: undefined, settle: async (work) => work()}, question)
  // The session keeps too little of a VMI to tell where it could go.
  return withAllTenants({connection, timeoutMs: session.request.timeoutMs}, signal, (open) =>
    answerFor(open, question),
  )
}

/** What the keys of `top` can do to one row. Each runs the service of the command that does the same. */
export class RowActions {
  private readonly resource: Resource
  private readonly connection: ConnectionRequest

  constructor(
    private readonly session: TopSession,
    private readonly row: ObjectRow,
  ) {
    this.resource = session.resourceOf(row)
    this.connection = {...session.pinnedRequest, namespace: row.namespace, allNamespaces: false}
  }

  async describe(signal: AbortSignal): Promise<Description> {
    const {session, row, resource, connection} = this
    const {namespace, name} = row
    // A control plane is the first branch of its cluster's tree.
    const isControlPlane = !RECONCILED.includes(resource) && !MEMBER_LABELS.has(resource)
    const subject: Subject = isControlPlane
      ? {resource: Clusters, key: {namespace, name: row.cluster}}
      : {resource, key: {namespace, name}}
    const options = {kubectlFlags: kubectlFlagsOf(connection)}
    if (!session.live) return describe(session.source, subject, options)
    // The session keeps only a part of each object, and the rest is evidence.
    const request = {connection, timeoutMs: session.request.timeoutMs, byName: resource === Machines}
    const description = await withSource(request, signal, ({source, settle}) =>
      settle(() => describe(source, subject, options)),
    )
    if (description.tree.length === 0)
      throw new Failure(`${row.kind} ${keyText(row)} cannot be read any more.`, description.notices[0])
    return description
  }

  async object(signal: AbortSignal): Promise<KubeObject> {
    const {row, resource, session} = this
    const management = session.live?.source.cache.registry.management
    const seen = management
      ? await management.see({...resource, decode: slim}, row, {signal})
      : session.source.get(MANAGEMENT, resource, row)
    if (seen.is === 'present') return maskSecrets(seen.value)
    throw new Failure(
      seen.is === 'unknown' ? seen.message : `${row.kind} ${keyText(row)} does not exist any more.`,
    )
  }

  /** The consoles of the row's machines. Those of a live cluster are followed. */
  async logs(listener: LogsListener, signal: AbortSignal): Promise<void> {
    const {session, row, resource, connection} = this
    const request = {
      connection,
      source: 'console',
      follow: session.live !== undefined,
      tail: resource === Machines ? TAIL.lines : undefined,
      mostStreams: MOST_CONSOLES,
      timeoutMs: session.request.timeoutMs,
    } as const
    const open = {source: session.source, settle: async <T>(work: () => T) => work()}
    await logsOf(open, {resource, key: {namespace: row.namespace, name: row.name}}, request, listener, signal)
  }

  async trace(listener: TraceListener, signal: AbortSignal): Promise<void> {
    const {connection, resource, row} = this
    const related = resource === Clusters || resource === Machines
    await trace({connection, related, words: [`${qualifiedName(resource)}/${row.name}`]}, listener, signal)
  }

  /** With none of the flags that override a guard. */
  reconcile(dryRun: boolean, listener: ReconcileListener, signal: AbortSignal): Promise<Item[]> {
    return reconcile({...this.connection, ...this.targets(), mode: 'once', dryRun}, listener, signal)
  }

  /** The command that `reconcile` stands for. */
  get command(): string {
    const {objects, selector} = this.targets()
    const selection = selector ? ['-l', selector] : []
    const commands = new Commands(kubectlFlagsOf(this.connection))
    return commands.kubectl('capk', 'reconcile', ...objects, ...selection, '-n', this.row.namespace ?? '')
  }

  private targets(): Pick<ReconcileRequest, 'objects' | 'selector'> {
    const {resource, row} = this
    if (RECONCILED.includes(resource))
      return {objects: [`${row.kind.toLowerCase()}/${row.name}`], selector: undefined}
    const label = MEMBER_LABELS.get(resource)
    return {
      objects: ['machines'],
      selector: `${CLUSTER_LABEL}=${row.cluster},${label ? `${label}=${row.name}` : CONTROL_PLANE_LABEL}`,
    }
  }
}
