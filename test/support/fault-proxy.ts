import {connect, createServer, type Socket} from 'node:net'
import {LOOPBACK, listen} from '../../src/sandbox/servers/ports.js'

/** A TCP relay to a loopback port that fails on demand. TLS passes through it untouched. */
export async function startFaultProxy(target: number | {port: number}) {
  const port = typeof target === 'number' ? target : target.port
  const links = new Set<{client: Socket; isSilent: boolean}>()
  let mode: 'relay' | 'silent' | 'reset' = 'relay'
  let maxAgeMs: number | undefined
  let connections = 0
  let latencyMs = 0
  const later = (work: () => unknown) => (latencyMs > 0 ? setTimeout(work, latencyMs) : work())

  const server = createServer({noDelay: true}, (client) => {
    connections++
    client.on('error', () => {})
    if (mode === 'reset') return void client.resetAndDestroy()
    const link = {client, isSilent: mode === 'silent'}
    const upstream = connect({port, host: LOOPBACK, noDelay: true}).on('error', () => {})
    const ageLimit = maxAgeMs === undefined ? undefined : setTimeout(() => client.destroy(), maxAgeMs)
    links.add(link)
    client.on('data', (chunk) => link.isSilent || upstream.write(chunk))
    upstream.on('data', (chunk) => link.isSilent || later(() => client.write(chunk)))
    upstream.on('close', () => link.isSilent || later(() => client.end()))
    client.on('close', () => {
      clearTimeout(ageLimit)
      links.delete(link)
      upstream.destroy()
    })
  })
  const ownPort = await listen(server)
  const cutAll = () => {
    for (const {client} of links) client.destroy()
  }
  const silenceOpen = () => {
    for (const link of links) link.isSilent = true
  }

  return {
    port: ownPort,
    url: `https://${LOOPBACK}:${ownPort}`,
    /** How many were ever accepted. */
    get connections() {
      return connections
    },
    get open() {
      return links.size
    },
    cutAll,
    /** Open connections lose every byte from now on, as after a NAT forgot them. New ones work. */
    silenceOpen,
    /** The same for the newest connection alone. */
    silenceNewest() {
      for (const link of [...links].slice(-1)) link.isSilent = true
    },
    /** The same for new connections too, until `restore`. */
    goSilent() {
      mode = 'silent'
      silenceOpen()
    },
    /** Cuts open connections and resets new ones, until `restore`. */
    goDown() {
      mode = 'reset'
      cutAll()
    },
    /** Holds back all that the server sends, as a long way would. */
    delayBy(ms: number) {
      latencyMs = ms
    },
    /** Applies to connections made from now on. */
    cutAtAge(ms: number) {
      maxAgeMs = ms
    },
    /** New connections work again. Silenced ones stay silent. */
    restore() {
      mode = 'relay'
      maxAgeMs = undefined
    },
    async close() {
      cutAll()
      await new Promise((resolve) => server.close(resolve))
    },
  }
}
