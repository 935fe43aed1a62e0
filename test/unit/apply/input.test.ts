import {mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {dirname, join} from 'node:path'
import {Readable} from 'node:stream'
import {gzipSync} from 'node:zlib'
import fc from 'fast-check'
import {describe, expect, onTestFinished, test} from 'vitest'
import {unpack} from '../../../src/apply/input/archives.js'
import {Faults} from '../../../src/apply/input/faults.js'
import {InputLoader} from '../../../src/apply/input/load.js'
import {Substitution} from '../../../src/apply/input/substitution.js'
import {readVariables} from '../../../src/apply/input/variables.js'

const map = (name: string, rest = '') => `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\n${rest}`

function load(text: string | Buffer, options = {}): Promise<any> {
  const stdin = () => Readable.from([Buffer.from(text)])
  const all = {
    paths: ['-'],
    recursive: false,
    images: [],
    namespace: 'default',
    prune: false,
    stdin,
    ...options,
  }
  return new InputLoader(undefined as never, all, new AbortController().signal).load()
}
const namesIn = async (...input: Parameters<typeof load>) =>
  (await load(...input)).manifests.map(({object}) => object.metadata.name)
const faultsOf = (...input: Parameters<typeof load>): Promise<string> =>
  load(...input).then(
    () => 'no fault',
    (error) => (error.exit === 2 ? error.message : Promise.reject(error)),
  )

function folderWith(files: Record<string, string>) {
  const folder = mkdtempSync(join(tmpdir(), 'capk-input-'))
  onTestFinished(() => rmSync(folder, {recursive: true}))
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), {recursive: true})
    writeFileSync(join(folder, name), text)
  }
  return folder
}

describe('documents', () => {
  const json = (name: string) => ({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: {name},
    data: {brace: '}{"\\'},
  })

  test.each([
    [
      'YAML with comments and empty documents',
      `%YAML 1.1\n---\n# c\n--- # c\n${map('a')}...\n---\n---\n${map('b')}`,
    ],
    ['Windows line ends', `${map('a')}---\n${map('b')}`.replaceAll('\n', '\r\n')],
    ['UTF-16', Buffer.from(`\ufeff${map('a')}---\n${map('b')}`, 'utf16le')],
    ['files joined with their byte-order marks', `\ufeff${map('a')}---\n\ufeff${map('b')}`],
    ['a stream of JSON with tabs', JSON.stringify(json('a'), null, '\t') + JSON.stringify(json('b'))],
    [
      'Lists within Lists',
      JSON.stringify({kind: 'List', items: [json('a'), {kind: 'List', items: [json('b')]}]}),
    ],
    [
      'a typed List',
      'apiVersion: v1\nkind: SecretList\nitems: [{metadata: {name: a}}, {metadata: {name: b}}]',
    ],
  ])('reads %s', async (_, text) => expect(await namesIn(text)).toEqual(['a', 'b']))

  test('keeps any JSON as it is', () =>
    fc.assert(
      fc.asyncProperty(fc.jsonValue({stringUnit: 'binary'}), fc.constantFrom(0, 2), async (spec, indent) => {
        const text = JSON.stringify({...json('a'), spec}, null, indent)
        const read = (await load(text)).manifests[0].object.spec
        expect(JSON.stringify(read, (_, value) => (typeof value === 'bigint' ? Number(value) : value))).toBe(
          JSON.stringify(spec),
        )
      }),
      {seed: 5, numRuns: 300},
    ))

  test('reads folders in order, without hidden entries, and deeper only when asked', async () => {
    const folder = folderWith({
      'b.yml': map('b'),
      'a.JSON': JSON.stringify(json('a')),
      'notes.md': '[',
      '..data/b.yml': map('b'),
      'sub/c.yaml': map('c'),
    })
    expect(await namesIn('', {paths: [folder]})).toEqual(['a', 'b'])
    expect(await namesIn(map('d'), {paths: [folder, '-'], recursive: true})).toEqual(['a', 'b', 'c', 'd'])
  })

  test('warns where a missing separator makes one object replace another', async () =>
    expect((await load(map('a') + map('b'))).notices).toEqual([
      expect.stringMatching(/^stdin:1: .*--- missing/),
    ]))

  test('will not prune on an empty file among others', async () => {
    const paths = [folderWith({'a.yaml': map('a'), 'b.yaml': ''})]
    expect(await namesIn('', {paths})).toEqual(['a'])
    expect(await faultsOf('', {paths, prune: true})).toMatch(/b\.yaml: it is empty/)
  })

  test('lists every fault with its line, and quotes no value', async () => {
    const text = [
      map('a', 'data: {key: "${LONG}", other: "${UNSET}"}'),
      'kind: Secret\nstringData:\n  key: *hush',
      'apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, metadata: {name: x}}\n- {apiVersion: v1, kind: Secret, data: {key: hush!}}',
      map('a'),
      map('c', 'data: {port: 80}'),
    ].join('\n---\n')
    const faults = await faultsOf(text, {
      paths: ['-', 'missing.yaml'],
      variables: {files: [], assignments: ['LONG=1\n  2\n  3', 'hush']},
    })
    expect(faults.split('\n').map((line) => line.trim())).toEqual([
      'The input has 9 faults:',
      'missing.yaml: there is no such file.',
      '--var number 2: write it as NAME=VALUE, with letters, digits and _ in NAME.',
      'stdin:8: broken YAML: unidentified alias.',
      'stdin:13: kind is missing.',
      'stdin:14: metadata.name is missing.',
      'stdin:14: the value of key in data is not base64.',
      'stdin:21: the value of port in data must be text; put it in quotes.',
      'stdin:4: the variable UNSET is not set and has no default; give --var UNSET=VALUE.',
      'stdin:16: ConfigMap a is a duplicate of the one at stdin:1, and differs from it.',
    ])
  })

  const laughs = Array.from({length: 30}, (_, at) => `l${at + 1}: &l${at + 1} [*l${at}, *l${at}, *l${at}]`)
  test.each([
    ['an alias bomb', ['l0: &l0 x', ...laughs].join('\n'), /64 MiB/],
    ['an alias cycle', 'a: &a [*a]', /200 levels/],
    ['deep nesting', '['.repeat(100_000), /200 levels/],
    ['deep variables', '${A:='.repeat(100_000), /200 levels/],
    ['a variable bomb', `\${B//x/\${B//x/\${B//x/\${B}}}}`, /64 MiB/],
    ['Latin-1', Buffer.from(`${map('a')}data: {a: é}`, 'latin1'), /stdin:4: this is not UTF-8/],
    ['a template', map('a', 'spec: {{ .Values.x }}'), /template/],
    ['a name that would leave its URL', map('../secrets/x'), /metadata.name is not valid/],
    ['no objects', '# nothing', /no objects in stdin/],
  ])('refuses %s', async (_, text, message) => {
    expect(await faultsOf(text, {variables: {files: [], assignments: [`B=${'x'.repeat(1000)}`]}})).toMatch(
      message,
    )
  })
})

describe('variables', () => {
  function fill(text: string) {
    const faults = new Faults()
    const substitution = new Substitution(
      new Map(Object.entries({V: 'ab.cd.ab', UP: 'ABC', EMPTY: '', RAW: '${V} $& $$'})),
      faults,
    )
    const filled = substitution.fill({name: 'f', text}).text
    substitution.reportUnset()
    faults.throwIfAny()
    return filled
  }

  test.each([
    ['${V} ${ V } ${EMPTY}|', 'ab.cd.ab ab.cd.ab |'],
    ['${U:=d} ${U=e} ${U:-f} ${U:?g} ${U:+h} ${EMPTY:=i} ${V:+j} ${U}|', 'd e f g h i ab.cd.ab |'],
    ['${U:=""} ${W:=${X:=${UP}}-x} ${Y:=:8443} ${V:=${NEVER}}', '"" ABC-x :8443 ab.cd.ab'],
    ['${V^} ${V^^} ${UP,} ${UP,,}', 'Ab.cd.ab AB.CD.AB aBC abc'],
    ['${#V} ${V:3} ${V:3:2} ${V:99}|', '8 cd.ab cd |'],
    ['${V#*.} ${V##*.} ${V%.*} ${V%%.*} ${V#[a-c]?} ${V%x}', 'cd.ab ab ab.cd ab .cd.ab ab.cd.ab'],
    [
      '${V/ab/x} ${V//ab/x} ${V/#ab/x} ${V/%ab/x} ${V//./} ${V//./\\/}',
      'x.cd.ab x.cd.x x.cd.ab ab.cd.x abcdab ab/cd/ab',
    ],
    ['$$ $${V} $V $(V) $ ${RAW}', '$ ${V} $V $(V) $ ${V} $& $$'],
  ])('%s', (text, expected) => expect(fill(text)).toBe(expected))

  test.each(['${V-d}', '${V+d}', '${V?d}', '${}', '${V', '${V:=a\n}', '${V:x}', '${V^x}'])(
    '%j is malformed',
    (text) => expect(() => fill(`\n${text}`)).toThrow(/^f:2: /),
  )

  test('lists unset ones in order; the first occurrence decides, and an empty default is none', () =>
    expect(() => fill('${Z}\n${Z:=late} ${A:=}')).toThrow(
      /2 faults:\n {2}f:2: the variable A .*\n {2}f:1: the variable Z /,
    ))

  test('are only warned of where substitution is off', async () => {
    const text = map('a', '# ${COMMENT}\ndata: {a: "${A:=1}"}')
    expect((await load(text)).notices).toEqual([
      expect.stringMatching(/^stdin:5: \$\{A\} will be applied as written/),
    ])
    expect(await load(text, {variables: {assignments: ['COMMENT='], files: []}})).toMatchObject({
      notices: [],
      manifests: [{object: {data: {a: '1'}}}],
    })
  })

  test.each([
    ['# note\r\nexport A=0644 # why\r\nB = "x \\" #y"\r\n\r\nC=\'two\r\nlines\'\r\nD=\r\nE=a#b=c'],
    ["A: 0644\nB: 'x \" #y'\nC: |-\n  two\n  lines\nD:\nE: a#b=c\nproviders:\n- name: x"],
  ])('come from a file: %j', async (text) => {
    const sources = {files: ['f'], assignments: ['F=flag=1'], env: {A: 'env', F: 'env', G: 'env'}}
    const variables = await readVariables(sources, async (name) => ({name, text}), new Faults())
    expect(Object.fromEntries(variables)).toEqual({
      A: '0644',
      B: 'x " #y',
      C: 'two\nlines',
      D: '',
      E: 'a#b=c',
      F: 'flag=1',
      G: 'env',
    })
  })
})

describe('--image', () => {
  const pod =
    'apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {initContainers: [{image: "r:5000/a:1"}], containers: [{image: "r:5000/ab@sha256:f"}]}'
  test.each([
    [['r:5000/a:1=m/a:2'], ['m/a:2', 'r:5000/ab@sha256:f']],
    [
      ['r:5000/a=m/a', 'r:5000/ab=m/ab'],
      ['m/a:1', 'm/ab@sha256:f'],
    ],
    [
      ['r:5000/a=r:5000/ab:3', 'r:5000/ab=m:4'],
      ['r:5000/ab:3', 'm:4'],
    ],
  ])('%j', async (images, expected) => {
    const {initContainers, containers} = (await load(pod, {images})).manifests[0].object.spec
    expect([initContainers[0].image, containers[0].image]).toEqual(expected)
  })
  test('that matches nothing is refused', async () =>
    expect(await faultsOf(pod, {images: ['r:5000/a:9=x']})).toMatch(
      /no container has that image; the input has r:5000\/a:1/,
    ))
})

test.each([
  ['', {}, undefined],
  ['Cg==', {}, undefined],
  [btoa('fill me in'), {'cert-manager.io/inject-ca-from': 'a/b'}, undefined],
  [
    btoa('-----BEGIN CERTIFICATE-----'),
    {'cert-manager.io/inject-ca-from': 'a/b'},
    btoa('-----BEGIN CERTIFICATE-----'),
  ],
])("an APIService's caBundle %j with annotations %j becomes %j", async (caBundle, annotations, expected) => {
  const service = {
    apiVersion: 'apiregistration.k8s.io/v1',
    kind: 'APIService',
    metadata: {name: 'a', annotations},
    spec: {caBundle},
  }
  expect((await load(JSON.stringify(service))).manifests[0].object.spec.caBundle).toBe(expected)
})

describe('archives', () => {
  const sample = (name: string) => readFileSync(join(import.meta.dirname, '../../samples/apply', name))
  const zstd = sample('components.yaml.zst')
  async function open(format: 'gzip' | 'zstd', archive: Buffer) {
    const faults = new Faults()
    const bytes = await unpack(format, archive, 'source', faults)
    faults.throwIfAny()
    return bytes?.toString()
  }

  test('zstd opens, also in several frames', async () =>
    expect(await open('zstd', Buffer.concat([zstd, Buffer.from('502a4d1801000000ff', 'hex'), zstd]))).toBe(
      sample('components.yaml').toString().repeat(2),
    ))

  test('no damaged byte or cut changes the content unnoticed', async () => {
    const plain = sample('components.yaml')
    for (const [format, archive] of [
      ['zstd', zstd],
      ['gzip', gzipSync(plain)],
    ] as const) {
      for (let at = 1; at < archive.length; at++) {
        await expect(open(format, archive.subarray(0, at))).rejects.toThrow(/corrupt/)
        const isSafe = await open(format, Buffer.from(archive.with(at, archive[at] ^ 0x10))).then(
          (content) => content === plain.toString(),
          (error) => error.exit === 2,
        )
        expect(isSafe, `${format} byte ${at}`).toBe(true)
      }
    }
  })

  test('bombs are refused', async () => {
    const runs = Buffer.from(`28b52ffd0058${'02001000'.repeat(100_000)}03001000`, 'hex')
    await expect(open('zstd', runs)).rejects.toThrow(/64 MiB/)
    await expect(
      open('gzip', Buffer.concat(Array(100).fill(gzipSync(Buffer.alloc(2 ** 20))))),
    ).rejects.toThrow(/64 MiB/)
  })
})
