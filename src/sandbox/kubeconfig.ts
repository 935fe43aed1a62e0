import {dump} from 'js-yaml'
import {Client} from '../kube/client.js'
import type {Endpoint} from '../kube/endpoint.js'
import {Sensitive} from '../model/sensitive.js'
import type {KeyPair} from './servers/pki.js'

export const CONTEXTS = {management: 'sandbox', infra: 'sandbox-infra', workload: 'sandbox-workload'} as const
export type Role = keyof typeof CONTEXTS

/** One user's way into one sandbox cluster: a kubeconfig context. */
export interface Access {
  readonly name: string
  readonly server: string
  readonly ca: string
  readonly credentials: KeyPair
  readonly namespace?: string
}

const base64 = (text: string): string => Buffer.from(text).toString('base64')

/** The first context is the current one. */
export function kubeconfigText(...contexts: readonly Access[]): string {
  const document = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': contexts[0]?.name,
    contexts: contexts.map(({name, namespace}) => ({name, context: {cluster: name, user: name, namespace}})),
    clusters: contexts.map(({name, server, ca}) => ({
      name,
      cluster: {server, 'certificate-authority-data': base64(ca)},
    })),
    users: contexts.map(({name, credentials: {cert, key}}) => ({
      name,
      user: {'client-certificate-data': base64(cert), 'client-key-data': base64(key)},
    })),
  }
  return dump(document, {lineWidth: -1, skipInvalid: true})
}

export function endpointOf({server, ca, credentials: {cert, key}}: Access): Endpoint {
  return {
    server,
    ca: Buffer.from(ca),
    identity: {certificate: {cert: Buffer.from(cert), key: Sensitive.of(key)}},
  }
}

/** Patient, since three API servers that start together can keep a small machine busy. */
export function connect(access: Access): Client {
  return new Client(endpointOf(access), {name: `the ${access.name} cluster`, timeoutMs: 60_000, env: {}})
}
