import {Failure} from '../model/failure.js'
import type {ObjectKey} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {type ApiServer, parseReply} from './api-server.js'

const GRANT_MEMORY_MS = 60_000
const DENIAL_MEMORY_MS = 2000

interface Right extends Partial<ObjectKey> {
  readonly verb: string
  readonly resource: Pick<Resource, 'group' | 'plural'>
  readonly subresource?: string
}

/** A right on a URL that is no resource, such as `/metrics`. */
interface PathRight {
  readonly verb: string
  readonly path: string
}

/** Asks a server what we may do. The widest question goes first, so a run over many objects asks few. */
export class Rights {
  private readonly answers = new Map<string, Promise<boolean>>()

  constructor(private readonly server: ApiServer) {}

  /** Where the server will not say, the answer is yes, and the request itself will tell. */
  async allows(right: Right | PathRight): Promise<boolean> {
    if ('path' in right) return this.ask({nonResourceAttributes: right})
    const {verb, resource, subresource, namespace, name} = right
    const within = (scope: Partial<ObjectKey>): Promise<boolean> =>
      this.ask({
        resourceAttributes: {verb, group: resource.group, resource: resource.plural, subresource, ...scope},
      })
    if (await within({})) return true
    if (namespace && (await within({namespace}))) return true
    return name !== undefined && within({namespace, name})
  }

  private ask(spec: object): Promise<boolean> {
    const question = JSON.stringify(spec)
    let answer = this.answers.get(question)
    if (!answer) {
      answer = this.review(spec)
      this.answers.set(question, answer)
      const forgetAfter = (ms: number): unknown => setTimeout(() => this.answers.delete(question), ms).unref()
      answer.then(
        (isAllowed) => forgetAfter(isAllowed ? GRANT_MEMORY_MS : DENIAL_MEMORY_MS),
        () => forgetAfter(0),
      )
    }
    return answer
  }

  private async review(spec: object): Promise<boolean> {
    try {
      const reply = await this.server.request({
        doing: 'review our rights',
        method: 'POST',
        path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
        headers: {'content-type': 'application/json'},
        body: JSON.stringify({apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview', spec}),
        storesNothing: true,
      })
      return parseReply<{status?: {allowed?: boolean}}>(this.server, reply.text).status?.allowed !== false
    } catch (error) {
      if (error instanceof Failure) return true
      throw error
    }
  }
}
