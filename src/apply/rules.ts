import {fieldAt, recordsIn, textAt, textsIn} from '../model/fields.js'
import {BINDINGS, groupKindOf, RBAC_GROUP} from '../model/group-kind.js'
import type {KubeObject} from '../model/object.js'
import {identityOf} from './input/manifest.js'

/** One thing that RBAC allows or not: a verb on a resource, or on a URL path. */
export interface Right {
  readonly verb: string
  readonly group?: string
  /** With its subresource, as rules write it. */
  readonly resource?: string
  readonly name?: string
  readonly path?: string
  readonly namespace?: string
}

export function rightsIn(role: KubeObject | undefined): Right[] {
  return recordsIn(fieldAt(role, 'rules')).flatMap((rule) => {
    const names = textsIn(rule.resourceNames)
    const subjects = [
      ...textsIn(rule.nonResourceURLs).map((path) => ({path})),
      ...textsIn(rule.apiGroups).flatMap((group) =>
        textsIn(rule.resources).flatMap((resource) =>
          (names.length > 0 ? names : [undefined]).map((name) => ({group, resource, name})),
        ),
      ),
    ]
    return subjects.flatMap((subject) => textsIn(rule.verbs).map((verb) => ({verb, ...subject})))
  })
}

export function covers(held: Right, right: Right): boolean {
  const allows = (pattern?: string, value?: string): boolean =>
    pattern === value || (pattern === '*' && value !== undefined)
  if (!allows(held.verb, right.verb)) return false
  if (right.path !== undefined)
    return (
      held.path === right.path ||
      (held.path?.endsWith('*') === true && right.path.startsWith(held.path.slice(0, -1)))
    )
  const isResource =
    allows(held.resource, right.resource) || held.resource === right.resource?.replace(/^[^/]+\//, '*/')
  return isResource && allows(held.group, right.group) && (held.name ?? right.name) === right.name
}

/** `secrets`, `deployments.apps/scale named web` or `/metrics`. */
export function subjectText({group, resource = '', name, path}: Right): string {
  const qualified = group ? resource.replace(/^[^/]*/, (plural) => `${plural}.${group}`) : resource
  return path ?? (name ? `${qualified} named ${name}` : qualified)
}

/** The role that a binding refers to, as far as its name goes. */
export function boundRole(binding: KubeObject): (KubeObject & {identity: string}) | undefined {
  const [kind, name] = [textAt(binding, 'roleRef', 'kind'), textAt(binding, 'roleRef', 'name')]
  if (!BINDINGS.includes(groupKindOf(binding)) || !kind || !name) return undefined
  const namespace = kind === 'Role' ? binding.metadata.namespace : undefined
  const role = {apiVersion: `${RBAC_GROUP}/v1`, kind, metadata: {namespace, name}}
  return {...role, identity: identityOf(role)}
}
