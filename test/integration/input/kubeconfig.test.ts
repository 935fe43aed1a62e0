import {spawnSync} from 'node:child_process'
import {randomUUID} from 'node:crypto'
import {existsSync, lstatSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync} from 'node:fs'
import {createServer} from 'node:https'
import {tmpdir} from 'node:os'
import {dirname, join} from 'node:path'
import {dump, load} from 'js-yaml'
import {afterAll, beforeAll, describe, expect, it, onTestFinished, vi} from 'vitest'
import {Client} from '../../../src/kube/client.js'
import {resolveKubeconfig} from '../../../src/kube/kubeconfig/local.js'
import {scratchFolder} from '../../../src/sandbox/servers/scratch-folder.js'
import {until} from '../../../src/sandbox/until.js'
import {
  capk,
  Running,
  startClusters,
  startInTerminal,
  type TestClusters,
  tmuxMissing,
} from '../../support/index.js'
import {
  OIDC_CLIENT,
  PROXIED_HOST,
  serve,
  startHttp1Front,
  startHttpProxy,
  startIssuer,
  startRelay,
  startSocksProxy,
  stopFronts,
} from './fronts.js'

const scratch = scratchFolder(tmpdir())
let world: TestClusters<'api'>
let issuer: Awaited<ReturnType<typeof startIssuer>>
let carl: {cert: string; key: string}

const base64 = (text: string | Buffer) => Buffer.from(text).toString('base64')
const utf16 = (text: string) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le')

function folderWith(files: Record<string, string | Buffer>) {
  const folder = join(scratch.path, randomUUID())
  mkdirSync(folder)
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), {recursive: true})
    writeFileSync(join(folder, name), content, {mode: 0o700})
  }
  return folder
}

beforeAll(async () => {
  issuer = await startIssuer()
  const folder = folderWith({tokens: 'hush-ann,ann,1\nhush-bob,bob,2\n', ca: issuer.ca})
  const flags = [
    `--token-auth-file=${folder}/tokens`,
    `--oidc-issuer-url=${issuer.url}`,
    `--oidc-ca-file=${folder}/ca`,
    ...['client-id=capk', 'signing-algs=ES256', 'username-prefix=oidc:'].map((flag) => `--oidc-${flag}`),
  ]
  world = await startClusters({api: {flags}})
  carl = await world.authority.client('carl', ['ops'])
  await world.api.apply([
    {apiVersion: 'v1', kind: 'Namespace', metadata: {name: 'team'}},
    {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRoleBinding',
      metadata: {name: 'everybody'},
      roleRef: {kind: 'ClusterRole', name: 'cluster-admin'},
      subjects: [{kind: 'Group', name: 'system:authenticated'}],
    },
  ])
  for (const host of [PROXIED_HOST, '::1']) await world.api.server.certify(host)
  const olga = clientOf({token: issuer.idToken('olga')})
  await until('the server to trust the issuer', () => whoAmI(olga).catch(() => false))
})
afterAll(async () => {
  stopFronts()
  await world?.stop()
  await scratch.remove()
})

const ANN = {token: 'hush-ann'}
const BOB = {token: 'hush-bob'}
const NO_CA = {'certificate-authority-data': undefined}
const carlInline = () => ({'client-certificate-data': base64(carl.cert), 'client-key-data': base64(carl.key)})

function parts(user: object = ANN, cluster = {}, context = {}, name = 'a') {
  const trusted = {server: world.api.url, 'certificate-authority-data': base64(world.authority.cert)}
  return {
    'current-context': name,
    contexts: [{name, context: {cluster: name, user: name, ...context}}],
    clusters: [{name, cluster: {...trusted, ...cluster}}],
    users: [{name, user}],
  }
}
const yaml = (value: object) => dump(value, {skipInvalid: true, lineWidth: -1})
const config = (...args: Parameters<typeof parts>) => yaml(parts(...args))

interface Setup {
  /** `config` is the kubeconfig, unless `env` says otherwise. */
  files?: Record<string, string | Buffer>
  config?: string | Buffer
  env?: Record<string, string | undefined>
  flags?: string[]
  /** A shell command that runs first, in a mount namespace of its own. */
  mounts?: string
}

type Tool = 'kubectl' | 'capk'

/** A command that reads one ConfigMap. */
function commandOf(tool: Tool, name: string, folder: string) {
  if (tool === 'kubectl') return ['kubectl', 'get', 'configmap', name, '--ignore-not-found']
  const manifest = join(folder, 'witness.yaml')
  writeFileSync(manifest, yaml({apiVersion: 'v1', kind: 'ConfigMap', metadata: {name}}))
  return ['kubectl', 'capk', 'apply', '-f', manifest, '--set-name', 'witness', '--dry-run']
}

/** Who asked for that ConfigMap, by the server's audit log. */
async function arrivalsAt(name: string, mark: {offset: number}): Promise<string[]> {
  await world.api.audit.requests(mark)
  const lines = readFileSync(join(world.folder, 'api.audit')).subarray(mark.offset).toString().split('\n')
  const arrivals = lines
    .filter((line) => line.includes(`"name":"${name}"`) && line.includes('ResponseComplete'))
    .map((line) => JSON.parse(line))
    .map(({user, impersonatedUser: as, objectRef: {namespace}}) =>
      [user.username, as && `as ${JSON.stringify(as)}`, namespace !== 'default' && `in ${namespace}`]
        .filter(Boolean)
        .join(' '),
    )
  return [...new Set(arrivals)]
}

async function run(
  tool: Tool,
  setup: Setup,
  folder = folderWith({config: setup.config ?? '', ...setup.files}),
) {
  const name = `witness-${randomUUID()}`
  const mark = world.api.mark()
  const isolation = setup.mounts ? ['unshare', '-rm', 'sh', '-c', `${setup.mounts} && exec "$@"`, 'sh'] : []
  const [program, ...args] = [...isolation, ...commandOf(tool, name, folder), ...(setup.flags ?? [])]
  const env = {KUBECONFIG: 'config', KUBECACHEDIR: join(scratch.path, 'cache'), HOME: folder, ...setup.env}
  const {code, stdout, stderr} = await new Running(program, args, {cwd: folder, env}).ended
  const arrivals = await arrivalsAt(name, mark)
  if (tool === 'capk') expect(stdout + stderr).not.toMatch(/hush|This is a bug/)
  const outcome = code === 0 ? arrivals.join() : arrivals.length === 0 ? 'refused' : `failed: ${stderr}`
  return {outcome, stderr, folder}
}

/** Both arrive as the same user, or both refuse and we say why. */
async function expectSame(setup: Setup, expected: string | RegExp) {
  const [theirs, ours] = await Promise.all([run('kubectl', setup), run('capk', setup)])
  const outcome = typeof expected === 'string' ? expected : 'refused'
  expect({kubectl: theirs.outcome, capk: ours.outcome}, theirs.stderr + ours.stderr).toEqual({
    kubectl: outcome,
    capk: outcome,
  })
  if (expected instanceof RegExp) expect(ours.stderr).toMatch(expected)
  return [theirs, ours]
}

type Case = [name: string, setup: () => Setup | Promise<Setup>, expected: string | RegExp]
const compare = (cases: Case[]) =>
  it.each(cases)('%s', async (_, setup, expected) => void (await expectSame(await setup(), expected)))

function clientOf(user: object, folder = folderWith({})) {
  const kubeconfig = join(folder, 'config')
  writeFileSync(kubeconfig, config(user))
  const client = new Client(resolveKubeconfig({kubeconfig}, {env: {}}).endpoint, {
    name: 'the cluster',
    env: {},
  })
  clients.push(client)
  return client
}
const clients: Client[] = []
afterAll(() => {
  for (const client of clients) client.close()
})

async function whoAmI({server}: Client) {
  const {text} = await server.request({
    method: 'POST',
    path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
    headers: {'content-type': 'application/json'},
    body: '{}',
    doing: 'ask',
  })
  return JSON.parse(text).status.userInfo.username
}

function passTime(ms: number) {
  vi.setSystemTime(Date.now() + ms)
  onTestFinished(() => void vi.useRealTimers())
}

describe('files', () =>
  compare([
    [
      'in a list: the first to set a thing wins, and missing or empty ones are passed over',
      () => ({
        env: {KUBECONFIG: 'missing::empty:one:two:one'},
        files: {
          empty: '',
          one: yaml({...parts(ANN), contexts: []}),
          two: config(BOB, {}, {namespace: 'team'}),
        },
      }),
      'ann in team',
    ],
    [
      "in a list: each path starts from its own file's folder",
      () => ({
        env: {KUBECONFIG: 'x/one:y/two'},
        files: {
          'x/one': yaml({users: parts({'client-certificate': 'pki/cert', 'client-key': '../key'}).users}),
          'y/two': config(BOB, {...NO_CA, 'certificate-authority': './ca'}),
          'x/pki/cert': carl.cert,
          key: carl.key,
          'y/ca': world.authority.cert,
        },
      }),
      'carl',
    ],
    [
      'in a list: an entry is taken whole, not field by field',
      () => ({env: {KUBECONFIG: 'one:two'}, files: {one: config(ANN, NO_CA), two: config(BOB)}}),
      /TLS failed/,
    ],
    [
      'in a list: a broken one stops all',
      () => ({env: {KUBECONFIG: 'config:two'}, config: config(), files: {two: 'a: b\n c: hush'}}),
      /two is not valid YAML at line 2/,
    ],
    ['at home', () => ({env: {KUBECONFIG: undefined}, files: {'.kube/config': config()}}), 'ann'],
    ['by flag', () => ({config: config(), files: {b: config(BOB)}, flags: ['--kubeconfig', 'b']}), 'bob'],
    ['by flag, missing', () => ({config: config(), flags: ['--kubeconfig', 'b']}), /b does not exist/],
    ['as JSON', () => ({config: JSON.stringify(parts(), null, '\t')}), 'ann'],
    ['from PowerShell', () => ({config: utf16(config(ANN, {}, {}, 'zoë'))}), 'ann'],
    ['with a second document', () => ({config: `---\n${config()}---\n${config(BOB)}`}), 'ann'],
    [
      'with a date for a name',
      () => ({config: config(ANN, {}, {}, '2024-01-01').replaceAll("'", '')}),
      'ann',
    ],
    [
      'with a number for a name',
      () => ({config: config(ANN, {}, {}, '0123').replaceAll("'", '')}),
      /is not text\.\nPut it in quotes/,
    ],
    [
      'with anchors and merges',
      () => ({config: `shared: &s {token: hush-bob}\n${config({}).replace('user: {}', 'user: {<<: *s}')}`}),
      'bob',
    ],
    [
      'with one name twice',
      () => ({config: yaml({...parts(), users: [...parts().users, ...parts(BOB).users]})}),
      /two users named "a"/,
    ],
    ['in Latin-1', () => ({config: Buffer.from(`${config()}# zoë`, 'latin1')}), /not UTF-8 text at line 16/],
    ['of another version', () => ({config: `apiVersion: v2\nkind: Config\n${config()}`}), /apiVersion v1/],
  ]))

describe('flags', () => {
  const two = () => ({
    env: {KUBECONFIG: 'a:b'},
    files: {a: config(), b: config(BOB, {}, {namespace: 'team'}, 'b')},
  })
  compare([
    ['--context', () => ({...two(), flags: ['--context', 'b']}), 'bob in team'],
    ['--user and -n', () => ({...two(), flags: ['--user', 'b', '-n', 'team']}), 'bob in team'],
    ['an unknown --context', () => ({...two(), flags: ['--context', 'c']}), /no context "c"/],
    ['--token', () => ({config: config(), flags: ['--token=hush-bob']}), 'bob'],
    ['--insecure-skip-tls-verify', () => ({config: config(), flags: ['--insecure-skip-tls-verify']}), 'ann'],
    [
      'and no file',
      () => ({
        files: {ca: world.authority.cert, ...carl},
        flags: [
          '-s',
          world.api.url,
          '--certificate-authority=ca',
          '--client-certificate=cert',
          '--client-key=key',
        ],
      }),
      'carl',
    ],
  ])
})

describe('certificates and tokens', () => {
  compare([
    ['a certificate beside a token', () => ({config: config({...carlInline(), ...ANN})}), 'carl'],
    [
      'an expired certificate',
      async () => {
        const {cert, key} = await world.authority.client('late', [], {notAfter: new Date(Date.now() - 1000)})
        return {config: config({'client-certificate-data': base64(cert), 'client-key-data': base64(key)})}
      },
      /credentials were rejected/,
    ],
    [
      'a certificate without its key',
      () => ({config: config({'client-certificate-data': base64(carl.cert)})}),
      /without its key/,
    ],
    [
      'an authority given twice',
      () => ({config: config(ANN, {'certificate-authority': 'ca'}), files: {ca: world.authority.cert}}),
      /both certificate-authority and certificate-authority-data/,
    ],
    [
      'an authority that is not to be checked',
      () => ({config: config(ANN, {'insecure-skip-tls-verify': true})}),
      /both a certificate authority and insecure/,
    ],
    [
      'another tls-server-name',
      () => ({config: config(ANN, {'tls-server-name': 'other.invalid'})}),
      /TLS failed/,
    ],
    [
      'a token beside a password',
      () => ({config: config({...ANN, username: 'u', password: 'hush'})}),
      /both a token/,
    ],
    [
      'a token file beside a token',
      () => ({config: config({...ANN, tokenFile: 't'}), files: {t: 'hush-bob\r\n'}}),
      'bob',
    ],
    ['a missing token file', () => ({config: config({tokenFile: 't'})}), /token file .*t does not exist/],
    [
      'an empty token file',
      () => ({config: config({tokenFile: 't'}), files: {t: '\n'}}),
      /token file .*t is empty/,
    ],
    ['a missing token file beside a token', () => ({config: config({...ANN, tokenFile: 't'})}), 'ann'],
  ])

  it('--token beats a token file, where kubectl silently keeps the file', async () => {
    const setup = {config: config({tokenFile: 't'}), files: {t: 'hush-ann'}, flags: ['--token=hush-bob']}
    expect([(await run('kubectl', setup)).outcome, (await run('capk', setup)).outcome]).toEqual([
      'ann',
      'bob',
    ])
  })

  it('may be saved by PowerShell, which kubectl does not take', async () => {
    const files = {t: utf16('hush-ann\n'), ca: utf16(world.authority.cert)}
    const setup = {config: config({tokenFile: 't'}, {...NO_CA, 'certificate-authority': 'ca'}), files}
    expect([(await run('kubectl', setup)).outcome, (await run('capk', setup)).outcome]).toEqual([
      'refused',
      'ann',
    ])
  })

  it('a token file is read again each minute, and one that is empty meanwhile changes nothing', async () => {
    const folder = folderWith({t: 'hush-ann'})
    const client = clientOf({tokenFile: 't'}, folder)
    const users = [await whoAmI(client)]
    for (const [content, ms] of [
      ['hush-bob', 1000],
      ['hush-bob', 60_000],
      ['', 61_000],
    ] as const) {
      writeFileSync(join(folder, 't'), content)
      passTime(ms)
      users.push(await whoAmI(client))
    }
    expect(users).toEqual(['ann', 'ann', 'bob', 'bob'])
  })
})

describe('impersonation', () =>
  compare([
    [
      'in the file',
      () => ({
        config: config({
          ...ANN,
          as: 'zoë',
          'as-uid': '7',
          'as-groups': ['a', 'b, c'],
          'as-user-extra': {'x.io/why(now)': ['1', '2']},
        }),
      }),
      'ann as {"username":"zoë","uid":"7","groups":["a","b, c","system:authenticated"],"extra":{"x.io/why(now)":["1","2"]}}',
    ],
    [
      'by flags',
      () => ({
        config: config({...ANN, as: 'x', 'as-groups': ['x']}),
        flags: ['--as=eve', '--as-group=a', '--as-group=b'],
      }),
      'ann as {"username":"eve","groups":["a","b","system:authenticated"]}',
    ],
    ['of a group alone', () => ({config: config(), flags: ['--as-group=a']}), /without a user/],
    ['of a UID alone', () => ({config: config(), flags: ['--as-uid=7']}), /without a user/],
  ]))

describe('login plugins', () => {
  const V1 = 'client.authentication.k8s.io/v1'
  const credential = (status: object, apiVersion = V1) =>
    JSON.stringify({apiVersion, kind: 'ExecCredential', status})
  /** Notes each run, and prints the file `out`. */
  const PLUGIN = '#!/bin/sh\ncd "$(dirname "$0")"; echo $KUBERNETES_EXEC_INFO "|$*|$GIVEN" >> runs; cat out'
  const exec = (changes = {}) => ({
    exec: {apiVersion: V1, command: './login', interactiveMode: 'IfAvailable', ...changes},
  })
  const plugin = (out: string, changes = {}, user = {}) => ({
    config: config({...exec(changes), ...user}),
    files: {login: PLUGIN, out},
  })
  const runsIn = (folder: string) => readFileSync(join(folder, 'runs'), 'utf8').trim().split('\n')

  compare([
    [
      'that give a certificate',
      () => plugin(credential({clientCertificateData: carl.cert, clientKeyData: carl.key})),
      'carl',
    ],
    [
      'of v1beta1',
      () => plugin(credential(ANN, `${V1}beta1`), {apiVersion: `${V1}beta1`, interactiveMode: undefined}),
      'ann',
    ],
    ['that yield to a token', () => plugin(credential(ANN), {}, BOB), 'bob'],
    ['that yield to a certificate', () => plugin(credential(ANN), {}, carlInline()), 'carl'],
    [
      'of v1alpha1',
      () => plugin(credential(ANN, `${V1}alpha1`), {apiVersion: `${V1}alpha1`}),
      /does not support/,
    ],
    ['that answer in another version', () => plugin(credential(ANN, `${V1}beta1`)), /did not answer in/],
    [
      'without interactiveMode',
      () => plugin(credential(ANN), {interactiveMode: undefined}),
      /interactiveMode/,
    ],
    ['that need a terminal', () => plugin(credential(ANN), {interactiveMode: 'Always'}), /needs a terminal/],
    ['that print something else', () => plugin('hush-ann'), /did not print an ExecCredential/],
    ['that give a wrong token', () => plugin(credential({token: 'hush'})), /credentials were rejected/],
    [
      'that fail',
      () => ({config: config(exec()), files: {login: '#!/bin/sh\necho no session >&2; exit 7'}}),
      /no session.*exit code 7/s,
    ],
  ])

  it('that are missing show their install hint', async () => {
    const hint = /brew install login/
    const [theirs] = await expectSame(
      plugin('', {command: 'capk-no-login', installHint: 'brew install login'}),
      hint,
    )
    expect(theirs.stderr).toMatch(hint)
  })

  it('run once for all requests, and are told the same', async () => {
    const extensions = [{name: 'client.authentication.k8s.io/exec', extension: {audience: 'x', size: 1}}]
    const user = exec({args: ['a', 'b'], env: [{name: 'GIVEN', value: 'é'}], provideClusterInfo: true})
    const setup = {
      ...plugin(credential(ANN)),
      config: config(user, {extensions, 'tls-server-name': 'localhost'}),
    }
    const [theirs, ours] = (await expectSame(setup, 'ann')).map(({folder}) =>
      runsIn(folder)
        .map((line) => line.split('|'))
        .map(([info, ...rest]) => [JSON.parse(info), ...rest]),
    )
    expect(ours).toEqual(theirs)
    expect(ours).toEqual([[expect.objectContaining({kind: 'ExecCredential'}), 'a b', 'é']])
  })

  it('run again after a 401', async () => {
    const login = `${PLUGIN}; cp next out`
    const setup = {
      config: config(exec()),
      files: {login, out: credential({token: 'hush'}), next: credential(BOB)},
    }
    const {outcome, folder} = await run('capk', setup)
    expect([outcome, runsIn(folder).length]).toEqual(['bob', 2])
  })

  it('run again at expiry and not before, for all connections together', async () => {
    const expirationTimestamp = new Date(Date.now() + 600_000).toISOString()
    const folder = folderWith({login: PLUGIN, out: credential({...ANN, expirationTimestamp})})
    const both = [clientOf(exec(), folder), clientOf(exec(), folder)]
    const users = await Promise.all(both.map(whoAmI))
    writeFileSync(join(folder, 'out'), credential(BOB))
    for (const ms of [500_000, 101_000]) {
      passTime(ms)
      users.push(...(await Promise.all(both.map(whoAmI))))
    }
    expect([users, runsIn(folder).length]).toEqual([['ann', 'ann', 'ann', 'ann', 'bob', 'bob'], 2])
  })

  describe.skipIf(tmuxMissing)('that ask on the terminal', () => {
    // The pause is the user's, during which a spinner must not erase the question.
    const login = `#!/bin/sh\nprintf 'Name: ' >&2; sleep 0.4; printf '? ' >&2; read name; echo '${credential({token: 'hush-%'})}' | sed "s/%/$name/"`
    async function logIn(command: (folder: string) => string[]) {
      const cwd = folderWith({config: config(exec({interactiveMode: 'Always'})), login})
      const terminal = await startInTerminal(command(cwd), {cwd, kubeconfig: join(cwd, 'config')})
      onTestFinished(() => terminal.close())
      await terminal.waitFor('Name: ?')
      await terminal.type('bob\n')
      return terminal
    }

    it.each(['kubectl', 'capk'] as const)('get their answer under %s', async (tool) => {
      const [name, mark] = [`asked-${tool}`, world.api.mark()]
      const terminal = await logIn((folder) => commandOf(tool, name, folder))
      expect([await terminal.exitCode(), await arrivalsAt(name, mark)]).toEqual([0, ['bob']])
    })

    it.each([[['top']], [['top', '--once']], [['describe']]])('get their answer in %j', async (args) => {
      const mark = world.api.mark()
      await logIn(() => ['kubectl', 'capk', ...args])
      await expect.poll(async () => (await world.api.audit.requests(mark, 'bob')).length).toBeGreaterThan(0)
    })
  })
})

describe('OIDC', () => {
  const oidc = (settings: object) => ({
    'auth-provider': {
      name: 'oidc',
      config: {
        ...OIDC_CLIENT,
        'idp-issuer-url': issuer.url,
        'idp-certificate-authority-data': base64(issuer.ca),
        ...settings,
      },
    },
  })
  const expired = (secretIn?: 'form') => ({
    'id-token': issuer.idToken('olga', -60),
    'refresh-token': issuer.refreshToken('olga', secretIn),
  })
  const settingsIn = (file: string) =>
    (load(readFileSync(file, 'utf8')) as any).users.find(({name}) => name === 'o').user['auth-provider']
      .config

  compare([
    [
      'with a token that lasts',
      () => ({config: config(oidc({'id-token': issuer.idToken('olga')}))}),
      'oidc:olga',
    ],
    [
      'without a refresh token',
      () => ({config: config(oidc({'id-token': issuer.idToken('olga', -60)}))}),
      /no refresh-token/,
    ],
    [
      'with a spent one',
      () => ({config: config(oidc({'refresh-token': 'hush'}))}),
      /refused \(invalid_grant\)/,
    ],
    [
      'with an issuer that is not trusted',
      () => ({config: config(oidc({...expired(), 'idp-certificate-authority-data': undefined}))}),
      /cannot be reached \(TLS failed/,
    ],
    ['without a client', () => ({config: config(oidc({'client-id': undefined}))}), /without client-id/],
    [
      'replaced by gcp',
      () => ({config: config({'auth-provider': {name: 'gcp'}})}),
      /replaced by exec plugins/,
    ],
  ])

  it.each([
    ['kubectl', 'capk', undefined],
    ['capk', 'kubectl', undefined],
    ['kubectl', 'capk', 'form'],
    ['capk', 'kubectl', 'form'],
  ] as const)(
    'is renewed by %s, and saved where %s finds it (secret in: %s)',
    async (first, second, secretIn) => {
      const before = expired(secretIn)
      const others = config(ANN, {}, {user: 'o'})
      const users = [
        {name: 'o', user: oidc(before)},
        {name: '1e3', user: {token: '0o17', username: ''}},
      ]
      const folder = folderWith({others, 'real/users': yaml({users})})
      const file = join(folder, 'users')
      symlinkSync('real/users', file)
      const setup = {env: {KUBECONFIG: 'others:users'}}

      expect(await run(first, setup, folder)).toMatchObject({outcome: 'oidc:olga'})
      const after = settingsIn(file)
      expect(after).toMatchObject(oidc({})['auth-provider'].config)
      expect(after['id-token']).not.toBe(before['id-token'])
      expect([before, after].map((tokens) => issuer.isUnspent(tokens['refresh-token']))).toEqual([
        false,
        true,
      ])
      expect([
        lstatSync(file).isSymbolicLink(),
        statSync(file).mode & 0o777,
        existsSync(`${file}.lock`),
      ]).toEqual([true, 0o700, false])
      expect(readFileSync(join(folder, 'others'), 'utf8')).toBe(others)

      expect(await run(second, setup, folder)).toMatchObject({outcome: 'oidc:olga'})
      expect(settingsIn(file)).toEqual(after)
    },
  )

  it('spends no refresh token while the file is locked', async () => {
    const tokens = expired()
    const {outcome, stderr} = await run('capk', {config: config(oidc(tokens)), files: {'config.lock': ''}})
    expect([outcome, issuer.isUnspent(tokens['refresh-token'])]).toEqual(['refused', true])
    expect(stderr).toMatch(/Remove .*config\.lock/)
  })

  it('takes up, in a long run, the tokens that kubectl has renewed meanwhile', async () => {
    const folder = folderWith({})
    const client = clientOf(oidc(expired()), folder)
    await run('kubectl', {}, folder)
    expect(await whoAmI(client)).toBe('oidc:olga')
  })

  it('is renewed once for all the contexts that probe asks', async () => {
    const contexts = ['a', 'b', 'c'].map((name) => ({name, context: {cluster: 'a', user: 'a'}}))
    const folder = folderWith({config: yaml({...parts(oidc(expired())), contexts})})
    const {json} = await capk(['probe', '--source=contexts', '--timeout=30s', '-o', 'json'], {
      kubeconfig: join(folder, 'config'),
    })
    expect(json.items.map(({status}) => status)).toEqual(['ready', 'ready', 'ready'])
  })
})

const cannotMount = spawnSync('unshare', ['-rm', 'true']).status !== 0

describe('proxies', () => {
  const proxied = (cluster = {}) =>
    config(ANN, {server: `https://${PROXIED_HOST}:${world.api.port}`, ...cluster})
  const http = async (options = {}) => (await startHttpProxy(world.api.port, options)).address
  const socks = async (login?: string) => (await startSocksProxy(world.api.port, login)).address
  const LOGIN = 'ann:hush@'

  compare([
    [
      'HTTP',
      async () => ({config: proxied({'proxy-url': `http://ann:hush%40@${await http({login: LOGIN})}`})}),
      'ann',
    ],
    [
      'HTTP, with a wrong password',
      async () => ({config: proxied({'proxy-url': `http://ann:hush@${await http({login: LOGIN})}`})}),
      /the proxy .* failed: it answered HTTP 407/,
    ],
    [
      "HTTPS, under the cluster's authority",
      async () => ({
        config: proxied({'proxy-url': `https://${await http({tls: await world.authority.serving()})}`}),
      }),
      'ann',
    ],
    ['SOCKS5', async () => ({config: proxied({'proxy-url': `socks5://${await socks()}`})}), 'ann'],
    [
      'SOCKS5, with a login',
      async () => ({config: proxied({'proxy-url': `socks5://ann:hush%40@${await socks(LOGIN)}`})}),
      'ann',
    ],
    [
      'SOCKS5, with a wrong password',
      async () => ({config: proxied({'proxy-url': `socks5://ann:hush@${await socks(LOGIN)}`})}),
      /the proxy .* failed/,
    ],
    ['SOCKS4', async () => ({config: proxied({'proxy-url': `socks4://${await socks()}`})}), /proxy-url/],
    ['HTTPS_PROXY', async () => ({config: proxied(), env: {HTTPS_PROXY: `http://${await http()}`}}), 'ann'],
    [
      'https_proxy, without a scheme',
      async () => ({config: proxied(), env: {https_proxy: await http()}}),
      'ann',
    ],
    [
      'HTTPS_PROXY with SOCKS5',
      async () => ({config: proxied(), env: {HTTPS_PROXY: `socks5h://${await socks()}`}}),
      'ann',
    ],
    [
      'proxy-url before the environment',
      async () => ({
        config: proxied({'proxy-url': `http://${await http()}`}),
        env: {HTTPS_PROXY: await http({login: LOGIN}), NO_PROXY: '*'},
      }),
      'ann',
    ],
    [
      'none for loopback',
      async () => ({config: config(), env: {HTTPS_PROXY: await http({login: LOGIN})}}),
      'ann',
    ],
  ])

  it.skipIf(cannotMount).each([
    ['other.invalid, capk.invalid', false],
    ['*.CAPK.invalid', false],
    [`.${PROXIED_HOST},pk.invalid,${PROXIED_HOST}:1,127.0.0.0/8`, true],
  ])('with NO_PROXY "%s", the proxy is used: %s', async (NO_PROXY, isUsed) => {
    for (const tool of ['kubectl', 'capk'] as const) {
      const {address, asked} = await startHttpProxy(world.api.port)
      const {outcome} = await run(tool, {
        config: proxied(),
        env: {HTTPS_PROXY: address, NO_PROXY},
        files: {hosts: `127.0.0.1 ${PROXIED_HOST}\n`},
        mounts: 'mount --bind hosts /etc/hosts',
      })
      expect([tool, outcome, asked.length > 0]).toEqual([tool, 'ann', isUsed])
    }
  })
})

describe('servers', () => {
  const front = (prefix?: string) => startHttp1Front(world.api.port, world.authority, prefix)
  compare([
    ['behind HTTP/1.1', async () => ({config: config(ANN, {server: await front()})}), 'ann'],
    [
      'under a path',
      async () => ({config: config(ANN, {server: `${await front('/k8s/clusters/c-1')}/`})}),
      'ann',
    ],
    [
      'on IPv6',
      async () => ({
        config: config(ANN, {server: `https://[::1]:${await startRelay(world.api.port, '::1')}`}),
      }),
      'ann',
    ],
  ])

  it('that redirect send no credentials to the other host, by any command', async () => {
    let visits = 0
    const other = createServer(await world.authority.serving(['127.0.0.2'])).on('connection', () => visits++)
    const location = `https://127.0.0.2:${await serve(other, '127.0.0.2')}`
    const moved = createServer(await world.authority.serving(), ({url}, reply) =>
      reply.writeHead(307, {location: location + url}).end(),
    )
    const server = `https://127.0.0.1:${await serve(moved)}`
    const settings = {
      ...OIDC_CLIENT,
      'idp-issuer-url': server,
      'refresh-token': 'hush',
      'idp-certificate-authority-data': base64(world.authority.cert),
    }
    expect((await run('capk', {config: config(ANN, {server})})).stderr).toMatch(/redirect \(HTTP 307\)/)
    expect(
      (await run('capk', {config: config({'auth-provider': {name: 'oidc', config: settings}})})).stderr,
    ).toMatch(/HTTP 307/)
    const kubeconfig = join(folderWith({config: config(ANN, {server})}), 'config')
    expect((await capk(['probe', '--source=contexts'], {kubeconfig})).stdout).toMatch(/not answer like/)
    expect(visits).toBe(0)
  })
})

describe.skipIf(cannotMount)("a pod's own account", () => {
  const pod = (more: Setup = {}, host = '127.0.0.1', port = world.api.port): Setup => ({
    ...more,
    files: {token: 'hush-bob', 'ca.crt': world.authority.cert, namespace: 'team'},
    mounts:
      'A=/var/run/secrets/kubernetes.io/serviceaccount && mount -t tmpfs none /var/run && mkdir -p $A && cp token ca.crt namespace $A',
    env: {
      KUBERNETES_SERVICE_HOST: host,
      KUBERNETES_SERVICE_PORT: `${port}`,
      KUBECONFIG: undefined,
      ...more.env,
    },
  })
  compare([
    ['is used without a kubeconfig', () => pod(), 'bob in team'],
    ['on IPv6', async () => pod({}, '::1', await startRelay(world.api.port, '::1')), 'bob in team'],
    ['with POD_NAMESPACE', () => pod({env: {POD_NAMESPACE: 'kube-public'}}), 'bob in kube-public'],
    ['with -n', () => pod({flags: ['-n', 'default']}), 'bob'],
    [
      'yields to a kubeconfig',
      () => pod({config: config(ANN, {}, {namespace: 'kube-public'}), env: {KUBECONFIG: 'config'}}),
      'ann in kube-public',
    ],
    [
      'gives its namespace to a context without one',
      () => pod({config: config(), env: {KUBECONFIG: 'config'}}),
      'ann in team',
    ],
  ])
})
