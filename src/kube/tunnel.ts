import {once} from 'node:events'
import type {Duplex} from 'node:stream'
import {Failure} from '../model/failure.js'
import {keyText, type ObjectKey} from '../model/object.js'
import {onAbort, unlessAborted} from './abort.js'
import {type ApiServer, USER_AGENT} from './api-server.js'
import {ApiError, NetworkError, parseStatus} from './errors.js'
import {connect} from './http/dial.js'
import {readBody} from './http/exchange.js'
import {resourcePath} from './paths.js'

const PORT_FORWARD = {group: 'subresources.kubevirt.io', plural: 'virtualmachineinstances', namespaced: true}

/** KubeVirt dialled the port from inside the infra cluster, and was refused: real evidence about the VM. */
export class PortClosed extends NetworkError {
  constructor(instance: ObjectKey, port: number) {
    super('refused', `port ${port} of VMI ${keyText(instance)} is closed`, undefined, 'Look at its console.')
  }
}

/** There is no tunnel from here, which says nothing about the VM. */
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
    return new PortClosed(instance, port)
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
  const {WebSocket, createWebSocketStream} = await import('ws')
  const url = infra.endpoint.server + resourcePath(PORT_FORWARD, 'v1', instance, `portforward/${port}/tcp`)
  let socket: Duplex | undefined
  const stopListening = onAbort(signal, () => socket?.destroy())
  try {
    const proof = await unlessAborted(infra.credentials.proof(), signal)
    const connection = await connect(infra.endpoint, infra.dial, {...proof, protocols: ['http/1.1'], signal})
    socket = connection
    const webSocket = new WebSocket(url, 'plain.kubevirt.io', {
      headers: {'user-agent': USER_AGENT, ...proof.headers},
      perMessageDeflate: false,
      createConnection: (() => connection) as never,
    })
    // Made at once: a server that speaks first, as SSH does, can be heard in the same tick as the upgrade.
    const stream = createWebSocketStream(webSocket).on('error', () => {})
    await new Promise((resolve, reject) => {
      once(webSocket, 'open').then(resolve, reject)
      webSocket.on('unexpected-response', (_, reply) => {
        const status = reply.statusCode ?? 0
        const attempt = {
          doing: `get ${PORT_FORWARD.plural}/portforward ${keyText(instance)}`,
          cluster: infra.options.name,
        }
        if (status === 401) infra.credentials.reject(proof)
        readBody({status, headers: reply.headers, body: reply})
          .then((text) => new ApiError(status, parseStatus(text), attempt))
          .then(reject, reject)
      })
    })
    infra.options.log?.(`GET ${url} 101`)
    return stream.once('close', () => connection.destroy())
  } catch (error) {
    socket?.destroy()
    signal.throwIfAborted()
    if (error instanceof ApiError) throw refusal(error, instance, port)
    const cause = infra.located(error)
    throw cause instanceof Failure ? new NoTunnel(cause.message) : cause
  } finally {
    stopListening()
  }
}
