import {createServer, type Server, type Socket} from 'node:net'
import {dump, load} from 'js-yaml'
import {listen} from '../../support/index.js'

export const base64 = (text: string) => Buffer.from(text).toString('base64')

/** A kubeconfig with fields of its cluster replaced, and with another user if one is given. */
export function edited(kubeconfig: string, {cluster = {}, user = undefined as object | undefined}) {
  const config: any = load(kubeconfig)
  Object.assign(config.clusters[0].cluster, cluster)
  if (user) config.users[0].user = user
  return dump(config, {skipInvalid: true})
}

export function secret(namespace: string, name: string, data: Record<string, string>) {
  const encoded = Object.entries(data).map(([key, value]) => [key, base64(value)])
  return {apiVersion: 'v1', kind: 'Secret', metadata: {namespace, name}, data: Object.fromEntries(encoded)}
}

export function condition(type: string, status: string) {
  return {type, status, reason: 'Recorded', message: '', lastTransitionTime: '2020-01-01T00:00:00Z'}
}

interface Extras {
  labels?: Record<string, string>
  isMarkedReady?: boolean
  /** The spec of a KubevirtCluster for it. */
  provider?: object
}

/** A Cluster API cluster: its kubeconfig Secret, if it has one, its KubevirtCluster, and last the Cluster. */
export function capiCluster(
  namespace: string,
  name: string,
  kubeconfig?: string,
  extras: Extras = {},
): any[] {
  const {labels, isMarkedReady, provider} = extras
  const apiGroup = 'infrastructure.cluster.x-k8s.io'
  return [
    kubeconfig !== undefined && secret(namespace, `${name}-kubeconfig`, {value: kubeconfig}),
    provider && {
      apiVersion: `${apiGroup}/v1alpha1`,
      kind: 'KubevirtCluster',
      metadata: {namespace, name},
      spec: provider,
    },
    {
      apiVersion: 'cluster.x-k8s.io/v1beta2',
      kind: 'Cluster',
      metadata: {namespace, name, labels},
      spec: {paused: false, infrastructureRef: provider && {apiGroup, kind: 'KubevirtCluster', name}},
      status:
        isMarkedReady === undefined
          ? undefined
          : {conditions: [condition('Available', isMarkedReady ? 'True' : 'False')]},
    },
  ].filter(Boolean)
}

export function node(name: string, isReady = true) {
  const status = {conditions: [{type: 'Ready', status: isReady ? 'True' : 'False'}]}
  return {apiVersion: 'v1', kind: 'Node', metadata: {name}, status}
}

/** Listens on loopback. Closing it cuts what is still connected. */
export async function serve(server: Server) {
  const sockets = new Set<Socket>()
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})))
  const port = await listen(server)
  const close = () => {
    server.close()
    for (const socket of sockets) socket.destroy()
  }
  return {port, url: `https://127.0.0.1:${port}`, sockets, close}
}

/** Accepts connections and never says a word. */
export const serveSilence = () => serve(createServer((socket) => socket.resume()))

export const byName = (items: any[]) => Object.fromEntries(items.map((item) => [item.name, item]))

export const verdicts = (items: any[]) =>
  Object.fromEntries(items.map(({name, status, cause}) => [name, cause ? `${status} ${cause}` : status]))

export const jsonLines = (text: string) =>
  text
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
