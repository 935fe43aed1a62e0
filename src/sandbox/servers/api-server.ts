import {mkdirSync, renameSync, writeFileSync} from 'node:fs'
import {get} from 'node:https'
import {join} from 'node:path'
import {checkServerIdentity} from 'node:tls'
import type {Access} from '../kubeconfig.js'
import {until} from '../until.js'
import {Child} from './child.js'
import type {Authority, KeyPair} from './pki.js'
import {freePort, LOOPBACK, retryingTakenPorts} from './ports.js'

export const ADMINS = 'system:masters'
/** The name under which an API server calls its aggregated APIs. */
export const AGGREGATOR = 'aggregator'

interface ServerSetup {
  readonly name: string
  readonly program: string
  readonly etcdUrl: string
  readonly authority: Authority
  readonly folder: string
  /** These come last, so they win. */
  readonly flags: readonly string[]
}

/** One real kube-apiserver. What it stores, and its port, outlast a restart. */
export class SandboxServer {
  port = 0
  private child?: Child
  private readonly hosts = new Set(['localhost', LOOPBACK])
  private certifying: Promise<unknown> = Promise.resolve()

  private constructor(
    readonly setup: ServerSetup,
    private readonly monitor: KeyPair,
    /** Its newest certificate. */
    public serving: KeyPair,
  ) {}

  static async start(setup: ServerSetup, signal?: AbortSignal): Promise<SandboxServer> {
    const {authority, folder} = setup
    const monitor = await authority.client('system:sandbox', [ADMINS])
    const server = new SandboxServer(setup, monitor, await authority.serving())
    mkdirSync(folder)
    server.save('ca.crt', authority.cert)
    server.savePair('aggregator', await authority.client(AGGREGATOR))
    server.savePair('serving', server.serving)
    server.save('service-accounts.key', (await authority.client('service-accounts')).key)
    await retryingTakenPorts(async () => {
      server.port = await freePort()
      await server.resume(signal)
    })
    return server
  }

  get url(): string {
    return `https://${LOOPBACK}:${this.port}`
  }

  get pid(): number | undefined {
    return this.child?.isRunning ? this.child.pid : undefined
  }

  async access(user: string, groups: readonly string[] = [ADMINS]): Promise<Access> {
    const {name, authority} = this.setup
    return {name, server: this.url, ca: authority.cert, credentials: await authority.client(user, groups)}
  }

  async stop(): Promise<void> {
    await this.child?.kill()
  }

  async resume(signal?: AbortSignal): Promise<void> {
    if (this.child?.isRunning) return
    const {name, program, folder} = this.setup
    this.child = new Child(`The ${name} API server`, [program, ...this.flags()], join(folder, 'server.log'))
    await this.child.untilReady(
      async () => (await this.answers('/readyz')) && this.answers('/api/v1/namespaces/default'),
      signal,
    )
  }

  /** Adds a name to the serving certificate, as kubeadm does for a cluster's endpoint. The server reloads it. */
  async certify(host: string, signal?: AbortSignal): Promise<void> {
    this.hosts.add(host)
    const isServed = () => this.answers('/version', host)
    const reissue = async (): Promise<void> => {
      if (await isServed()) return
      this.serving = await this.setup.authority.serving([...this.hosts])
      this.save('serving.crt', this.serving.cert)
      await until(`a certificate for ${host}`, isServed, signal)
    }
    this.certifying = this.certifying.then(reissue, reissue)
    await this.certifying
  }

  private answers(path: string, certifiedHost = LOOPBACK): Promise<boolean> {
    return new Promise((resolve) => {
      const request = get(`${this.url}${path}`, {
        ...this.monitor,
        ca: this.setup.authority.cert,
        checkServerIdentity: (_, certificate) => checkServerIdentity(certifiedHost, certificate),
        agent: false,
        signal: AbortSignal.timeout(5000),
      })
      request.on('response', (response) => resolve(response.resume().statusCode === 200))
      request.on('error', () => resolve(false))
    })
  }

  private save(name: string, content: string): void {
    const path = join(this.setup.folder, name)
    writeFileSync(`${path}.new`, content, {mode: 0o600})
    renameSync(`${path}.new`, path)
  }

  private savePair(name: string, {cert, key}: KeyPair): void {
    this.save(`${name}.crt`, cert)
    this.save(`${name}.key`, key)
  }

  private flags(): string[] {
    const {name, etcdUrl, folder, flags} = this.setup
    const file = (base: string): string => join(folder, base)
    return [
      `--etcd-servers=${etcdUrl}`,
      `--etcd-prefix=/${name}`,
      `--secure-port=${this.port}`,
      `--bind-address=${LOOPBACK}`,
      `--advertise-address=${LOOPBACK}`,
      `--tls-cert-file=${file('serving.crt')}`,
      `--tls-private-key-file=${file('serving.key')}`,
      `--client-ca-file=${file('ca.crt')}`,
      `--proxy-client-cert-file=${file('aggregator.crt')}`,
      `--proxy-client-key-file=${file('aggregator.key')}`,
      `--service-account-key-file=${file('service-accounts.key')}`,
      `--service-account-signing-key-file=${file('service-accounts.key')}`,
      '--service-account-issuer=https://kubernetes.default.svc',
      '--authorization-mode=RBAC',
      '--endpoint-reconciler-type=none',
      '--disable-admission-plugins=ServiceAccount',
      // With these two, a webhook's Service never leads off the machine.
      '--service-cluster-ip-range=127.96.0.0/16',
      '--enable-aggregator-routing=true',
      ...flags,
    ]
  }
}
