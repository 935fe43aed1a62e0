import {join} from 'node:path'
import {isApiError} from '../../src/kube/errors.js'
import {apply, installCrds, namespace, resourceOf} from '../../src/sandbox/apply.js'
import {findBinaries} from '../../src/sandbox/binaries/find.js'
import {ADMINS, type SandboxServer} from '../../src/sandbox/servers/api-server.js'
import {Servers} from '../../src/sandbox/servers/servers.js'
import {allFinished} from '../../src/sandbox/until.js'
import {Account, type Rule} from './account.js'
import {AuditLog} from './audit.js'
import {type CrdSet, crdsOf} from './crds.js'
import {parseObjects} from './upstream.js'

export interface ClusterOptions {
  crds?: CrdSet[]
  /** More flags for kube-apiserver. */
  flags?: string[]
}

const keyOf = ({metadata}) => ({namespace: metadata.namespace ?? 'default', name: metadata.name})

/** A real API server, and what tests do with one. */
export class TestCluster {
  /** The test's own account, which is not audited. */
  admin!: Account
  /** An administrator too, for the product under test. */
  product!: Account
  private readonly accounts: Account[] = []

  private constructor(
    readonly server: SandboxServer,
    readonly audit: AuditLog,
  ) {}

  static async start(servers: Servers, name: string, {crds = [], flags = []}: ClusterOptions = {}) {
    const audit = new AuditLog(join(servers.folder, `${name}.audit`))
    const cluster = new TestCluster(await servers.add(name, [...audit.flags, ...flags]), audit)
    cluster.admin = await cluster.adminAccount('admin')
    cluster.product = await cluster.adminAccount('product')
    await cluster.installCrds(...crds)
    return cluster
  }

  get client() {
    return this.admin.client
  }

  get url() {
    return this.server.url
  }

  get port() {
    return this.server.port
  }

  adminAccount(user: string) {
    return this.enrol(user, [ADMINS])
  }

  /** An account with these rights only: everywhere, or in one namespace. */
  async account(user: string, rules: Rule[] = [], namespace?: string) {
    const account = await this.enrol(user, [])
    if (rules.length > 0) await account.grant(rules, namespace)
    return account
  }

  installCrds(...sets: CrdSet[]) {
    return installCrds(this.client, sets.flatMap(crdsOf))
  }

  /** Applies in order, creates missing namespaces, and writes each `status` too. Gives what was stored. */
  async apply(input: string | object | object[]): Promise<any[]> {
    const stored: any[] = []
    for (const object of typeof input === 'string' ? parseObjects(input) : ([input].flat() as any[])) {
      stored.push(await this.applyOne(object))
    }
    return stored
  }

  /** The whole object as stored, or nothing. Takes anything with `apiVersion`, `kind` and `metadata`. */
  async read(object): Promise<any> {
    return this.client.get(await resourceOf(this.client, object), keyOf(object))
  }

  async delete(object) {
    return this.client.delete(await resourceOf(this.client, object), keyOf(object))
  }

  mark() {
    return this.audit.mark()
  }

  stop() {
    return this.server.stop()
  }

  /** Comes back on the same port with the same objects, whether it was running or stopped. */
  async restart() {
    await this.server.stop()
    await this.server.resume()
  }

  closeClients() {
    for (const {client} of this.accounts) client.close()
  }

  private async enrol(user: string, groups: string[]) {
    const account = new Account(this, user, await this.server.access(user, groups))
    this.accounts.push(account)
    return account
  }

  private async applyOne({status, ...object}: any) {
    const {client} = this
    if (object.kind === 'CustomResourceDefinition') {
      await installCrds(client, [object])
      return this.read(object)
    }
    const stored = await apply(client, object).catch(async (error) => {
      if (!isApiError(error, 'not-found', 'unknown-path') || !object.metadata.namespace) throw error
      await apply(client, namespace(object.metadata.namespace))
      return apply(client, object)
    })
    if (!status) return stored
    const subresource = object.kind === 'VirtualMachineInstance' ? undefined : 'status'
    return client.patch(await resourceOf(client, object), keyOf(object), {status}, {subresource})
  }
}

/** Starts one etcd and, in parallel, an API server for each name. */
export async function startClusters<Name extends string>(wanted: Record<Name, ClusterOptions>) {
  const servers = await Servers.start(await findBinaries())
  const started: TestCluster[] = []
  const stop = async () => {
    for (const cluster of started) cluster.closeClients()
    await servers.stop()
  }
  const start = async ([name, options]: [string, ClusterOptions]) => {
    const cluster = await TestCluster.start(servers, name, options)
    started.push(cluster)
    return [name, cluster] as const
  }
  const etcd = async (path: string, body: object): Promise<any> => {
    const reply = await fetch(`${servers.etcd.url}/v3/kv/${path}`, {
      method: 'POST',
      body: JSON.stringify(body),
    })
    if (!reply.ok) throw new Error(`etcd refused ${path}: ${await reply.text()}`)
    return reply.json()
  }
  /** Forgets every cluster's history. */
  const compact = async () => {
    const {header} = await etcd('put', {key: btoa('compaction'), value: ''})
    await etcd('compaction', {revision: header.revision, physical: true})
  }
  try {
    const clusters = Object.fromEntries(await allFinished(Object.entries<ClusterOptions>(wanted).map(start)))
    const {folder, authority} = servers
    return {...(clusters as Record<Name, TestCluster>), servers, folder, authority, compact, stop}
  } catch (error) {
    await stop()
    throw error
  }
}

export type TestClusters<Name extends string> = Awaited<ReturnType<typeof startClusters<Name>>>
