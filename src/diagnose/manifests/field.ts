import type {Found} from '../../fleet/graph.js'
import type {FieldPath} from '../../model/fields.js'
import {isRecord} from '../../model/object.js'
import {parseQuantity} from '../../model/quantity.js'

/** In a path, any item of a list. */
export const EACH = '*'

/** A place that a ClusterClass's patch writes. */
export interface Patched {
  readonly path: FieldPath
  /** The variable, or else the patch, that gives the value. */
  readonly by: Field
  /** Its value or its condition cannot be worked out here. */
  readonly isUndecided: boolean
}

interface Lineage {
  /** The reference that led to the object. */
  readonly via?: Field
  readonly patched?: readonly Patched[]
}

/** Whether one path leads into the other. */
export function overlaps(a: FieldPath, b: FieldPath): boolean {
  return a.slice(0, b.length).every((step, at) => step === EACH || b[at] === EACH || `${step}` === `${b[at]}`)
}

/** A value that knows where it is written. No server has validated it, so one of the wrong type reads as missing. */
export class Field {
  constructor(
    readonly of: Found,
    readonly lineage: Lineage = {},
    readonly value: unknown = of.value,
    readonly path: FieldPath = [],
  ) {}

  at(...steps: FieldPath): Field {
    const value = steps.reduce<unknown>(
      (holder, step) =>
        typeof holder === 'object' && holder !== null && Object.hasOwn(holder, step)
          ? Reflect.get(holder, step)
          : null,
      this.value,
    )
    return new Field(this.of, this.lineage, value ?? null, [...this.path, ...steps])
  }

  /** The fields that are set at a path such as `spec.files.*.contentFrom`. */
  all(path: string): Field[] {
    return path
      .split('.')
      .reduce<Field[]>(
        (fields, step) => fields.flatMap((one) => (step === EACH ? one.items : one.at(step))),
        [this],
      )
      .filter(({isSet}) => isSet)
  }

  /** The first of these paths that is set, as where two versions of an API differ. Otherwise the first. */
  first(path: string, ...others: readonly string[]): Field {
    return [path, ...others].flatMap((one) => this.all(one))[0] ?? this.at(...path.split('.'))
  }

  get isSet(): boolean {
    return this.value !== null
  }

  /** A patch may change it, or something in it, in a way that only Cluster API can work out. */
  get isUndecided(): boolean {
    return (
      this.lineage.patched?.some(({path, isUndecided}) => isUndecided && overlaps(path, this.path)) ?? false
    )
  }

  get text(): string | undefined {
    return typeof this.value === 'string' && this.value !== '' && !this.isUndecided ? this.value : undefined
  }

  get count(): number | undefined {
    return typeof this.value === 'number' && !this.isUndecided ? this.value : undefined
  }

  get quantity(): number | undefined {
    const amount = parseQuantity(this.text ?? this.count)
    return Number.isNaN(amount) ? undefined : amount
  }

  get items(): Field[] {
    return Array.isArray(this.value) ? this.value.map((_, index) => this.at(index)) : []
  }

  get keys(): string[] {
    return isRecord(this.value) ? Object.keys(this.value) : []
  }

  /** Where a person would correct it, nearest first. The first that is in the files is the one to show. */
  get origins(): Field[] {
    const patch = this.lineage.patched?.findLast(
      ({path, isUndecided}) => !isUndecided && path.length <= this.path.length && overlaps(path, this.path),
    )
    return patch?.by.origins ?? [this, ...(this.lineage.via?.origins ?? [])]
  }
}
