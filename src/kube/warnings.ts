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
