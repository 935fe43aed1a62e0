import type {V1LabelSelector} from '@kubernetes/client-node'
import {BadInput} from './failure.js'
import type {Labels} from './object.js'

export type Selector = (labels: Labels | undefined) => boolean

const NAME = '[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?'
const DNS_LABEL = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?'
const KEY = String.raw`(?:(?=[^/]{1,253}/)${DNS_LABEL}(?:\.${DNS_LABEL})*/)?${NAME}`
const EXISTENCE = new RegExp(String.raw`^(!?)\s*(${KEY})$`)
const COMPARISON = new RegExp(String.raw`^(${KEY})\s*(==?|!=|[<>])\s*(${NAME})?$`)
const MEMBERSHIP = new RegExp(String.raw`^(${KEY})\s+(in|notin)\s*\(([^()]*)\)$`)
/** Such as a no-break space, which a copy from a web page brings, and which the server does not take for one. */
const ODD_SPACE = /[^\S \t\r\n]/
const VALUE = new RegExp(`^(?:${NAME})?$`)

function integerOf(text: string): bigint | undefined {
  return /^\d+$/.test(text) && BigInt(text) < 2n ** 63n ? BigInt(text) : undefined
}

export function isLabelValue(text: string): boolean {
  return VALUE.test(text)
}

function onLabel(key: string, test: (value: string | undefined) => boolean): Selector {
  return (labels) => test(labels && Object.hasOwn(labels, key) ? labels[key] : undefined)
}

function parseRequirement(text: string): Selector | undefined {
  const [, negated, name] = EXISTENCE.exec(text) ?? []
  if (name) return among(name, undefined, negated !== '!')

  const [, key, operator = '', operand = ''] = COMPARISON.exec(text) ?? MEMBERSHIP.exec(text) ?? []
  if (!key) return undefined
  if (operator === '<' || operator === '>') {
    const bound = integerOf(operand)
    if (bound === undefined) return undefined
    return onLabel(key, (value = '') => {
      const number = integerOf(value)
      return number !== undefined && (operator === '<' ? number < bound : number > bound)
    })
  }
  const values = operand.split(',').map((value) => value.trim())
  if (!values.every(isLabelValue)) return undefined
  return among(key, values, operator !== '!=' && operator !== 'notin')
}

/** Without values, any value will do. */
function among(key: string, values: readonly string[] | undefined, wanted: boolean): Selector {
  return onLabel(key, (value) => (value !== undefined && (values?.includes(value) ?? true)) === wanted)
}

/** A selector as objects hold one. An empty one takes everything. */
export function selectorOf({matchLabels, matchExpressions}: V1LabelSelector = {}): Selector {
  const requirements = [
    ...Object.entries(matchLabels ?? {}).map(([key, value]) => among(key, [value], true)),
    ...(matchExpressions ?? []).map(({key, operator, values}) =>
      among(
        key,
        operator.endsWith('In') ? (values ?? []) : undefined,
        operator === 'In' || operator === 'Exists',
      ),
    ),
  ]
  return (labels) => requirements.every((matches) => matches(labels))
}

/** Reads a label selector as kubectl's `-l` does. */
export function parseSelector(text: string): Selector {
  if (ODD_SPACE.test(text))
    throw new BadInput(`The selector "${text}" holds a space that is not a plain one.`, 'Type it again.')
  if (text.trim() === '') return () => true
  const requirements = text.split(/,(?![^()]*\))/).map((part) => {
    const requirement = parseRequirement(part.trim())
    if (requirement) return requirement
    throw new BadInput(
      `The selector "${text}" cannot be read at "${part.trim()}".`,
      'Write it like key=value, key!=value, key in (a,b), key or !key, with commas between.',
    )
  })
  return (labels) => requirements.every((matches) => matches(labels))
}
