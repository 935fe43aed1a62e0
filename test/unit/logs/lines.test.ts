import {generateKeyPairSync} from 'node:crypto'
import {expect, test} from 'vitest'
import {Rota} from '../../../src/fleet/sources/live/rota.js'
import {decodeLog, LogDecoder} from '../../../src/model/log-lines.js'

const texts = (log) => decodeLog(Buffer.from(log)).map(({text}) => text)

test.each([
  ['[\u001b[0;32m  OK  \u001b[0m] Started\r\n', '[  OK  ] Started'],
  ['\u001b]0;title\u0007a\u0008\u009b2Jb\u202e\tc', 'ab\tc'],
  ['10%\r20%\r\r\n', '10% 20%'],
  ['Using token: abcdef.0123456789abcdef', 'Using token: ***'],
  ['with abcdef.01234567\u001b[0m89abcdef, it', 'with ***, it'],
  [`join K10${'a1'.repeat(32)}::server:hunter2 now`, 'join *** now'],
  ['--control-plane --certificate-key 0123abcd', '--control-plane --certificate-key ***'],
  [`ca-cert-hash sha256:${'ab'.repeat(32)}`, `ca-cert-hash sha256:${'ab'.repeat(32)}`],
])('%j reads as %j', (raw, text) => expect(texts(raw)).toEqual([text]))

test('hides a secret that the line before announces', () => {
  const log = `[upload-certs] Using certificate key:\n${'0f'.repeat(32)}\nSet the following 'random' passwords\n\nroot:hunter2\nall done\nat a:b`
  expect(texts(log).filter((_, at) => at !== 0 && at !== 2)).toEqual([
    '***',
    '',
    'root:***',
    'all done',
    'at a:b',
  ])
})

test.each(['', '[   9.1] cloud-init[912]: '])(
  'hides each row of a key, also below a cut, after %j',
  (prefix) => {
    const key = generateKeyPairSync('rsa', {modulusLength: 1024}).privateKey.export({
      type: 'pkcs1',
      format: 'pem',
    })
    const rows = key.trim().split('\n')
    for (const start of [0, 3]) {
      const shown = texts([...rows.slice(start), 'Done'].map((row) => prefix + row).join('\r\n'))
      for (const row of rows.slice(1, -1)) expect(shown.join()).not.toContain(row)
      expect(shown.at(-1)).toBe(`${prefix}Done`)
    }
  },
)

test('gives the same lines wherever the chunks end', () => {
  const bytes = Buffer.from('2030-01-01T00:00:00.000000001Z né abcdef.0123456789abcdef\nlast')
  for (let at = 0; at < bytes.length; at++) {
    const decoder = new LogDecoder()
    const lines = [
      ...decoder.take(bytes.subarray(0, at)),
      ...decoder.take(bytes.subarray(at)),
      ...decoder.end(),
    ]
    expect(lines).toEqual([{time: '2030-01-01T00:00:00.000000001Z', text: 'né ***'}, {text: 'last'}])
  }
})

test('cuts a line that never ends, and goes on with the next', () => {
  const decoder = new LogDecoder()
  const chunk = Buffer.from('wörd '.repeat(1000))
  const lines = [
    ...Array.from({length: 1000}, () => decoder.take(chunk)).flat(),
    ...decoder.take(Buffer.from('\nnext\n')),
  ]
  expect(lines.map(({text}) => text.slice(-6))).toEqual(['wörd …', 'next'])
  expect(lines[0].text.length).toBeLessThan(66_000)
})

test('a rota reads every log in turn, and never more than its share in a round', () => {
  const rota = new Rota(32)
  const ids = Array.from({length: 300}, (_, at) => `log ${at}`)
  const reads = new Map()
  let due = []
  for (let round = 0; round < 40; round++) {
    const read = ids.filter((id) => rota.admits(id) && (!reads.has(id) || due.includes(id)))
    for (const id of read) reads.set(id, (reads.get(id) ?? 0) + 1)
    expect(read.length).toBeLessThanOrEqual(32)
    due = rota.nextRound().due
  }
  expect(ids.filter((id) => !(reads.get(id) > 1))).toEqual([])
})
