import {DEPLOYMENT_LABEL} from '../fleet/cluster-branch.js'
import {describeFleet, type Focus} from '../fleet/describe.js'
import {KubeadmControlPlanes, MachineDeployments} from '../fleet/kinds.js'
import type {ObjectRow} from '../fleet/live/rows.js'
import {KINDS_OF} from '../fleet/live/tables.js'
import {Commands} from '../fleet/next-command.js'
import type {Description} from '../fleet/tree.js'
import {CLUSTER_LABEL, Clusters, CONTROL_PLANE_LABEL, Machines} from '../model/cluster-api.js'
import {Failure} from '../model/failure.js'
import {maskSecrets} from '../model/masking.js'
import {type KubeObject, keyText} from '../model/object.js'
import {qualifiedName, type Resource, slim} from '../model/resource.js'
import {type ConnectionRequest, kubectlFlagsOf} from './connection.js'
import type {Item} from './reconcile/item.js'
import type {ReconcileListener, ReconcileRequest} from './reconcile/request.js'
import {reconcile} from './reconcile/run.js'
import type {TopSession} from './top.js'
import {type TraceListener, trace} from './trace.js'

/** What the keys of `top` can do to one row. Each runs the service of the command that does the same. */
export class RowActions {
  private readonly resource: Resource
  private readonly connection: ConnectionRequest

  constructor(
    private readonly session: TopSession,
    private readonly row: ObjectRow,
  ) {
    const kinds = Object.values(KINDS_OF).flat()
    this.resource = kinds.find(({kind}) => kind === row.kind) ?? Machines
    this.connection = {...session.pinnedRequest, namespace: row.namespace, allNamespaces: false}
  }

  describe(signal: AbortSignal): Promise<Description> {
    const {session, row, resource} = this
    const {namespace = ''} = row
    // A control plane is the first branch of its cluster's tree.
    const focus = resource === KubeadmControlPlanes ? {kind: Clusters.kind, name: row.cluster} : row
    return describeFleet(session.fleet.cache, {kind: focus.kind, namespace, name: focus.name} as Focus, {
      signal,
      patienceMs: session.request.timeoutMs,
      kubectlFlags: kubectlFlagsOf(this.connection),
    })
  }

  /** Read live, since the stores keep only a part of each object. */
  async object(signal: AbortSignal): Promise<KubeObject> {
    const {row, resource} = this
    const {management} = this.session.fleet.cache.registry
    const object = await management.get({...resource, decode: slim}, row, {signal})
    if (!object) throw new Failure(`${row.kind} ${keyText(row)} does not exist any more.`)
    return maskSecrets(object)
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

  /** No reconciler of ours looks after a deployment or a control plane, so these stand for their machines. */
  private targets(): Pick<ReconcileRequest, 'objects' | 'selector'> {
    const {resource, row} = this
    const membersBy = (label: string) => ({
      objects: ['machines'],
      selector: `${CLUSTER_LABEL}=${row.cluster},${label}`,
    })
    if (resource === MachineDeployments) return membersBy(`${DEPLOYMENT_LABEL}=${row.name}`)
    if (resource === KubeadmControlPlanes) return membersBy(CONTROL_PLANE_LABEL)
    return {objects: [`${row.kind.toLowerCase()}/${row.name}`], selector: undefined}
  }
}
