// Probes and metrics, over plain HTTP.
import {once} from 'node:events'
import type {Server, ServerResponse} from 'node:http'
import type {AddressInfo} from 'node:net'
import {hostPortText} from '../kube/endpoint.js'
import {explain, Failure} from '../model/failure.js'
import type {ListenAddress} from '../model/listen-address.js'

export interface Page {
  readonly status: number
  readonly text: string
  readonly type?: string
}

export type Pages = Map<string, () => Page | Promise<Page>>

export interface Site {
  readonly flag: string
  readonly address: ListenAddress
  readonly pages: Pages
}

const LISTEN_FAULTS: Readonly<Record<string, string>> = {
  EADDRINUSE: 'something else listens there',
  EACCES: 'this user may not use that port',
  EADDRNOTAVAIL: 'this machine has no such address',
  ENOTFOUND: 'that name is unknown',
}

export const addressText = ({host = '', port}: ListenAddress): string => hostPortText({host, port})

async function answer(pages: Pages, url: string, reply: ServerResponse): Promise<void> {
  const missing = (): Page => ({status: 404, text: `Served here: ${[...pages.keys()].join(', ')}\n`})
  const {status, text, type} = await Promise.resolve()
    .then(pages.get(url.replace(/\/?(\?.*)?$/, '')) ?? missing)
    .catch((error: unknown): Page => ({status: 500, text: explain(error)}))
  reply.writeHead(status, {'content-type': type ?? 'text/plain; charset=utf-8'}).end(text)
}

async function open({flag, address, pages}: Site): Promise<Server> {
  const {createServer} = await import('node:http')
  const server = createServer(({url = ''}, reply) => void answer(pages, url, reply))
  try {
    await once(server.listen(address), 'listening')
    return server
  } catch (error) {
    const fault = LISTEN_FAULTS[(error as NodeJS.ErrnoException).code ?? ''] ?? explain(error)
    throw new Failure(`Cannot listen on ${addressText(address)}: ${fault}.`, `Give ${flag} another address.`)
  }
}

/** Serves while `run` lasts. An address that cannot be had fails before it begins. */
export async function whileServing<T>(
  sites: readonly Site[],
  notice: (text: string) => void,
  run: () => Promise<T>,
): Promise<T> {
  const servers: Server[] = []
  try {
    for (const site of sites) {
      const server = await open(site)
      servers.push(server)
      const {port} = server.address() as AddressInfo
      notice(`Serving ${[...site.pages.keys()].join(', ')} on ${addressText({...site.address, port})}.`)
    }
    return await run()
  } finally {
    for (const server of servers) server.close().closeAllConnections()
  }
}
