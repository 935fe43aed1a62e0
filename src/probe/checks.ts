import {NetworkError} from '../kube/errors.js'
import {NARROW_LIMITS, parseWithin} from '../kube/limits.js'
import {resourcePath} from '../kube/paths.js'
import {isTrue} from '../model/conditions.js'
import type {Node} from '../model/core.js'
import {recordsIn} from '../model/fields.js'
import {VirtualMachines} from '../model/kubevirt.js'
import {isRecord} from '../model/object.js'
import type {ProbeConnection, Reply} from './connection.js'
import type {MemberFacts, Stage} from './result.js'

export type Answer = Reply | NetworkError
export type Answers = Readonly<Record<'readyz' | 'credentials' | 'version' | 'nodes', Answer>>

export interface NodeState {
  readonly name: string
  readonly isReady: boolean
}

/** A row is about a hundredth of a Node, and the server's cache is fresh enough to count from. */
const NODES_PATH = '/api/v1/nodes?resourceVersion=0&includeObject=None'
const AS_TABLE = 'application/json;as=Table;g=meta.k8s.io;v=v1,application/json'

const KS_APISERVER = '/api/v1/namespaces/kubesphere-system/services'
const CONFIGZ_PATH = ':ks-apiserver:80/proxy/kapis/config.kubesphere.io/v1alpha2/configs/configz'
/** Newest release first. */
const KUBESPHERE_VERSION_PATHS = [
  'http:ks-apiserver:80/proxy/version',
  'https:ks-apiserver:443/proxy/version',
  ':ks-apiserver:80/proxy/kapis/version',
]

/** Asks everything at once. `/readyz` and `/version` answer anyone, so credentials need a question of their own. */
export async function ask(connection: ProbeConnection): Promise<Answers> {
  const {vmNamespace: namespace} = connection.access
  const guardedPath = namespace
    ? `${resourcePath(VirtualMachines, 'v1', {namespace})}?limit=1`
    : '/api/v1/namespaces/kube-system?resourceVersion=0'
  const get = (stage: Stage, path: string, accept?: string): Promise<Answer> =>
    connection.timed(stage, () => connection.get(path, accept)).catch(NetworkError.from)
  const [readyz, credentials, version, nodes] = await Promise.all([
    get('readyz', '/readyz', '*/*'),
    get('credentials', guardedPath),
    get('version', '/version'),
    get('nodes', NODES_PATH, AS_TABLE),
  ])
  return {readyz, credentials, version, nodes}
}

function objectIn(answer: Answer): Record<string, unknown> | undefined {
  if (answer instanceof NetworkError || answer.status !== 200) return undefined
  try {
    const value = parseWithin(NARROW_LIMITS, answer.text)
    return isRecord(value) ? value : undefined
  } catch {
    return undefined
  }
}

const LONGEST_FIELD = 128

function shortText(value: unknown): string | undefined {
  return typeof value === 'string' ? value.slice(0, LONGEST_FIELD) : undefined
}

export function versionIn(answer: Answer): string | undefined {
  return shortText(objectIn(answer)?.gitVersion)
}

export function uidIn(answer: Answer): string | undefined {
  const metadata = objectIn(answer)?.metadata
  return isRecord(metadata) ? shortText(metadata.uid) : undefined
}

/** Reads a table, or the plain list that some proxies answer with. */
export function nodesIn(answer: Answer): NodeState[] | undefined {
  const body = objectIn(answer)
  if (body?.kind === 'Table') {
    const column = recordsIn(body.columnDefinitions).findIndex(({name}) => name === 'Status')
    return recordsIn(body.rows)
      .map(({cells}) => (Array.isArray(cells) ? cells : []))
      .map((cells) => ({
        name: shortText(cells[0]) ?? '',
        isReady: /^Ready\b/.test(shortText(cells[column]) ?? ''),
      }))
  }
  if (body?.items === undefined) return undefined
  return recordsIn(body.items).map(({metadata, status}) => {
    const conditions = recordsIn(isRecord(status) && status.conditions)
    return {
      name: shortText(isRecord(metadata) && metadata.name) ?? '',
      isReady: isTrue({status: {conditions}} as unknown as Node, 'Ready'),
    }
  })
}

/** What ks-apiserver says, through the member's own API server. Whatever fails is left out. */
export async function askKubeSphere(connection: ProbeConnection): Promise<MemberFacts> {
  const get = (path: string): Promise<Record<string, unknown> | undefined> =>
    connection.get(`${KS_APISERVER}/${path}`).then(objectIn, () => undefined)
  const [configz, ...versions] = await Promise.all([CONFIGZ_PATH, ...KUBESPHERE_VERSION_PATHS].map(get))
  const version = versions.map((reply) => shortText(reply?.gitVersion)).find((text) => text !== undefined)
  const switches = Object.entries(configz ?? {}).filter(
    (entry): entry is [string, boolean] => typeof entry[1] === 'boolean',
  )
  return {
    // KubeSphere 3.0 was built without a version.
    kubeSphereVersion: version === 'v0.0.0' ? 'v3.0.0' : version === '' ? 'unknown' : version,
    configz: configz && Object.fromEntries(switches),
  }
}
