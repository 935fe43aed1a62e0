import {differences} from '../model/field-diff.js'
import {fieldAt, recordsIn, textAt, textsIn} from '../model/fields.js'
import {groupKindOf, ROLES} from '../model/group-kind.js'
import type {AnyObject} from '../model/object.js'
import {containersIn} from './input/images.js'
import {boundRole, covers, rightsIn, subjectText} from './rules.js'

function newRights(before: AnyObject | undefined, after: AnyObject): string[] {
  if (!ROLES.includes(groupKindOf(after))) return []
  const held = rightsIn(before)
  const verbs = new Map<string, Set<string>>()
  for (const right of rightsIn(after)) {
    if (!held.some((old) => covers(old, right)))
      verbs.set(subjectText(right), (verbs.get(subjectText(right)) ?? new Set()).add(right.verb))
  }
  const subjects = new Map<string, string[]>()
  for (const [subject, set] of verbs) {
    const list = [...set].join(', ')
    subjects.set(list, [...(subjects.get(list) ?? []), subject])
  }
  const gathersMore = differences({rule: before?.aggregationRule}, {rule: after.aggregationRule}).length > 0
  return [
    ...[...subjects].map(([list, names]) => `New rights: ${list} on ${names.join(', ')}`),
    ...(gathersMore && after.aggregationRule
      ? ['New rights: those of every role that its aggregationRule selects']
      : []),
  ]
}

function newSubjects(before: AnyObject | undefined, after: AnyObject): string[] {
  const role = boundRole(after)
  if (!role) return []
  const namesIn = (binding?: AnyObject): string[] =>
    recordsIn(fieldAt(binding, 'subjects')).map(
      ({kind, namespace, name}) => `${kind} ${namespace ? `${namespace}/` : ''}${name}`,
    )
  const old = namesIn(before)
  return namesIn(after)
    .filter((name) => !old.includes(name))
    .map((name) => `New rights: ${name} gets ${role.kind} ${role.metadata.name}`)
}

/** Names only, since a value may be a secret. Each feature gate counts as a flag. */
function flagsOf(container: Record<string, unknown> | undefined): string[] {
  return [...textsIn(container?.command), ...textsIn(container?.args)].flatMap((word) => {
    const [, flag, value = ''] = /^(--?[A-Za-z][\w.-]*)(?:=(.*))?$/s.exec(word) ?? []
    const gates = flag === '--feature-gates' ? [...value.matchAll(/(\w+)=/g)] : []
    return flag ? [flag, ...gates.map(([, gate]) => `${flag}=${gate}`)] : []
  })
}

function lostFlags(before: AnyObject | undefined, after: AnyObject): string[] {
  const current = containersIn(after)
  return containersIn(before).flatMap((old) => {
    const successor = current.find(({name}) => name === old.name)
    const kept = flagsOf(successor)
    const lost = [...new Set(flagsOf(old))].filter((flag) => !kept.includes(flag))
    return lost.length > 0
      ? `Lost flags: container ${textAt(old, 'name')} no longer has ${lost.join(', ')}`
      : []
  })
}

/** The changes that a reviewer should not have to find in a long diff. */
export function warningsFor(before: AnyObject | undefined, after: AnyObject): string[] {
  return [...newRights(before, after), ...newSubjects(before, after), ...lostFlags(before, after)]
}
