import yaml from 'js-yaml'
import {ExcessiveJson, parseJson} from '../../../model/json.js'
import {type AnyObject, isRecord} from '../../../model/object.js'
import {decodeText, lineBreaksIn, NotText} from '../../../model/text.js'
import {loadYaml, UnreadableYaml} from '../../../model/yaml/load.js'
import {splitYaml} from '../../../model/yaml/split.js'
import type {Subject} from './layout.js'

/** An object that names its kind and itself. Nothing else of it has been checked. */
export type Dumped = AnyObject & {readonly apiVersion: string; readonly kind: string}

export interface Contents {
  readonly objects: Dumped[]
  /** The kinds of lists such as `PodList`, which a server gives when it is asked for a kind. */
  readonly listed: string[]
  /** Why some of the file is lost. */
  fault?: string
  /** The kinds that the lost part names. */
  readonly lost: Set<string>
}

const START = /^[ \t-]*(?:apiVersion|kind|items) ?:|"(?:apiVersion|kind|items|metadata)"\s*:/m
const JSON_LOG = /^\{[^\n]*"(?:level|ts|msg|auditID)":[^\n]*\}\r?\n\{/
const KIND = /^(?:- | {2})?kind: *["']?(\w+)|"kind": *"(\w+)"/gm
/** Far more than the values of plain YAML take, and far less than aliases can make of a text. */
const MOST_EXPANSION = 32
const MOST_JSON_VALUES = 50e6

/** Tells from a file's first bytes, so that logs and other large files are never held. */
export function mayHoldObjects(start: Buffer): boolean {
  // Enough of any encoding for telling: byte-order marks go, and so do UTF-16's zeros.
  const text = start.toString('latin1').replace(/\0|^[\xbb-\xff]+/g, '')
  return START.test(text) && !JSON_LOG.test(text) && /^\s*(?:[[{#%`$-]|\w+ ?:)/.test(text)
}

function isNamed(value: Record<string, unknown>): value is Dumped {
  const {apiVersion, kind, metadata} = value
  if (typeof apiVersion !== 'string' || typeof kind !== 'string' || !isRecord(metadata)) return false
  return typeof metadata.name === 'string' && (metadata.namespace ?? '') === String(metadata.namespace ?? '')
}

function collect(value: unknown, implied: Subject['type'], contents: Contents): void {
  if (Array.isArray(value)) for (const item of value) collect(item, implied, contents)
  if (!isRecord(value)) return
  const {apiVersion, kind, items} = value
  if (typeof kind === 'string' ? kind.endsWith('List') && 'items' in value : Array.isArray(items)) {
    const itemKind = typeof kind === 'string' ? kind.slice(0, -'List'.length) : ''
    const type = itemKind && typeof apiVersion === 'string' ? {apiVersion, kind: itemKind} : implied
    const isPage = isRecord(value.metadata) && Boolean(value.metadata.continue)
    if (isPage) lose(contents, 'it holds only the first page of a list', [itemKind])
    else if (itemKind) contents.listed.push(itemKind)
    // kubectl prints a List's kind after its items.
    if (!kind && apiVersion && Array.isArray(items)) {
      const kinds = items.map((item) => (isRecord(item) ? String(item.kind) : ''))
      lose(contents, 'its list ends too early', kinds)
      collect(items.slice(0, -1), type, contents)
    } else collect(items, type, contents)
    return
  }
  const object = implied && !(kind && apiVersion) ? {...value, ...implied} : value
  if (isNamed(object)) contents.objects.push(object)
  else if (apiVersion && typeof kind === 'string' && isRecord(value.metadata) && 'uid' in value.metadata)
    lose(contents, `a ${kind} in it has no name`, [kind])
}

function lose(contents: Contents, fault: string, kinds: Iterable<string>): void {
  contents.fault ??= fault
  for (const kind of kinds) contents.lost.add(kind)
}

const kindsIn = (text: string): string[] => Array.from(text.matchAll(KIND), ([, a, b]) => a ?? b ?? '')
const startsLikeJson = (text: string): boolean => /^\s*(?:\{\s*"|\[\s*[{\]])/.test(text)
const asJson = (text: string): unknown =>
  startsLikeJson(text) ? parseJson(text, MOST_JSON_VALUES) : undefined

function valuesOf(document: string): unknown[] {
  const json = asJson(document)
  if (json !== undefined) return [json]
  let left = 2 ** 20 + MOST_EXPANSION * document.length
  const spend = (bytes: number): void => {
    left -= bytes
    if (left < 0) throw new UnreadableYaml('its aliases expand too far')
  }
  // Not kubectl's schema: every tool writes a boolean as true or false, but not every one quotes `y` or `on`.
  return loadYaml(document, {schema: yaml.CORE_SCHEMA, spend})
}

export function contentsOf(values: readonly unknown[], implied?: Subject['type']): Contents {
  const contents: Contents = {objects: [], listed: [], lost: new Set()}
  collect(values, implied, contents)
  return contents
}

/** The objects of a YAML or JSON file. A broken document costs only itself. */
export function parseFile(bytes: Buffer, implied: Subject['type']): Contents {
  const contents = contentsOf([])
  try {
    const text = decodeText(bytes)
    const json = asJson(text)
    if (json !== undefined) return contentsOf([json], implied)
    let line = 1
    for (const document of splitYaml(text)) {
      try {
        collect(valuesOf(document), implied, contents)
      } catch (error) {
        if (!(error instanceof UnreadableYaml)) throw error
        const cause = startsLikeJson(document) ? error.message.replace('YAML', 'JSON') : error.message
        lose(contents, `line ${line + (error.line ?? 0)}: ${cause}`, kindsIn(document))
      }
      line += lineBreaksIn(document)
    }
  } catch (error) {
    if (!(error instanceof NotText || error instanceof ExcessiveJson)) throw error
    const fault = error instanceof NotText ? `line ${error.line} is ${error.message}` : `it ${error.message}`
    lose(contents, fault, kindsIn(bytes.toString('latin1').replaceAll('\0', '')))
  }
  return contents
}
