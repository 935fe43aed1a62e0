import type {Duplex} from 'node:stream'
import {Failure} from '../model/failure.js'
import {keyText, type ObjectKey} from '../model/object.js'
import type {ApiServer} from './api-server.js'
import {ApiError, NetworkError} from './errors.js'
import {resourcePath} from './paths.js'
import {openWebSocket} from './web-socket.js'

const PORT_FORWARD = {group: 'subresources.kubevirt.io', plural: 'virtualmachineinstances', namespaced: true}

/** Nothing listens at the tunnel's far end, as seen from inside its cluster: real evidence about the VM or pod. */
export class PortClosed extends NetworkError {
  constructor(detail: string, next: string) {
    super('refused', detail, undefined, next)
  }
}

/** There is no tunnel from here, which says nothing about the VM or pod. */
export class NoTunnel extends NetworkError {
  constructor(
    why: string,
    next = `It takes the right to get ${PORT_FORWARD.plural}/portforward in ${PORT_FORWARD.group}; with a route of your own, use --route direct.`,
  ) {
    super('no-route', `there is no tunnel (${why.replace(/\.$/, '')})`, undefined, next)
  }
}

function refusal(error: ApiError, instance: ObjectKey, port: number): NetworkError {
  // KubeVirt words every failure alike, also a network that its own pod cannot reach.
  if (error.code === 500 && /dialing VM:.*connection refused/s.test(error.status.message ?? ''))
    return new PortClosed(`port ${port} of VMI ${keyText(instance)} is closed`, 'Look at its console.')
  if (error.code >= 500)
    return new NoTunnel(
      error.message,
      "Check that KubeVirt's virt-api is up and can reach the VM; with a route of your own, use --route direct.",
    )
  if (error.kind === 'unknown-path') return new NoTunnel(`${PORT_FORWARD.group} is not served`)
  return new NoTunnel(error.message)
}

/** A byte stream to a port of a VM, through its infra cluster's API server, as `virtctl port-forward` opens it. */
export async function openTunnel(
  infra: ApiServer,
  instance: ObjectKey,
  port: number,
  signal: AbortSignal,
): Promise<Duplex> {
  const {createWebSocketStream} = await import('ws')
  const upgrade = {
    path: resourcePath(PORT_FORWARD, 'v1', instance, `portforward/${port}/tcp`),
    protocol: 'plain.kubevirt.io',
    doing: `get ${PORT_FORWARD.plural}/portforward ${keyText(instance)}`,
    signal,
  }
  try {
    return await openWebSocket(infra, upgrade, (webSocket, connection) =>
      createWebSocketStream(webSocket)
        .on('error', () => {})
        .once('close', () => connection.destroy()),
    )
  } catch (error) {
    signal.throwIfAborted()
    if (error instanceof ApiError) throw refusal(error, instance, port)
    throw error instanceof Failure ? new NoTunnel(error.message) : error
  }
}
