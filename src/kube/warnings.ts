import type {ObjectKey} from '../model/object.js'
import type {Resource} from '../model/resource.js'
import {maskText} from '../model/secret-text.js'

/** The kind, and perhaps the one object, that a request is about. */
export interface RequestSubject {
  readonly resource: Resource
  readonly key: Partial<ObjectKey>
}

export type WarningListener = (text: string, subject?: RequestSubject) => void

/** The texts of a reply's `Warning` headers, which Node joins with commas. Kubernetes sends only code 299. */
export function parseWarnings(header: string): string[] {
  const entries = Buffer.from(header, 'latin1')
    .toString()
    .matchAll(/(?:^|,) *(\d{3}) [^ ]+ "((?:[^"\\]|\\.)*)"/g)
  return [...entries].flatMap(([, code, text]) =>
    code === '299' && text ? maskText(text.replace(/\\(.)/g, '$1')) : [],
  )
}

/** A tenant's server can word each warning anew. */
const MOST_WARNINGS = 1000
/** Upstream's controller knows its finalizers by these names, so nobody can follow the advice. */
const ABOUT_OUR_FINALIZERS =
  /^metadata\.finalizers: "kubevirt(machine|cluster)\.infrastructure\.cluster\.x-k8s\.io": prefer a domain-qualified/

/** Shows each warning once, although a server sends it again with every reply. */
export class WarningLog {
  private readonly shown = new Set<string>()

  constructor(private readonly show: (line: string) => void) {}

  add(text: string): void {
    if (this.shown.has(text) || this.shown.size > MOST_WARNINGS || ABOUT_OUR_FINALIZERS.test(text)) return
    this.shown.add(text)
    this.show(
      this.shown.size > MOST_WARNINGS
        ? `Only the first ${MOST_WARNINGS} warnings are shown.`
        : `Warning: ${text}`,
    )
  }

  has(text: string): boolean {
    return this.shown.has(text)
  }
}
