import {randomBytes} from 'node:crypto'
import {renameSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {isApiError} from '../../src/kube/errors.js'
import {API_SERVER_PORT} from '../../src/model/capk.js'
import {apply, namespace, resourceOf} from '../../src/sandbox/apply.js'
import {Chronicle, latest, ROLES, type Role} from './history.js'
import type {Design} from './plan.js'
import {ApiProxy, type Exchange, refusal} from './proxy.js'
import {patiently, type Rig} from './rig.js'

/** In the name of every object that the product must leave alone. */
export const BYSTANDER = 'bystander'
/** The label of an object that has one of the product's names, and is not the product's. */
export const STRANGER = 'stranger'

/** A namespace on each cluster, an account, and proxies that no other seed shares. */
export class Tenant {
  readonly chronicle = new Chronicle(({kind, metadata}) => {
    // A tunnel to a VM's API server ends at the proxy too.
    if (kind === 'KubevirtMachine')
      this.rig.fleet.redirect(metadata.name, API_SERVER_PORT, this.proxies.workload.network.port)
  })
  readonly proxies = {} as Record<Role, ApiProxy>
  /** Texts that only Secrets and kubeconfigs hold. */
  readonly markers: string[] = []
  /** Tokens that the proxies no longer accept. */
  readonly revoked = new Set<string | undefined>()
  /** Gets the product's requests. */
  handle = (exchange: Exchange): unknown => exchange.pass()
  /** Files for the management cluster. The trace's requests meet network faults only. */
  kubeconfig!: string
  traceKubeconfig!: string

  private constructor(
    readonly rig: Rig,
    readonly design: Design,
    /** Names its namespaces, its cluster and its account. */
    readonly id: string,
  ) {}

  static async open(rig: Rig, design: Design) {
    const tenant = new Tenant(rig, design, rig.newTenantId())
    const traceToken = tenant.plant()
    const handle = (exchange: Exchange) => {
      if (tenant.revoked.has(exchange.token)) return exchange.answer(refusal(401, exchange.method))
      return exchange.token === traceToken ? exchange.pass() : tenant.handle(exchange)
    }
    rig.history.chronicles.set(tenant.id, tenant.chronicle)
    const access = await rig.fleet.management.server.access(tenant.id)
    for (const role of ROLES) {
      const server = rig.fleet[role].url
      tenant.proxies[role] = await ApiProxy.start(role, tenant.id, {...access, server}, rig.serving, handle)
      await tenant.put(role, namespace(tenant.id))
    }
    tenant.kubeconfig = tenant.save('kubeconfig', tenant.kubeconfigText('management'))
    tenant.traceKubeconfig = tenant.save('trace-kubeconfig', tenant.kubeconfigText('management', traceToken))
    return tenant
  }

  /** The cluster that has its VMs. */
  get host(): Role {
    return this.design === 'central' ? 'management' : 'infra'
  }

  /** A new secret, which is looked for from now on. */
  plant(): string {
    const marker = `planted${randomBytes(12).toString('hex')}`
    this.markers.push(marker)
    return marker
  }

  kubeconfigText(role: Role, token = this.plant(), namespace = this.id): string {
    const cluster = {
      server: this.proxies[role].url,
      'certificate-authority-data': btoa(this.rig.fleet.authority.cert),
    }
    return JSON.stringify({
      'current-context': role,
      contexts: [{name: role, context: {cluster: role, user: role, namespace}}],
      clusters: [{name: role, cluster}],
      users: [{name: role, user: {token}}],
    })
  }

  pathOf(name: string): string {
    return join(this.rig.folder, `${this.id}-${name}`)
  }

  save(name: string, content: string): string {
    writeFileSync(this.pathOf(name), content, {mode: 0o600})
    return this.pathOf(name)
  }

  /** Sets the wall clock of the product's real processes, running ones included. Gives the file that they read it from. */
  skewClock(ms: number): string {
    renameSync(this.save('next-skew', `${ms}`), this.pathOf('skew'))
    return this.pathOf('skew')
  }

  /** Applies objects in order, past the proxy. Those that take a namespace get the tenant's. */
  async put(role: Role, ...objects: any[]): Promise<any[]> {
    const {client} = this.rig.fleet[role]
    const stored: any[] = []
    for (const object of objects) {
      const placed = async () =>
        (await resourceOf(client, object)).namespaced
          ? {...object, metadata: {...object.metadata, namespace: this.id}}
          : object
      stored.push(await patiently(async () => apply(client, await placed())))
    }
    return stored
  }

  /** An object that has gone meanwhile is left so. */
  async patch(role: Role, object: any, patch: any) {
    const {client} = this.rig.fleet[role]
    await patiently(async () =>
      client.patch(await resourceOf(client, object), object.metadata, patch).catch((error) => {
        if (!isApiError(error, 'not-found')) throw error
      }),
    )
  }

  async remove(role: Role, object: any) {
    await patiently(() => this.rig.fleet[role].delete(object))
  }

  /** Clears away what would weigh on the seeds that follow. */
  async close() {
    for (const proxy of Object.values(this.proxies)) await proxy.close()
    this.rig.history.chronicles.delete(this.id)
    for (const life of this.chronicle.all()) {
      const {kind, metadata} = latest(life)
      if (!metadata.namespace || kind === 'Cluster' || kind === 'Pod')
        await this.remove(life.role, latest(life))
    }
  }
}
