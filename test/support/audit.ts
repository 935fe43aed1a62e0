import {createReadStream, statSync, writeFileSync} from 'node:fs'
import {text} from 'node:stream/consumers'
import {setTimeout as sleep} from 'node:timers/promises'

const WRITES = ['create', 'update', 'patch', 'delete', 'deletecollection']
const REVIEW_GROUPS = ['authorization.k8s.io', 'authentication.k8s.io']
const ANSWER_PATIENCE_MS = 2000

const POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  rules: [
    {level: 'None', users: ['admin', 'simulator', 'system:apiserver', 'system:sandbox']},
    {level: 'Request', verbs: WRITES},
    {level: 'Metadata'},
  ],
}

export interface AuditedRequest {
  user: string
  /** Tells apart the tokens or certificates of one user. */
  credential?: string
  verb: string
  uri: string
  userAgent: string
  /** Missing for discovery and other paths that name no kind. */
  resource?: string
  group?: string
  subresource?: string
  namespace?: string
  name?: string
  dryRun: boolean
  /** What a write sent. */
  body?: any
  /** Missing while the server has not answered. */
  code?: number
  /** Milliseconds since the epoch, with fractions. */
  receivedAt: number
  completedAt?: number
}

const preciseTime = (stamp: string) => Date.parse(stamp) + Number(stamp.slice(23, 26)) / 1000

function toRequest(event): AuditedRequest {
  const {resource, apiGroup, subresource, namespace, name} = event.objectRef ?? {}
  return {
    user: event.user.username,
    credential: event.user.extra?.['authentication.kubernetes.io/credential-id']?.[0],
    verb: event.verb,
    uri: event.requestURI,
    userAgent: event.userAgent,
    resource,
    group: resource && (apiGroup ?? ''),
    subresource,
    namespace,
    name,
    dryRun:
      /[?&]dryRun=All/.test(event.requestURI) || (event.requestObject?.dryRun?.includes?.('All') ?? false),
    body: event.requestObject,
    code: event.responseStatus?.code,
    receivedAt: preciseTime(event.requestReceivedTimestamp),
    completedAt: event.stage === 'ResponseComplete' ? preciseTime(event.stageTimestamp) : undefined,
  }
}

/** An API server's own record of what it was asked. It notes each request before it handles it. */
export class AuditLog {
  readonly flags: string[]

  constructor(private readonly path: string) {
    writeFileSync(path, '')
    writeFileSync(`${path}.policy`, JSON.stringify(POLICY))
    this.flags = [
      `--audit-policy-file=${path}.policy`,
      `--audit-log-path=${path}`,
      '--audit-log-maxsize=10000',
    ]
  }

  mark() {
    return {offset: statSync(this.path).size}
  }

  /** In the order received. Without a user, those of every account but `admin` and the simulators. */
  async requests(since = {offset: 0}, user?: string): Promise<AuditedRequest[]> {
    const deadline = Date.now() + ANSWER_PATIENCE_MS
    const read = async () =>
      (await this.read(since.offset)).filter((request) => !user || request.user === user)
    let requests = await read()
    const {length} = requests
    // The answer is noted just after it is sent, so a client can be ahead of the log.
    while (requests.some(({code}) => code === undefined) && Date.now() < deadline) {
      await sleep(10)
      requests = (await read()).slice(0, length)
    }
    return requests
  }

  /** Requests that could store something, refused ones included: neither dry runs nor access reviews. */
  async writes(since = {offset: 0}, user?: string): Promise<AuditedRequest[]> {
    return (await this.requests(since, user)).filter(
      ({verb, dryRun, group}) => WRITES.includes(verb) && !dryRun && !REVIEW_GROUPS.includes(group!),
    )
  }

  private async read(start: number): Promise<AuditedRequest[]> {
    const lines = (await text(createReadStream(this.path, {start}))).split('\n').slice(0, -1)
    const latest = new Map()
    for (const line of lines.filter((whole) => whole.startsWith('{"kind":"Event"'))) {
      const event = JSON.parse(line)
      if (event.stage === 'RequestReceived' || latest.has(event.auditID)) latest.set(event.auditID, event)
    }
    return [...latest.values()].map(toRequest)
  }
}
