import {unlessAborted} from '../kube/abort.js'
import {Roles} from '../model/core.js'
import {groupKindOf, RBAC_GROUP, ROLES} from '../model/group-kind.js'
import {type KubeObject, keyOf} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {someOf} from '../model/text.js'
import type {Context} from './context.js'
import {boundRole, type Right, rightsIn, subjectText} from './rules.js'
import {asRefusal} from './survey.js'
import type {ResolvedManifest} from './targets.js'

const ClusterRoles: Resource = {...Roles, kind: 'ClusterRole', plural: 'clusterroles', namespaced: false}

/** Asks the server for the rights that a dry run would have tested, where none is possible yet. */
export class Permissions {
  constructor(
    private readonly context: Context,
    private readonly targets: ReadonlyMap<string, ResolvedManifest>,
  ) {}

  /** A sentence about the verbs that the user lacks on the object, or nothing. */
  async lackedOn(
    {group, plural}: Resource,
    {metadata: {namespace, name}}: KubeObject,
    verbs: readonly string[],
  ): Promise<string | undefined> {
    const lacked = await this.lacked(verbs.map((verb) => ({verb, group, resource: plural, namespace, name})))
    return lacked && `Forbidden: you may not ${lacked}${namespace ? ` in namespace ${namespace}` : ''}.`
  }

  async lackedToApply({resource, object}: ResolvedManifest, isNew: boolean): Promise<string | undefined> {
    return (
      (await this.lackedOn(resource, object, isNew ? ['create', 'patch'] : ['patch'])) ??
      this.lackedToGrant(object)
    )
  }

  /** RBAC lets nobody grant what they do not hold, short of `escalate` or `bind`. */
  private async lackedToGrant(object: KubeObject): Promise<string | undefined> {
    const {client, signal} = this.context
    const bound = boundRole(object)
    const role = ROLES.includes(groupKindOf(object)) ? object : bound
    if (!role) return undefined
    const {namespace} = object.metadata
    const kind = role.kind === 'Role' ? Roles : ClusterRoles
    const verb = bound ? 'bind' : 'escalate'
    if (await this.may({verb, group: RBAC_GROUP, resource: kind.plural, namespace, name: role.metadata.name}))
      return undefined
    const content = bound
      ? (this.targets.get(bound.identity)?.object ??
        (await client.get(kind, keyOf(bound), {signal}).catch(asRefusal)))
      : role
    if (!content)
      return `Forbidden: ${role.kind} ${role.metadata.name} does not exist, and you may not bind it.`
    if (content instanceof Error) return undefined
    const lacked = await this.lacked(rightsIn(content).map((right) => ({...right, namespace})))
    return (
      lacked &&
      `Forbidden: it grants rights that you do not hold (${lacked}), and you may not ${verb} ${kind.plural}.`
    )
  }

  private async lacked(rights: readonly Right[]): Promise<string | undefined> {
    const answers = await Promise.all(rights.map((right) => this.may(right)))
    const lacked = rights.filter((_, at) => !answers[at])
    return (
      someOf(lacked.map((right) => `${right.verb} ${subjectText({...right, name: undefined})}`)) || undefined
    )
  }

  private may({group = '', resource = '', path, ...right}: Right): Promise<boolean> {
    const {client, signal} = this.context
    const [plural = '', subresource] = resource.split('/')
    const question = path ? {verb: right.verb, path} : {...right, resource: {group, plural}, subresource}
    return unlessAborted(client.rights.allows(question), signal)
  }
}
