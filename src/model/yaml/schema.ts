import yaml from 'js-yaml'

const WORDS = new Map<string, boolean | number | null>([
  ...'y Y yes Yes YES on On ON true True TRUE'.split(' ').map((word) => [word, true] as const),
  ...'n N no No NO off Off OFF false False FALSE'.split(' ').map((word) => [word, false] as const),
  ...['', '~', 'null', 'Null', 'NULL'].map((word) => [word, null] as const),
])
const NOT_FINITE = /^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/
const INTEGER = /^([-+]?)(?:(0x[\da-f]+|0o[0-7]+|0b[01]+|0|[1-9]\d*)|0([0-7]+))$/i
const FLOAT = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i

/** Starts the key that stands for a `<<`, which no YAML text can otherwise hold unescaped. */
export const MERGE_KEY = '\0<<'

/** Integers beyond a double's precision stay exact, as far as Go's 64 bits go. */
function numberOf(text: string): number | bigint | undefined {
  if (!/^[-+.\d]/.test(text)) return undefined
  if (NOT_FINITE.test(text)) return Number.NaN
  // After a leading dot, Go takes an underscore only between two digits.
  if (text.startsWith('.') && /_(?!\d)|(?<!\d)_/.test(text)) return undefined
  const digits = text.replaceAll('_', '')
  const [, sign, plain, octal] = INTEGER.exec(digits) ?? []
  if (sign !== undefined) {
    const exact = BigInt(plain ?? `0o${octal}`) * (sign === '-' ? -1n : 1n)
    if (Number.isSafeInteger(Number(exact))) return Number(exact)
    if (exact >= -(2n ** 63n) && exact < 2n ** 64n) return exact
  }
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : undefined
}

function plainScalar(text: string | null): unknown {
  const word = WORDS.get(text ?? '')
  return word !== undefined ? word : numberOf(text ?? '')
}

function scalar(tag: string, read: (text: string) => unknown): yaml.Type {
  return new yaml.Type(`tag:yaml.org,2002:${tag}`, {
    kind: 'scalar',
    resolve: (text) => read(text) !== undefined,
    construct: read,
  })
}

function tagged(tag: string, fits: (value: unknown) => boolean): yaml.Type {
  return scalar(tag, (text) => (fits(plainScalar(text)) ? plainScalar(text) : undefined))
}

let merges = 0

/** For writing: it quotes whatever kubectl would not read as text. */
export const QUOTING_SCHEMA = yaml.DEFAULT_SCHEMA.extend({implicit: [scalar('plain', plainScalar)]})

/** YAML as kubectl reads it: YAML 1.1's booleans and octals, with dates and `1:30` left as text. */
export const KUBECTL_SCHEMA = yaml.FAILSAFE_SCHEMA.extend({
  implicit: [
    scalar('plain', plainScalar),
    // Kept as a key of its own, because for kubectl a merge overrides the keys before it.
    scalar('merge-key', (text) => (text === '<<' ? `${MERGE_KEY}${merges++}` : undefined)),
  ],
  explicit: [
    tagged('null', (value) => value === null),
    tagged('bool', (value) => typeof value === 'boolean'),
    tagged('int', (value) => typeof value === 'bigint' || Number.isInteger(value)),
    tagged('float', (value) => typeof value === 'bigint' || typeof value === 'number'),
    scalar('timestamp', (text) => text),
    scalar('binary', (text) => Buffer.from(text ?? '', 'base64').toString()),
    // Unknown tags are ignored.
    ...(['scalar', 'sequence', 'mapping'] as const).map((kind) => new yaml.Type('!', {kind, multi: true})),
  ],
})
