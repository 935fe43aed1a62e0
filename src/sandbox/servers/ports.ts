import {randomInt} from 'node:crypto'
import {once} from 'node:events'
import {type AddressInfo, createServer, type Server} from 'node:net'

export const LOOPBACK = '127.0.0.1'
const PORT_ATTEMPTS = 3
const handedOut = new Set<number>()

/** Resolves to the port, once the server listens on it. */
export async function listen(server: Server, port = 0, host = LOOPBACK): Promise<number> {
  await once(server.listen(port, host), 'listening')
  return (server.address() as AddressInfo).port
}

/** Below the range of outgoing connections, so that none takes the port while its server restarts. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = randomInt(15_000, 32_000)
    if (handedOut.has(port)) continue
    const server = createServer()
    try {
      await listen(server, port)
    } catch (error) {
      if (isPortTaken(error)) continue
      throw error
    }
    handedOut.add(port)
    await once(server.close(), 'close')
    return port
  }
}

function isPortTaken(error: unknown): boolean {
  return error instanceof Error && error.message.includes('address already in use')
}

/** Somebody else can take a free port before the program that it was meant for binds it. */
export async function retryingTakenPorts<T>(start: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start()
    } catch (error) {
      if (attempt === PORT_ATTEMPTS || !isPortTaken(error)) throw error
    }
  }
}
