// YAML as people write it, and as they do by accident.
import fc from 'fast-check'

const WORDS = [
  'y n Y N yes No ON off True FALSE tRUE null Null NULL nULL ~ << = a é 界 🙂 v1.30 1.30 1.0 0.10 -0 +1 -0.0',
  '0 007 0644 0o17 0O17 08 09.5 0x1F 0X1f -0x1 0b101 -0b1 1_000 1__0 _1 1_ 0_7 1e3 1E+3 1e-7 1.e2 .5 -.5 +.5 ._5 .5_0 1e999',
  '9007199254740993 9223372036854775807 -9223372036854775808 18446744073709551616 123456789.123456789 1e21',
  '1:30 12:30:45 2024-01-01 2024-1-1 2024-01-01T10:00:00Z 127.0.0.1 100m 1Gi 50% a:b a#b http://h:1/p#f $(X) -a --a=b',
].flatMap((line) => line.split(' '))

const numberLike = fc.string({unit: fc.constantFrom(...'0011789-+._exob'), minLength: 1, maxLength: 6})
const plain = fc.oneof(fc.constantFrom(...WORDS), numberLike).filter((text) => text !== '-')
const prose = fc.string({unit: fc.constantFrom(...'ab1 é#:-,[]{}&*!|>%@`\\"\'\t\u00a0'), maxLength: 8})
const ESCAPES = [
  'a',
  ' ',
  ...'n t " \\ x41 xe9 u00e9 U0001F642 0 e N _ L'.split(' ').map((end) => `\\${end}`),
]
const quoted = fc.oneof(
  fc.oneof(plain, prose).map((text) => `'${text.replaceAll("'", "''")}'`),
  fc.oneof(plain, prose).map((text) => JSON.stringify(text)),
  fc.string({unit: fc.constantFrom(...ESCAPES), maxLength: 4}).map((text) => `"${text}"`),
)
const tagged = fc.oneof(
  fc.tuple(fc.constantFrom('!!str', '!own', '!'), plain).map((words) => words.join(' ')),
  fc.constantFrom(
    '!!int "12"',
    '!!float 1',
    '!!bool "yes"',
    '!!null ""',
    '!!binary aMOp',
    '!!int a',
    '!!int 1.5',
    '!!bool 1',
  ),
)
const scalar = fc.oneof(
  {arbitrary: plain, weight: 6},
  {arbitrary: quoted, weight: 3},
  tagged,
  fc.constant('*word'),
)
/** kubectl writes a key that is a fraction or a huge number in its own way, with seven digits. */
const plainKey = plain.filter((text) => !/\d{9}|\d[\d_.]*e[-+_]*\d|^-[0_.]+$/i.test(text))
const key = fc.oneof({arbitrary: fc.constantFrom(...'abcd'), weight: 12}, plainKey, quoted)
const indented = (text: string) => text.replace(/^(?=.)/gm, '  ')
const lines = fc.array(
  fc.constantFrom('a b', '', '  deeper', '# kept', 'end  ', 'k: v', '\ttab', '  -', '- x'),
  {maxLength: 4},
)
const multiline = fc.oneof(
  fc
    .tuple(fc.constantFrom('|', '>', '|-', '>-', '|+', '>+', '| # why'), lines)
    .map(([style, rest]) => `${style}\n${indented(['first', ...rest].join('\n'))}`),
  fc.constantFrom('a\n  b\n\n  c', '"a \n  b\\\n  c"', "'a\n\n  b'"),
)
const few = <T>(item: fc.Arbitrary<T>) => fc.array(item, {minLength: 1, maxLength: 3})
const merge = fc.constantFrom('<<: *base', '<<: [*other, *base]', '<<: {a: inline}')

const {value} = fc.letrec<{flow: string; value: string}>((tie) => ({
  flow: fc.oneof(
    {maxDepth: 2},
    scalar,
    fc.array(tie('flow'), {maxLength: 3}).map((items) => `[${items.join(', ')}]`),
    few(
      fc.oneof(
        merge,
        fc.tuple(key, tie('flow')).map((pair) => pair.join(': ')),
      ),
    ).map((pairs) => `{${pairs.join(', ')}}`),
  ),
  value: fc.oneof(
    {maxDepth: 3},
    scalar,
    fc.oneof(
      multiline,
      tie('flow'),
      fc.constantFrom('', '*base', '# nothing'),
      plain.map((text) => `${text} # why`),
    ),
    few(tie('value')).map((items) => `\n${indented(items.map((item) => `- ${item}`).join('\n'))}`),
    few(
      fc.oneof(merge, {arbitrary: fc.tuple(key, tie('value')).map((pair) => pair.join(': ')), weight: 5}),
    ).map((pairs) => `\n${indented(pairs.join('\n'))}`),
  ),
}))

const ANCHORS = 'anchors: [&word 0644, &base {a: 1, b: [2]}, &other {a: 3, c: 4}]'

/** The fields of an object after its metadata. Some are not valid. */
export const yamlFields = fc
  .tuple(value, fc.constantFrom('\n', '\n', '\r\n'))
  .map(([text, lineEnd]) => `${ANCHORS}\nspec: ${text}\n`.replaceAll('\n', lineEnd))
