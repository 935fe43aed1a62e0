import {sameJson} from './merge-patch.js'
import {isRecord} from './object.js'

/** As in Kubernetes, `null` is a field that is not there. */
export interface FieldChange {
  /** `spec.version`, `status.conditions[type=Ready].status` or `metadata.labels["a.b/c"]`. */
  readonly path: string
  readonly from: unknown
  readonly to: unknown
}

/** A field's name, or a place in a list: `type=Ready`, `0`, or `order` for the order of its items. */
export type Step = string | {readonly place: string; readonly item?: unknown}

export interface Difference extends FieldChange {
  readonly steps: readonly Step[]
}

export const ORDER: Step = {place: 'order'}

/** The first of these that tells a list's items apart is its key. */
const LIST_KEYS: readonly (readonly string[])[] = [
  ['name'],
  ['type'],
  ['mountPath'],
  ['path'],
  ['key'],
  ['containerPort'],
  ['port'],
  ['ip'],
  ['uid'],
  ['type', 'address'],
  ['key', 'effect'],
  ['kind', 'name'],
]

/** What the server writes on its own with every change. */
const BOOKKEEPING: ReadonlySet<Step> = new Set(['resourceVersion', 'managedFields', 'generation'])

function pathOf(steps: readonly Step[]): string {
  return steps
    .map((step, at) => {
      if (typeof step !== 'string') return `[${step.place}]`
      return /^[\w-]+$/.test(step) ? `${at > 0 ? '.' : ''}${step}` : `[${JSON.stringify(step)}]`
    })
    .join('')
}

function byKey(items: readonly unknown[], fields: readonly string[]): Map<string, unknown> | undefined {
  const keyed = new Map<string, unknown>()
  for (const item of items) {
    if (!isRecord(item) || !fields.every((field) => ['string', 'number'].includes(typeof item[field]))) return
    keyed.set(fields.map((field) => `${field}=${item[field]}`).join(','), item)
  }
  return keyed.size === items.length ? keyed : undefined
}

function fieldOf(record: Readonly<Record<string, unknown>>, name: string): unknown {
  return Object.hasOwn(record, name) ? record[name] : undefined
}

class Comparison {
  readonly differences: Difference[] = []

  values(from: unknown, to: unknown, steps: readonly Step[]): void {
    if (sameJson(from ?? null, to ?? null)) return
    const found = this.differences.length
    // A map or a keyed list that comes or goes is told by its entries, so that their paths stay the same.
    const before = from ?? (Array.isArray(to) ? [] : {})
    const after = to ?? (Array.isArray(from) ? [] : {})
    if (isRecord(before) && isRecord(after)) this.records(before, after, steps)
    else if (Array.isArray(before) && Array.isArray(after)) this.lists(before, after, steps)
    else this.add(from, to, steps)
    if (this.differences.length === found && (before !== from || after !== to)) this.add(from, to, steps)
  }

  private records(from: Record<string, unknown>, to: Record<string, unknown>, steps: readonly Step[]): void {
    const isMetadata = steps.length === 1 && steps[0] === 'metadata'
    for (const name of new Set([...Object.keys(from), ...Object.keys(to)])) {
      if (isMetadata && BOOKKEEPING.has(name)) continue
      this.values(fieldOf(from, name), fieldOf(to, name), [...steps, name])
    }
  }

  private lists(from: readonly unknown[], to: readonly unknown[], steps: readonly Step[]): void {
    for (const fields of LIST_KEYS) {
      const before = byKey(from, fields)
      const after = before && byKey(to, fields)
      if (before && after) {
        this.keyedLists(before, after, steps)
        return
      }
    }
    if (from.length === to.length && from.every(isRecord) && to.every(isRecord)) {
      for (const [at, item] of to.entries()) this.values(from[at], item, [...steps, {place: `${at}`, item}])
    } else {
      this.add(from.length > 0 ? from : null, to.length > 0 ? to : null, steps)
    }
  }

  private keyedLists(from: Map<string, unknown>, to: Map<string, unknown>, steps: readonly Step[]): void {
    for (const place of new Set([...from.keys(), ...to.keys()])) {
      const [before, after] = [from.get(place), to.get(place)]
      const within = [...steps, {place, item: after ?? before}]
      if (before && after) this.values(before, after, within)
      else this.add(before, after, within)
    }
    const oldOrder = [...from.keys()].filter((place) => to.has(place))
    const newOrder = [...to.keys()].filter((place) => from.has(place))
    if (!sameJson(oldOrder, newOrder)) this.add(oldOrder.join(' '), newOrder.join(' '), [...steps, ORDER])
  }

  private add(from: unknown, to: unknown, steps: readonly Step[]): void {
    this.differences.push({path: pathOf(steps), from: from ?? null, to: to ?? null, steps})
  }
}

/**
 * What differs between two versions of an object, with lists matched by key and the server's bookkeeping
 * left out. The values are as they are given: to show them, use `maskedChanges`.
 */
export function differences(before: object | undefined, after: object | undefined): Difference[] {
  const comparison = new Comparison()
  comparison.values(before ?? {}, after ?? {}, [])
  return comparison.differences
}
