import type {RequestSubject} from '../kube/warnings.js'
import {groupOf, keyText} from '../model/object.js'
import type {Report} from './report.js'

/** What the server warned of during one pass, by object. */
export class ServerWarnings {
  private readonly byObject = new Map<string, Set<string>>()

  add(text: string, {resource: {group, kind, namespaced}, key: {namespace, name}}: RequestSubject): void {
    if (name === undefined) return
    const id = `${group} ${kind} ${keyText({namespace: namespaced ? namespace : undefined, name})}`
    this.byObject.set(id, (this.byObject.get(id) ?? new Set()).add(text))
  }

  /** Moves the warnings to the items that they are about. */
  moveInto(report: Report): Report {
    const items = report.items.map((item) => {
      const {apiVersion, kind, namespace, name, warnings} = item
      const id = `${groupOf(apiVersion)} ${kind} ${keyText({namespace: namespace ?? undefined, name})}`
      return {...item, warnings: [...warnings, ...(this.byObject.get(id) ?? [])]}
    })
    this.byObject.clear()
    return {...report, items}
  }
}
