import {BadInput} from './failure.js'

const HIGHEST_PORT = 65_535

export interface ListenAddress {
  /** None means every interface. */
  readonly host?: string
  /** 0 means any that is free. */
  readonly port: number
}

/** Go's `host:port`, `[::1]:port` or `:port`. As in controller-runtime, a bare `0` means nowhere. */
export function parseListenAddress(text: string): ListenAddress | undefined {
  if (text === '0') return undefined
  const [, ipv6, name, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]*)):(\d+)$/i.exec(text) ?? []
  if (port === undefined || Number(port) > HIGHEST_PORT) {
    throw new BadInput(
      `"${text}" is not an address to listen on.`,
      `Give a host and a port up to ${HIGHEST_PORT}, such as 127.0.0.1:8080, or :8080 for every interface.`,
    )
  }
  return {host: ipv6 ?? (name || undefined), port: Number(port)}
}
