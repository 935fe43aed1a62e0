import {randomUUID} from 'node:crypto'
import {writeFileSync} from 'node:fs'
import {join} from 'node:path'
import type {Client} from '../../src/kube/client.js'
import {type Access, connect, endpointOf, kubeconfigText} from '../../src/sandbox/kubeconfig.js'
import {until} from '../../src/sandbox/until.js'
import type {TestCluster} from './cluster.js'

export interface Rule {
  verbs: string[]
  apiGroups?: string[]
  resources?: string[]
  resourceNames?: string[]
  nonResourceURLs?: string[]
}

const RBAC = 'rbac.authorization.k8s.io'

/** One user of one cluster. */
export class Account {
  readonly client: Client
  /** The path of a kubeconfig file. */
  readonly kubeconfig: string
  readonly kubeconfigText: string

  constructor(
    readonly cluster: TestCluster,
    readonly user: string,
    readonly access: Access,
  ) {
    this.client = connect(access)
    this.kubeconfigText = kubeconfigText(access)
    this.kubeconfig = this.kubeconfigWith({})
  }

  get endpoint() {
    return endpointOf(this.access)
  }

  /** Writes a kubeconfig with another server (a proxy's), namespace or context name, and gives its path. */
  kubeconfigWith(changes: Partial<Access>): string {
    const path = join(this.cluster.server.setup.folder, `${randomUUID()}.kubeconfig`)
    writeFileSync(path, this.kubeconfigTextWith(changes), {mode: 0o600})
    return path
  }

  kubeconfigTextWith(changes: Partial<Access>): string {
    return kubeconfigText({...this.access, ...changes})
  }

  /** Resolves once the server honours the rules, with a way to take them back. */
  async grant(rules: Rule[], namespace?: string): Promise<() => Promise<void>> {
    const kind = namespace ? 'Role' : 'ClusterRole'
    const metadata = {name: `test-${randomUUID()}`, namespace}
    // A right that only this role gives shows when the authorizer has caught up.
    const witness = {verbs: ['get'], apiGroups: ['witness.test'], resources: [metadata.name]}
    const binding = {
      apiVersion: `${RBAC}/v1`,
      kind: `${kind}Binding`,
      metadata,
      roleRef: {apiGroup: RBAC, kind, name: metadata.name},
      subjects: [{apiGroup: RBAC, kind: 'User', name: this.user}],
    }
    const isInForce = async () => {
      const resourceAttributes = {namespace, verb: 'get', group: 'witness.test', resource: metadata.name}
      const review = await this.cluster.client.server.request({
        method: 'POST',
        path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
        headers: {'content-type': 'application/json'},
        body: JSON.stringify({spec: {user: this.user, resourceAttributes}}),
        doing: 'review access',
      })
      return JSON.parse(review.text).status.allowed
    }
    await this.cluster.apply([
      {apiVersion: `${RBAC}/v1`, kind, metadata, rules: [...rules, witness]},
      binding,
    ])
    await until('the grant', isInForce)
    return async () => {
      await this.cluster.delete(binding)
      await until('the revocation', async () => !(await isInForce()))
    }
  }

  requests(since?: {offset: number}) {
    return this.cluster.audit.requests(since, this.user)
  }

  writes(since?: {offset: number}) {
    return this.cluster.audit.writes(since, this.user)
  }
}
