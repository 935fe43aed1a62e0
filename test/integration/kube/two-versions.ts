// Cluster API's CRDs as an upgrade leaves them: both versions served, and one of them stored.
import {createServer} from 'node:https'
import {json} from 'node:stream/consumers'
import {until} from '../../../src/sandbox/until.js'
import {crdsOf, listen} from '../../support/index.js'

export const OLD = 'cluster.x-k8s.io/v1beta1'

export function inTwoVersions(
  kind: string,
  stored: 'v1beta1' | 'v1beta2',
  conversion: object = {strategy: 'None'},
) {
  const [older, newer] = (['cluster-api-v1beta1', 'cluster-api'] as const).map((set) =>
    crdsOf(set).find(({spec}) => spec.names.kind === kind),
  )
  const versions = [...older.spec.versions, ...newer.spec.versions].map((version) => ({
    ...version,
    storage: version.name === stored,
  }))
  return {...newer, spec: {...newer.spec, versions, conversion}}
}

/** Resolves once the server stores the kind in that version, which is a moment after its CRD says so. */
export async function storeAs(cluster, crd) {
  const hashOf = async () => {
    const {text} = await cluster.client.server.request({path: `/apis/${OLD}`, doing: 'discover'})
    return JSON.parse(text).resources.find(({name}) => name === crd.spec.names.plural).storageVersionHash
  }
  const before = await hashOf()
  await cluster.apply(crd)
  await until('the new storage version', async () => (await hashOf()) !== before)
}

/** Keeps what both versions' schemas have. */
function convert({kind, metadata, spec}, apiVersion: string) {
  if (!spec.infrastructureRef) return {apiVersion, kind, metadata, spec}
  const {kind: referred, name} = spec.infrastructureRef
  const type = apiVersion === OLD ? {apiVersion: 'a.b/v1'} : {apiGroup: 'a.b'}
  return {apiVersion, kind, metadata, spec: {...spec, infrastructureRef: {...type, kind: referred, name}}}
}

/** A conversion webhook. While it hangs, it also does for an admission webhook. */
export async function startWebhook(authority) {
  const server = createServer(await authority.serving(), async (incoming, reply) => {
    if (webhook.state === 'hangs') return
    if (webhook.state === 'down') return void incoming.socket.destroy()
    const {request, ...review}: any = await json(incoming)
    const convertedObjects = request.objects.map((each) => convert(each, request.desiredAPIVersion))
    if (webhook.state === 'garbles') for (const {spec} of convertedObjects) spec.clusterName = 7
    const response = {uid: request.uid, convertedObjects, result: {status: 'Success'}}
    reply.writeHead(200, {'content-type': 'application/json'}).end(JSON.stringify({...review, response}))
  })
  const clientConfig = {url: `https://127.0.0.1:${await listen(server)}`, caBundle: btoa(authority.cert)}
  const webhook = {
    state: 'up' as 'up' | 'down' | 'hangs' | 'garbles',
    clientConfig,
    conversion: {strategy: 'Webhook', webhook: {clientConfig, conversionReviewVersions: ['v1']}},
    close() {
      server.close()
      server.closeAllConnections()
    },
  }
  return webhook
}
