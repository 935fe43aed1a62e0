import {Failure} from '../model/failure.js'
import type {ObjectKey} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {type ApiRequest, type ApiServer, parseReply} from './api-server.js'

const GRANT_MEMORY_MS = 60_000
const DENIAL_MEMORY_MS = 2000

interface Right extends Partial<ObjectKey> {
  readonly verb: string
  readonly resource: Pick<Resource, 'group' | 'plural'>
  readonly subresource?: string
}

/** Sends one SelfSubjectAccessReview. Gives nothing where the reply does not say. */
export async function reviewAccess(
  server: ApiServer,
  spec: object,
  request: Pick<ApiRequest, 'doing' | 'signal'>,
): Promise<boolean | undefined> {
  const reply = await server.request({
    ...request,
    method: 'POST',
    path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
    headers: {'content-type': 'application/json'},
    body: JSON.stringify({apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview', spec}),
    storesNothing: true,
  })
  return parseReply<{status?: {allowed?: boolean}}>(server, reply.text).status?.allowed
}

/** Asks a server what we may do. The widest question goes first, so a run over many objects asks few. */
export class Rights {
  private readonly answers = new Map<string, Promise<boolean>>()

  constructor(private readonly server: ApiServer) {}

  /** Where the server will not say, the answer is yes, and the request itself will tell. */
  async allows({namespace, name, ...right}: Right): Promise<boolean> {
    if (await this.ask(right)) return true
    if (namespace && (await this.ask({...right, namespace}))) return true
    return name !== undefined && this.ask({...right, namespace, name})
  }

  private ask({resource: {group, plural}, ...rest}: Right): Promise<boolean> {
    const spec = {resourceAttributes: {group, resource: plural, ...rest}}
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
      return (await reviewAccess(this.server, spec, {doing: 'review our rights'})) !== false
    } catch (error) {
      if (error instanceof Failure) return true
      throw error
    }
  }
}
