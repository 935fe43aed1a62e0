import {mkdirSync, mkdtempSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {dirname, join} from 'node:path'
import {dump} from 'js-yaml'
import {afterAll, describe, expect, it} from 'vitest'
import {proxyFor} from '../../../src/kube/http/proxy.js'
import {readForeignKubeconfig} from '../../../src/kube/kubeconfig/foreign.js'
import {resolveKubeconfig} from '../../../src/kube/kubeconfig/local.js'
import {Sensitive} from '../../../src/model/sensitive.js'

const folder = mkdtempSync(join(tmpdir(), 'capk-kubeconfig-'))
afterAll(() => rmSync(folder, {recursive: true}))
const PEM = '-----BEGIN CERTIFICATE-----\n'

function file(name: string, content: string | Buffer) {
  const path = join(folder, name)
  mkdirSync(dirname(path), {recursive: true})
  writeFileSync(path, content)
  return path
}

const config = (name: string, cluster = {}, user = {}, context = {}) =>
  dump({
    'current-context': name,
    contexts: [{name, context: {cluster: name, user: name, ...context}}],
    clusters: [{name, cluster: {server: `https://${name}.localhost`, ...cluster}}],
    users: [{name, user}],
  })

const resolve = (options: object, env = {}) =>
  resolveKubeconfig(options, {env: {HOME: folder, ...env}, serviceAccountFolder: join(folder, 'account')})

describe("the user's kubeconfig", () => {
  it('is merged with the first file winning, and missing files passed over', () => {
    const files = [
      'missing',
      file('1', config('a', {}, {}, {namespace: 'first'})),
      file('2', config('b')),
      file('3', config('a', {server: 'https://late.localhost'})),
    ]
    const env = {KUBECONFIG: files.join(':')}
    expect(resolve({}, env)).toMatchObject({
      context: 'a',
      namespace: 'first',
      endpoint: {server: 'https://a.localhost'},
    })
    expect(resolve({context: 'b'}, env)).toMatchObject({
      namespace: 'default',
      endpoint: {server: 'https://b.localhost'},
    })
    expect(resolve({cluster: 'b', namespace: 'n'}, env)).toMatchObject({
      context: 'a',
      namespace: 'n',
      endpoint: {server: 'https://b.localhost'},
    })
  })

  it('has paths that start from its own folder, and yields to flags', () => {
    file('deep/ca.pem', PEM)
    const kubeconfig = file(
      'deep/config',
      config('a', {'certificate-authority': 'ca.pem', 'tls-server-name': 'x'}, {tokenFile: 'token'}),
    )
    expect(resolve({kubeconfig}).endpoint).toMatchObject({
      ca: Buffer.from(PEM),
      tlsServerName: 'x',
      identity: {tokenFile: join(folder, 'deep/token')},
    })
    const {endpoint} = resolve({
      kubeconfig,
      server: 'localhost:1/prefix/',
      token: 't',
      insecureSkipTlsVerify: true,
      as: 'ann',
      asGroups: ['g'],
    })
    expect(endpoint).toMatchObject({
      server: 'https://localhost:1/prefix',
      ca: undefined,
      tlsServerName: undefined,
      insecure: true,
      impersonation: {user: 'ann', groups: ['g']},
    })
    expect([endpoint.identity.token?.revealText(), endpoint.identity.tokenFile]).toEqual(['t', undefined])
  })

  it('may be saved as UTF-16 or with CRLF', () => {
    const text = `\ufeff${config('é', {server: 'https://localhost'}).replaceAll('\n', '\r\n')}`
    for (const encoding of ['utf8', 'utf16le'] as const)
      expect(resolve({kubeconfig: file(encoding, Buffer.from(text, encoding))}).context).toBe('é')
  })

  it('sends no credentials without TLS', () => {
    expect(
      resolve({kubeconfig: file('plain', config('a', {server: 'http://localhost'}, {token: 't'}))}).endpoint
        .identity,
    ).toEqual({})
  })

  it.each([
    [
      'users:\n- user: {token: hunter2\nx: y',
      'is not valid YAML at line 3 (missed comma between flow collection entries)',
    ],
    ['- a', 'is not a YAML mapping'],
    ['clusters: 3', 'has a clusters that is not a list'],
    ['', 'has no current context'],
    [config('a', {server: ''}), 'names no server'],
    [
      config('a', {}, {'client-certificate-data': 'hunter2'}),
      'has a client-certificate-data that is not PEM',
    ],
  ])('that is broken is explained without being quoted: %#', (text, message) => {
    const kubeconfig = file('broken', text)
    expect(() => resolve({kubeconfig})).toThrow(
      expect.objectContaining({exit: 2, message: `The kubeconfig ${kubeconfig} ${message}.`}),
    )
  })

  it("falls back to the pod's own account, and to nothing else", () => {
    const env = {KUBERNETES_SERVICE_HOST: '::1', KUBERNETES_SERVICE_PORT: '6443'}
    expect(() => resolve({}, env)).toThrow('There is no kubeconfig')
    for (const [name, content] of Object.entries({token: 't', 'ca.crt': PEM, namespace: 'own\n'}))
      file(`account/${name}`, content)
    expect(resolve({}, env)).toMatchObject({namespace: 'own', endpoint: {server: 'https://[::1]:6443'}})
  })
})

describe('a kubeconfig out of a cluster', () => {
  const read = (text: string) => readForeignKubeconfig(Sensitive.of(text), 'Secret a/b')

  it.each([
    ['exec', {}, {exec: {command: 'false'}}],
    ['auth-provider', {}, {'auth-provider': {name: 'oidc'}}],
    ['tokenFile', {}, {tokenFile: 'token'}],
    ['client-certificate', {}, {'client-certificate': 'cert'}],
    ['client-key', {}, {'client-key': 'key'}],
    ['certificate-authority', {'certificate-authority': 'ca'}, {}],
  ])('is refused for its %s', (field, cluster, user) => {
    expect(() => read(config('a', cluster, user))).toThrow(
      expect.objectContaining({
        fault: 'unsafe-kubeconfig',
        message: expect.stringContaining(`Secret a/b is refused: its ${field} would`),
      }),
    )
  })

  it('gives its inline credentials and its namespace', () => {
    const {endpoint, namespace} = read(config('a', {}, {token: 't'}, {namespace: 'vms'}))
    expect([endpoint.identity.token?.revealText(), namespace]).toEqual(['t', 'vms'])
  })
})

it.each([
  ['api.example', '', true],
  ['api.example', 'other, example', false],
  ['api.example', '.api.example', true],
  ['api.example', '*.example', false],
  ['api.example:6443', 'api.example:443', true],
  ['api.example', '*', false],
  ['192.0.2.7', '192.0.2.0/24', false],
  ['192.0.2.7', '2.7, 198.51.100.0/24, 192.0.2.0/99', true],
  ['[2001:db8::1]', '2001:db8::/32', false],
  ['127.0.0.9', '', false],
  ['localhost', '', false],
])('the server %s with NO_PROXY "%s" would use the proxy: %s', (host, NO_PROXY, isProxied) => {
  expect(
    proxyFor({server: `https://${host}`, identity: {}}, {https_proxy: 'localhost:3128', NO_PROXY})?.href,
  ).toBe(isProxied ? 'http://localhost:3128/' : undefined)
})
