import fc from 'fast-check'
import {describe, expect, test} from 'vitest'
import {differences} from '../../../src/model/field-diff.js'
import {maskedChanges, maskSecrets} from '../../../src/model/masking.js'
import {renderChanges} from '../../../src/print/field-changes.js'
import {plain} from '../../../src/print/style.js'

const diff = (before, after) => differences(before, after).map(({path, from, to}) => [path, from, to])

describe('field diffs', () => {
  test('match conditions by type and containers by name, wherever they stand', () => {
    const pod = (containers, conditions) => ({spec: {containers}, status: {conditions}})
    const [a, b] = [
      {name: 'a', image: 'a:1'},
      {name: 'b', image: 'b:1'},
    ]
    const paused = {type: 'Paused', status: 'False'}
    expect(
      diff(
        pod([a, b], [{type: 'Ready', status: 'False'}]),
        pod([{...b, image: 'b:2'}], [paused, {type: 'Ready', status: 'True'}]),
      ),
    ).toEqual([
      ['spec.containers[name=a]', a, null],
      ['spec.containers[name=b].image', 'b:1', 'b:2'],
      ['status.conditions[type=Ready].status', 'False', 'True'],
      ['status.conditions[type=Paused]', null, paused],
    ])
    expect(diff({list: [a, b]}, {list: [b, a]})).toEqual([['list[order]', 'name=a name=b', 'name=b name=a']])
  })

  test('give a label the same path whether or not it is the first, and skip bookkeeping', () => {
    const after = {metadata: {resourceVersion: '2', generation: 2, labels: {'a.b/c': 'x', constructor: 'y'}}}
    expect(diff({metadata: {resourceVersion: '1'}}, after)).toEqual([
      ['metadata.labels["a.b/c"]', null, 'x'],
      ['metadata.labels.constructor', null, 'y'],
    ])
  })

  test('see empty values, changes of type, and lists without a key', () => {
    expect(diff({b: '1', c: ['x'], d: [{v: 1}]}, {a: {}, b: 1, c: ['x', 'y'], d: [{v: 2}]})).toEqual([
      ['b', '1', 1],
      ['c', ['x'], ['x', 'y']],
      ['d[0].v', 1, 2],
      ['a', null, {}],
    ])
  })

  test('are empty exactly when the objects are equal', () => {
    const {value} = fc.letrec((tie) => ({
      value: fc.oneof(
        {maxDepth: 3},
        fc.constantFrom('a', 'b', 1, false),
        fc.array(tie('value'), {maxLength: 2}),
        fc.dictionary(fc.constantFrom('name', 'type', 'x'), tie('value')),
      ),
    }))
    const sorted = (json) =>
      JSON.stringify(json, (_, v) =>
        v && typeof v === 'object' && !Array.isArray(v)
          ? [
              'map',
              ...Object.keys(v)
                .sort()
                .map((key) => [key, v[key]]),
            ]
          : v,
      )
    fc.assert(
      fc.property(value, value, (a, b) => (diff({a}, {a: b}).length === 0) === (sorted(a) === sorted(b))),
      {seed: 6, numRuns: 3000},
    )
  })
})

describe('masking', () => {
  const volumes = (secret) => ({
    template: {
      spec: {volumes: [{name: 'init', cloudInitNoCloud: {userData: secret, userDataBase64: secret}}]},
    },
  })
  const holders = {
    'Secret data': (s) => ({
      kind: 'Secret',
      data: {a: s},
      stringData: {b: s},
      metadata: {annotations: {c: s}},
    }),
    'a Secret inside another object': (s) => ({items: [{kind: 'Secret', data: {a: s}}]}),
    'the last-applied annotation': (s) => ({
      metadata: {annotations: {'kubectl.kubernetes.io/last-applied-configuration': s}},
    }),
    'user data in a VM': (s) => ({kind: 'VirtualMachine', spec: volumes(s)}),
    'user data in a template': (s) => ({
      spec: {template: {spec: {virtualMachineTemplate: {spec: volumes(s)}}}},
    }),
    'a KubeSphere connection': (s) => ({spec: {connection: {kubeconfig: s, token: s}}}),
    'a kubeadm configuration': (s) => ({
      spec: {
        files: [{path: '/etc/x', content: s}],
        users: [{name: 'root', passwd: s}],
        preKubeadmCommands: [`echo ${s}`],
        joinConfiguration: {discovery: {bootstrapToken: {token: s}, tlsBootstrapToken: s}},
      },
    }),
    'variables and flags': (s) => ({
      env: [{name: 'DB_PASSWORD', value: s}],
      args: [`--token=${s}`, `join --discovery-token ${s} now`, `https://me:${s}@localhost/`],
    }),
    'arguments and headers': (s) => ({
      args: ['--db-password', s, '--verbose'],
      command: [`curl -H "Authorization: Bearer ${s}" localhost`],
      httpHeaders: [{name: 'Authorization', value: `Basic ${s}`}],
      env: [{name: 'MYSQL_PWD', value: s}],
    }),
    'documents in a ConfigMap': (s) => ({
      kind: 'ConfigMap',
      binaryData: {components: s},
      data: {
        manifest: `kind: Secret\ndata:\n  a: ${s}`,
        pem: `-----BEGIN EC PRIVATE KEY-----\n${s}`,
        init: `#cloud-config\n${s}`,
        settings: `host: db\npassword: ${s}\n`,
        json: `{"apiKey": "${s}"}`,
      },
    }),
  }

  test.each(Object.entries(holders))('hides %s, and still shows that it changed', (_, holding) => {
    const [before, after] = [holding('hunter-one'), holding('hunter-two')]
    const changes = maskedChanges(before, after)
    expect(changes.map(({path}) => path)).toEqual(differences(before, after).map(({path}) => path))
    expect(JSON.stringify([changes, maskedChanges(undefined, after), maskSecrets(after)])).not.toMatch(
      /hunter/,
    )
    for (const {from, to} of changes) expect(from).not.toEqual(to)
    expect(maskedChanges(after, holding('hunter-two'))).toEqual([])
    expect(after).toEqual(holding('hunter-two'))
  })

  test('hides a password that is a number', () => {
    expect(maskSecrets({password: 1234, port: 5432})).toEqual({password: '***', port: 5432})
  })

  test('finds a JWT, also after a megabyte of text that only starts like one', () => {
    const filler = 'eyJ-'.repeat(250_000)
    expect(maskSecrets({note: `${filler} eyJhbGciOiJS.eyJzdWIiOiJh.c2ln`}).note.replace(filler, '')).toBe(
      ' ***',
    )
  })

  test('leaves alone what only names or describes a secret', () => {
    const object = {
      metadata: {name: 'worker.17a2b3c4d5e6f7a8', labels: {token: 'yes'}},
      spec: {dataSecretName: 'w-0', automountServiceAccountToken: true, ref: {kind: 'Secret', name: 'a'}},
      schema: {properties: {token: {type: 'string'}, additionalConfig: {type: 'string'}}},
      args: ['--use-token', '--verbose', '--token-file', '/etc/t'],
      status: {message: 'failed to get kubeconfig: not found'},
    }
    expect(maskSecrets(object)).toBe(object)
  })
})

describe('rendered changes', () => {
  test('show values in a line, and texts and lists by the parts that differ', () => {
    const before = {a: 'v1', b: 1, text: 'x\ny\nz', list: ['p', 'q'], secret: {token: 'one'}}
    const after = {a: '2', c: {d: 'two words'}, text: 'x\nY\nz', list: ['q', 'r'], secret: {token: 'two'}}
    expect(renderChanges(maskedChanges(before, after), {paint: plain})).toEqual([
      '~ a: v1 → "2"',
      '- b: 1',
      '~ text:',
      '    - y',
      '    + Y',
      '~ list:',
      '    - p',
      '    + r',
      '~ secret.token: *** → *** (changed)',
      '+ c.d: "two words"',
    ])
  })

  test('fit the width and cannot steer a terminal', () => {
    const change = {path: 'a\u001b[2J', from: `\u009b${'界'.repeat(9000)}`, to: 'x\u202e'}
    const lines = renderChanges([change], {paint: plain, width: 40})
    expect(lines).toHaveLength(3)
    for (const line of lines) expect(line).toMatch(/^[^\p{Cc}\u202e]{1,40}$/u)
  })
})
