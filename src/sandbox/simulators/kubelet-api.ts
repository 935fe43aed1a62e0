// The part of a kubelet that an API server asks for a pod's log.
import type {ServerResponse} from 'node:http'
import {createServer} from 'node:https'
import {onAbort} from '../../kube/abort.js'
import type {ObjectKey} from '../../model/object.js'
import type {Authority} from '../servers/pki.js'
import {LOOPBACK, listen} from '../servers/ports.js'

const CONTAINER_LOGS = /^\/containerLogs\/([^/]+)\/([^/]+)\/([^/]+)$/
const FOLLOW_POLL_MS = 100

export interface SimulatedLog {
  /** Oldest first. A later answer only adds to them. */
  readonly lines: readonly (readonly [epochMs: number, text: string])[]
  readonly isOver?: boolean
}

/** Nothing, where there is no such container. */
export type LogOf = (pod: ObjectKey, container: string, previous: boolean) => SimulatedLog | undefined

function serve(response: ServerResponse, query: URLSearchParams, read: () => SimulatedLog | undefined): void {
  const numberOf = (name: string): number => Number(query.get(name) ?? Infinity)
  const since = Date.parse(query.get('sinceTime') ?? '') || Date.now() - numberOf('sinceSeconds') * 1000
  const stampOf = (time: number): string =>
    query.get('timestamps') === 'true' ? new Date(time).toISOString().replace('Z', '000000Z ') : ''
  let room = numberOf('limitBytes')
  let next = Math.max(0, (read()?.lines.length ?? 0) - numberOf('tailLines'))
  const write = (): void => {
    const {lines = [], isOver} = read() ?? {isOver: true}
    const fresh = lines.slice(next).filter(([time]) => time >= since)
    const bytes = Buffer.from(fresh.map(([time, text]) => `${stampOf(time)}${text}\n`).join(''))
    response.write(bytes.subarray(0, room))
    next = Math.max(next, lines.length)
    room -= bytes.length
    if (isOver || room <= 0 || query.get('follow') !== 'true') response.end()
    else if (!response.destroyed) setTimeout(write, FOLLOW_POLL_MS).unref()
  }
  response.writeHead(200, {'content-type': 'text/plain'}).flushHeaders()
  write()
}

/** Gives the part of a Node's status that leads an API server here. */
export async function serveKubeletApi(authority: Authority, logOf: LogOf, signal: AbortSignal) {
  const server = createServer(await authority.serving(), (request, response) => {
    const {pathname, searchParams} = new URL(request.url ?? '', `https://${LOOPBACK}`)
    const [, namespace, name = '', container = ''] = CONTAINER_LOGS.exec(pathname) ?? []
    const read = () => logOf({namespace, name}, container, searchParams.get('previous') === 'true')
    if (read()) serve(response, searchParams, read)
    else response.writeHead(400).end(`container "${container}" in pod "${name}" is not available`)
  })
  const Port = await listen(server)
  onAbort(signal, () => server.close().closeAllConnections())
  return {addresses: [{type: 'InternalIP', address: LOOPBACK}], daemonEndpoints: {kubeletEndpoint: {Port}}}
}
