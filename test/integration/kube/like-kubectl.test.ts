import {spawnSync} from 'node:child_process'
import {KeyObject, webcrypto} from 'node:crypto'
import {writeFileSync} from 'node:fs'
import {connect} from 'node:net'
import {join} from 'node:path'
import {createServer} from 'node:tls'
import * as x509 from '@peculiar/x509'
import {afterAll, beforeAll, describe, expect, it, onTestFinished} from 'vitest'
import {Client} from '../../../src/kube/client.js'
import {ConfigMaps} from '../../../src/model/core.js'
import {capk, kubectl, listen, Running, startClusters} from '../../support/index.js'
import {configMap} from '../../support/watching.js'
import {startWebhook} from './two-versions.js'

let world
let management
let options
beforeAll(async () => {
  world = await startClusters({management: {}})
  management = world.management
  options = {kubeconfig: management.product}
})
afterAll(() => world?.stop())

const applying = (name: string) => ['apply', '-f', '-', '--set-name', name, '-o', 'json']
const inputOf = (name: string, namespace = 'default') => JSON.stringify(configMap(namespace, name))

describe('switches', () => {
  it.each([
    ['server', ['--dry-run=server'], false],
    ['client', ['--dry-run=client'], false],
    ['one', ['--dry-run=1', '--prune=False'], false],
    ['none', ['--dry-run=none'], true],
    ['last', ['--dry-run', '--dry-run=False', '-R=F'], true],
  ])('%s: %j', async (name, flags, isStored) => {
    const {json, code} = await capk([...applying(name), ...flags], {...options, input: inputOf(name)})
    expect([code, json.result]).toEqual([0, isStored ? 'applied' : 'dry-run'])
    expect((await management.read(configMap('default', name))) !== undefined).toBe(isStored)
  })

  it.each(['--dry-run=sever', '--dry-run=', '--prune=no'])('%s is refused', async (flag) => {
    const {stderr, code} = await capk([...applying('refused'), flag], {...options, input: inputOf('refused')})
    expect(code).toBe(2)
    expect(stderr).toMatch(/^error: --[\w-]+ does not take the value/)
  })
})

const AS_STRANGER = ['--user', '--map-user=54321', '--map-group=54321']
describe.skipIf(spawnSync('unshare', [...AS_STRANGER, 'true']).status !== 0)(
  'a user with no passwd entry',
  () => {
    const run = (args: string[], more: object) =>
      new Running('unshare', [...AS_STRANGER, 'kubectl', 'capk', ...args], more).ended

    it('runs a command, with neither HOME nor SHELL', async () => {
      const {code, stderr} = await run(applying('stranger'), {
        ...options,
        input: inputOf('stranger'),
        env: {HOME: undefined},
      })
      expect(code, stderr).toBe(0)
    })

    it('is told what is missing', async () => {
      const homeless = {env: {HOME: undefined, KUBECONFIG: undefined}}
      expect(await run(['reconcile'], homeless)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('no home folder'),
      })
      expect(await run(['sandbox', 'down'], homeless)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('KUBECTL_CAPK_CACHE'),
      })
    })
  },
)

it('a deletion keeps its precondition over HTTP/1.1, as through kubectl proxy', async () => {
  const proxy = new Running('kubectl', ['proxy', '--port=0'], options)
  onTestFinished(async () => void (await proxy.stop()))
  await proxy.waitFor(/127\.0\.0\.1:\d+\n/)
  const client = new Client(
    {server: `http://${/127\.0\.0\.1:\d+/.exec(proxy.stdout)}`, identity: {}},
    {name: 'the cluster', env: {}},
  )
  onTestFinished(() => client.close())
  const [{metadata}] = await management.apply(configMap('default', 'proxied'))
  await expect(client.delete(ConfigMaps, metadata, {uid: 'änother'})).rejects.toMatchObject({
    kind: 'conflict',
  })
  expect(await client.delete(ConfigMaps, metadata, {uid: metadata.uid})).toBe(true)
  expect(await client.get(ConfigMaps, metadata)).toBeUndefined()
})

it('an admission webhook that hangs for its usual 10 s is named', async () => {
  const webhook = await startWebhook(world.authority)
  onTestFinished(webhook.close)
  webhook.state = 'hangs'
  const [, configuration] = await management.apply([
    {apiVersion: 'v1', kind: 'Namespace', metadata: {name: 'guarded'}},
    {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: {name: 'slow'},
      webhooks: [
        {
          name: 'slow.example.com',
          clientConfig: webhook.clientConfig,
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          namespaceSelector: {matchLabels: {'kubernetes.io/metadata.name': 'guarded'}},
          rules: [{apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE']}],
        },
      ],
    },
  ])
  onTestFinished(() => management.delete(configuration))
  const {json, code} = await capk(applying('guarded'), {...options, input: inputOf('guarded', 'guarded')})
  expect(code).toBe(1)
  expect(json.items[0].message).toContain('failed calling webhook "slow.example.com"')
})

describe('a server whose certificate comes from an intermediate authority', () => {
  const algorithm = {name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256'}
  async function issue(name: string, extensions: x509.Extension[], issuer?) {
    const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify'])
    const certificate = await x509.X509CertificateGenerator.create({
      subject: `CN=${name}`,
      issuer: `CN=${issuer?.name ?? name}`,
      notBefore: new Date(Date.now() - 60_000),
      signingAlgorithm: algorithm,
      publicKey: keys.publicKey,
      signingKey: (issuer?.keys ?? keys).privateKey,
      extensions,
    })
    return {name, keys, pem: `${certificate.toString('pem')}\n`}
  }
  const chain: Record<string, any> = {}
  let server: string

  beforeAll(async () => {
    const isAuthority = [new x509.BasicConstraintsExtension(true)]
    const names = [new x509.SubjectAlternativeNameExtension([{type: 'ip', value: '127.0.0.1'}])]
    chain.root = await issue('root', isAuthority)
    chain.intermediate = await issue('intermediate', isAuthority, chain.root)
    chain.leaf = await issue('leaf', names, chain.intermediate)
    chain.sibling = await issue('sibling', names, chain.intermediate)
    const {leaf, intermediate} = chain
    const key = KeyObject.from(leaf.keys.privateKey).export({type: 'sec1', format: 'pem'})
    // It ends TLS in front of the real server, as a load balancer does.
    const proxy = new Running('kubectl', ['proxy', '--port=0'], options)
    await proxy.waitFor(/127\.0\.0\.1:\d+\n/)
    const port = Number(/:(\d+)\n/.exec(proxy.stdout)![1])
    const front = createServer({cert: leaf.pem + intermediate.pem, key}, (socket) => {
      socket
        .on('error', () => {})
        .pipe(connect(port, '127.0.0.1').on('error', () => {}))
        .pipe(socket)
    })
    server = `https://127.0.0.1:${await listen(front)}`
    return async () => {
      front.close()
      await proxy.stop()
    }
  })

  it.each([
    ['root', true],
    ['intermediate', true],
    ['leaf', true],
    ['sibling', false],
  ])('with trust in the %s', async (name, isTrusted) => {
    const file = join(world.folder, `${name}.crt`)
    writeFileSync(file, chain[name].pem)
    const flags = ['--server', server, '--certificate-authority', file]
    const theirs = await kubectl(['get', '--raw', '/version', ...flags], options)
    const ours = await capk([...applying('trust'), '--dry-run', ...flags], {
      ...options,
      input: inputOf('trust'),
    })
    expect([theirs.code === 0, ours.code === 0], ours.stderr).toEqual([isTrusted, isTrusted])
    if (!isTrusted) expect(ours.stderr).toContain('TLS failed')
  })
})
