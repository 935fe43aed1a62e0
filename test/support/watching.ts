import {createServer} from 'node:http'
import {request} from 'node:https'
import {anything, define} from '../../src/sandbox/crds/schema.js'
import {listen} from '../../src/sandbox/servers/ports.js'
import type {Account} from './account.js'
import type {Running} from './cli.js'

export const configMap = (namespace, name, data = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: {namespace, name},
  data,
})

/** A custom kind that takes any spec and status. Each `edition` is another schema. */
export function customKind(kind: string, {edition = 1, version = 'v1'} = {}) {
  const group = 'example.com'
  const crd: any = define({
    group,
    version,
    kind,
    spec: {...anything, description: `${edition}`},
    status: anything,
  })
  return {
    crd,
    resource: {group, versions: [version], kind, plural: crd.spec.names.plural, namespaced: true} as any,
    object: (namespace: string, name: string, spec = {}) => ({
      apiVersion: `${group}/${version}`,
      kind,
      metadata: {namespace, name},
      spec,
    }),
  }
}

/** Plain HTTP/1.1 in front of a real server, which cannot be made to answer 429 at will. */
export async function startHttp1Relay(account: Account) {
  const {server: target, ca, credentials} = account.access
  const relay = {
    url: '',
    port: 0,
    /** So many requests for objects get 429, with `Retry-After: 2`. */
    refusals: 0,
    /** Replaces the time that each watch asks for. The server sends a bookmark shortly before it is up. */
    watchSeconds: undefined as number | undefined,
    watches: [] as {at: number; isRefused: boolean}[],
    cutAll: () => server.closeAllConnections(),
    close() {
      server.close()
      server.closeAllConnections()
    },
  }
  const server = createServer((incoming, reply) => {
    const isRefused = incoming.url!.includes('/namespaces/') && relay.refusals > 0
    if (incoming.url!.includes('watch=true')) relay.watches.push({at: performance.now(), isRefused})
    if (isRefused) {
      relay.refusals--
      return void reply.writeHead(429, {'retry-after': '2'}).end('Too many requests, please try again later.')
    }
    const {host: _, ...headers} = incoming.headers
    const url = incoming.url!.replace(/(?<=timeoutSeconds=)\d+/, (asked) => `${relay.watchSeconds ?? asked}`)
    const outgoing = request(target + url, {ca, ...credentials, headers}, (answer) => {
      reply.writeHead(answer.statusCode!, answer.headers).flushHeaders()
      answer.on('error', () => reply.destroy()).pipe(reply)
    })
    outgoing.on('error', () => reply.destroy()).end()
    reply.on('close', () => outgoing.destroy())
  })
  relay.port = await listen(server)
  relay.url = `http://127.0.0.1:${relay.port}`
  return relay
}

/** The whole lines that a `-o json` stream has printed so far. */
export function entriesOf({stdout}: Pick<Running, 'stdout'>, ...types: string[]): any[] {
  const entries = stdout
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
  return types.length > 0 ? entries.filter(({type}) => types.includes(type)) : entries
}

export const changesOf = (run: Pick<Running, 'stdout'>) => entriesOf(run, 'ADDED', 'MODIFIED', 'DELETED')
export const statesOf = (run: Pick<Running, 'stdout'>) => entriesOf(run, 'WATCH').map(({state}) => state)
