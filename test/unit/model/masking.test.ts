import {existsSync, readdirSync, readFileSync} from 'node:fs'
import {join} from 'node:path'
import yaml from 'js-yaml'
import {describe, expect, test} from 'vitest'
import {maskedChanges, maskReports, maskSecrets, maskText} from '../../../src/model/masking.js'
import {kubectlFlagsOf} from '../../../src/services/connection.js'

const base64 = (text) => Buffer.from(text).toString('base64')
const pem = (label, body) => `-----BEGIN ${label}-----\n${body}\n-----END ${label}-----\n`
const KEY = pem('ED25519 PRIVATE KEY', 'hunter'.repeat(20))

describe('free text', () => {
  test.each([
    ['Get "https://me:hunter@localhost/a.img": EOF', 'Get "https://me:***@localhost/a.img": EOF'],
    ['https://me@corp.example:hunter@localhost/a', 'https://me@corp.example:***@localhost/a'],
    ['https://me:hun@ter@localhost/a@b', 'https://me:***@localhost/a@b'],
    ['parse "https://me:hun/ter@localhost": bad port', 'parse "https://me:***@localhost": bad port'],
    ['redis://:hunter@localhost:6379', 'redis://:***@localhost:6379'],
    ['https://ghp_hunterhunterhunter00@localhost/r', 'https://***@localhost/r'],
    ['GET https://localhost/a?X-Amz-Signature=hunter&b=1', 'GET https://localhost/a?X-Amz-Signature=***&b=1'],
    ['https://localhost/a?b=1&sig=hunter failed', 'https://localhost/a?b=1&sig=*** failed'],
    ['[db]\npassword  = hunter two\nhost = a', '[db]\npassword  = ***\nhost = a'],
    ['password\t=\thunter', 'password\t=\t***'],
    ['a: 1\r\npassword:   hunter\r\nb: 2', 'a: 1\r\npassword:   ***\r\nb: 2'],
    ['with password = hunter it fails', 'with password = *** it fails'],
    ["run DB_PASS='hunter two' now", 'run DB_PASS=*** now'],
    ['join --token  "hunter two" now', 'join --token  *** now'],
    ['{"password" : "hun\\"ter two", "a": 1}', '{"password" : ***, "a": 1}'],
    ['body "{\\"token\\":\\"hunter two\\"}" refused', 'body "{\\"token\\":***}" refused'],
    ['Login{User:"me", Password:"hunter two"}', 'Login{User:"me", Password:***}'],
    ['a:\n  token: |\n    hunter\n\n    two\n  b: 1', 'a:\n  token: |\n    ***\n  b: 1'],
    ['token: >-\r\n  hunter\r\n  two\r\nb: 1', 'token: >-\r\n  ***\r\nb: 1'],
    ['credentials:\n  me: hunter\nb: 1', 'credentials:\n  ***\nb: 1'],
    ['passwords:\n- hunter\n- two\nb: 1', 'passwords:\n***\nb: 1'],
    ['- name: DB_PASSWORD\n  value: hunter', '- name: DB_PASSWORD\n  value: ***'],
    ['{"Authorization":["Bearer hunter"]}', '{"Authorization":["Bearer ***"]}'],
    [`cannot parse ${KEY}`, 'cannot parse ***'],
    [`cannot parse ${base64(KEY)} as a key`, 'cannot parse *** as a key'],
    [`a: |\n  ${base64(KEY).replace(/.{64}/g, '$&\n  ').trim()}\nb: 1`, 'a: |\n  ***\nb: 1'],
    ['cannot apply {"data":{"a":"hunter"},"kind":"Secret"}', 'cannot apply ***'],
    ['bad user data: #cloud-config\nruncmd: [hunter]', 'bad user data: ***'],
  ])('%j is masked, and masking it again changes nothing', (text, masked) => {
    expect(maskText(text)).toBe(masked)
    expect(maskText(masked)).toBe(masked)
  })

  test.each([
    'failed to get kubeconfig: secrets "blue-kubeconfig" not found',
    'Back-off pulling image "docker://localhost:5000/ubuntu@sha256:0123456789abcdef0123456789abcdef"',
    'docker://ubuntu:22.04@sha256:0123',
    'https://[::1]:6443/apis/me@corp and ssh://git@localhost/r',
    'User "https://localhost:8443/me@corp.example" cannot get it',
    'user data must start with #cloud-config or be Ignition',
    'failed to read kind: Secret is not found',
    `caBundle: ${base64(pem('CERTIFICATE', 'MIIB'.repeat(40)))}`,
  ])('%j stays', (text) => {
    expect(maskText(text)).toBe(text)
  })

  test.each([
    ' ',
    '\n',
    'A',
    '://a:',
    'token',
    'token:\n',
    'token="',
    '@',
    ' token: |\n',
    `${'A'.repeat(40)}\n`,
  ])('a password is found after a megabyte of %j', (piece) => {
    const text = `${piece.repeat(1e6 / piece.length)}\n.\nhttps://me:hunter@localhost`
    expect(maskText(text).slice(-24)).toBe('https://me:***@localhost')
  })
})

describe('reports', () => {
  const [clear, masked] = ['hunter', '***'].map((word) => `no answer from https://me:${word}@localhost`)
  const reporting = (message) => ({
    spec: {url: clear},
    status: {
      failureMessage: message,
      conditions: [{type: 'Ready', message}],
      deprecated: {v1beta1: {conditions: [{message}]}},
      containerStatuses: [{state: {waiting: {message}}}],
    },
  })

  test('are masked anywhere in a status, and in an Event of either group', () => {
    const object = reporting(clear)
    expect(maskReports(object)).toEqual(reporting(masked))
    expect(object).toEqual(reporting(clear))
    expect(maskReports({message: clear, note: clear})).toEqual({message: masked, note: masked})
  })

  test('are not copied where they hold no secret', () => {
    const object = reporting('all is well')
    expect(maskReports(object)).toBe(object)
  })

  const CAPTURES = join(import.meta.dirname, '../../../../shared/captures')
  test.skipIf(!existsSync(CAPTURES))('of real controllers lose nothing', () => {
    const objects = readdirSync(CAPTURES, {recursive: true, encoding: 'utf8'})
      .filter((file) => /\.(json|yaml)$/.test(file))
      .map((file) => [file, readFileSync(join(CAPTURES, file), 'utf8')] as const)
      .flatMap(([file, text]) => (file.endsWith('.json') ? [JSON.parse(text)] : yaml.loadAll(text)))
      .flatMap((document) => document?.items ?? document ?? [])
    expect(objects.length).toBeGreaterThan(500)
    for (const object of objects) expect(maskReports(object)).toEqual(object)
  })
})

describe('objects', () => {
  const bootstrap = 'bootstrap.cluster.x-k8s.io/v1alpha3'
  const controlPlane = 'controlplane.cluster.x-k8s.io/v1beta2'
  const patching = (apiVersion, ...jsonPatches) => ({
    kind: 'ClusterClass',
    spec: {patches: [{name: 'p', definitions: [{selector: {apiVersion}, jsonPatches}]}]},
  })
  const holders = {
    "Talos's configuration": (s) => ({
      apiVersion: bootstrap,
      kind: 'TalosConfig',
      spec: {
        data: `cluster:\n  id: ${s}`,
        configPatches: [{op: 'add', path: '/cluster/ca', value: {key: s, anything: s}}],
        strategicPatches: [s],
      },
      status: {talosConfig: s},
    }),
    "Talos's configuration in a ConfigMap": (s) => ({data: {a: `version: v1alpha1\nmachine:\n  id: ${s}`}}),
    'whatever an unknown provider calls it': (s) => ({
      apiVersion: controlPlane,
      spec: {agent: {joinWith: s, args: [s], message: s, extraArgs: [{name: 'oidc', value: s}]}},
    }),
    'a key in base64, under any name': (s) => ({spec: {blob: base64(pem('RSA PRIVATE KEY', s))}}),
    'files and commands in the patches of a ClusterClass': (s) =>
      patching(
        controlPlane,
        {op: 'add', path: '/spec/template/spec/kubeadmConfigSpec/files/-', value: {path: '/a', content: s}},
        {op: 'add', path: '/spec/template/spec/kubeadmConfigSpec/files/0/content', value: s},
        {op: 'add', path: '/spec/template/spec/files', valueFrom: {template: `- content: ${s}`}},
        {op: 'add', path: '/spec/template/spec/preKubeadmCommands/-', value: `echo ${s}`},
      ),
    "user data in the patch of a VM's template": (s) =>
      patching(
        'infrastructure.cluster.x-k8s.io/v1alpha1',
        {op: 'add', path: '/spec/volumes/1/cloudInitNoCloud/userData', value: s},
        {op: 'add', path: '/spec/volumes/1/cloudInitNoCloud/userData', valueFrom: {template: s}},
      ),
    'variables of a topology': (s) => ({
      variables: [
        {name: 'registryCredentials', value: {user: 'me', word: s}},
        {name: 'joinTokens', value: [s]},
        {name: 'secretsOfProd', value: [{a: s}]},
        {name: 'extraFiles', value: [{path: '/a', content: s}]},
        {name: 'preKubeadmCommands', value: [s]},
        {name: 'adminPassword', schema: {openAPIV3Schema: {type: 'string', default: s}}},
      ],
    }),
  }

  test.each(Object.entries(holders))('hide %s, and still show that it changed', (_, holding) => {
    const [before, after] = [holding('hunter-one'), holding('hunter-two')]
    const changes = maskedChanges(before, after)
    expect(changes).not.toEqual([])
    expect(JSON.stringify([changes, maskSecrets(after)])).not.toMatch(/hunter|LS0tLS1/)
  })

  test('show what is known to be harmless in a control plane', () => {
    const object = {
      apiVersion: controlPlane,
      kind: 'KubeadmControlPlane',
      metadata: {name: 'blue', annotations: {note: 'free text'}, finalizers: ['a']},
      spec: {
        replicas: 3,
        version: 'v1.34.1',
        machineTemplate: {metadata: {labels: {a: 'b'}}, infrastructureRef: {kind: 'T', name: 't'}},
        kubeadmConfigSpec: {
          files: [{path: '/a', permissions: '0600', contentFrom: {secret: {name: 's', key: 'k'}}}],
          joinConfiguration: {
            nodeRegistration: {kubeletExtraArgs: [{name: 'cloud-provider', value: 'external'}]},
          },
        },
      },
      status: {conditions: [{type: 'Ready', status: 'False', reason: 'Etcd', message: 'No quorum'}]},
    }
    expect(maskSecrets(object)).toEqual(object)
  })

  test('show variables that only name a secret', () => {
    const object = {
      variables: [{name: 'pullSecretName', value: 'a'}],
      env: [{name: 'TOKEN_FILE', value: '/t'}],
    }
    expect(maskSecrets(object)).toBe(object)
  })
})

test.each([
  ['https://me:hunter@localhost:6443/k8s', 'https://localhost:6443/k8s'],
  ['https://me@corp:hun/ter@localhost', 'https://localhost'],
  ['me:hunter@localhost:6443', 'localhost:6443'],
  ['https://localhost:6443', 'https://localhost:6443'],
])('a suggested command has no password from --server %s', (server, shown) => {
  expect(kubectlFlagsOf({server, env: {}})).toEqual([`--server=${shown}`])
})

test.each([
  ['login failed with password: hunter22 for ann', 'login failed with password: *** for ann'],
  ['sent Bearer abc123def456, and got 401', 'sent Bearer ***, and got 401'],
  ['bad entry {"auth":"YW5uOmh1bnRlcjI="}', 'bad entry {"auth":"***"}'],
  ['GET /?u=https%3A%2F%2Fann%3Ahunter2%40localhost', 'GET /?u=https%3A%2F%2Fann%3A***%40localhost'],
  ['cannot get token: x509: unknown authority', 'cannot get token: x509: unknown authority'],
  ['cannot get token: context deadline exceeded', 'cannot get token: context deadline exceeded'],
])('within a sentence, %s is shown as %s', (text, shown) => expect(maskText(text)).toBe(shown))
