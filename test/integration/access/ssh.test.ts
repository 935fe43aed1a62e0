import {execFileSync} from 'node:child_process'
import {existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, it, onTestFinished} from 'vitest'
import {Secrets} from '../../../src/model/core.js'
import {VirtualMachineInstances} from '../../../src/model/kubevirt.js'
import {Child} from '../../../src/sandbox/servers/child.js'
import {until} from '../../../src/sandbox/until.js'
import {
  capk,
  capkInTerminal,
  type Fleet,
  INFRA_NAMESPACE,
  startCapk,
  startFleet,
  tmuxMissing,
} from '../../support/index.js'
import {opensshMissing, opensshProgram, startOpenssh} from '../../support/openssh.js'
import {conditionIn, stageTenant} from '../../support/staging.js'

describe.skipIf(opensshMissing)('ssh', () => {
  let fleet: Fleet
  let sshd: Awaited<ReturnType<typeof startOpenssh>>
  const options = (more = {}) => ({kubeconfig: fleet.management.product, ...more})
  const W0 = ['ssh', 'machine/w-0', '-n', 'team']
  const ssh = (args: string[], more = {}) => capk([...W0, ...args], options(more))
  const file = (name: string) => join(fleet.folder, name)

  beforeAll(async () => {
    fleet = await startFleet({simulators: ['kubevirt', 'port-forward']})
    const infra = {infra: fleet.infra.product.kubeconfigText, infraNamespace: INFRA_NAMESPACE}
    const team = await stageTenant(fleet.management, 'team', infra)
    await team.addMachine('w-0')
    await team.addMachine('simulated')
    await team.reconcile()
    await team.addMachine('no-vm')
    await (await stageTenant(fleet.management, 'neighbour', infra)).addMachine('w-0')
    await until('the VMs to run', async () => {
      const {items} = await fleet.infra.client.list(VirtualMachineInstances)
      return items.filter((each) => conditionIn(each, 'Ready')?.status === 'True').length === 2
    })
    for (const [name, passphrase] of Object.entries({own: '', stranger: '', locked: 'open sesame'}))
      execFileSync(opensshProgram('ssh-keygen'), ['-q', '-t', 'ed25519', '-N', passphrase, '-f', file(name)])
    const keys = await fleet.management.client.get(Secrets, {namespace: 'team', name: 'blue-ssh-keys'})
    sshd = await startOpenssh(file('guest'), {hasShell: true})
    sshd.authorize(`${keys!.data!.pub!.revealText()}\n${readFileSync(file('own.pub'))}`)
    fleet.redirect('w-0', 22, sshd.port)
  })
  afterAll(async () => {
    await sshd?.stop()
    await fleet?.stop()
  })

  it('runs a command, with its words, streams and exit code intact, and stores no key', async () => {
    const HOME = mkdtempSync(file('home-'))
    const script = 'echo $USER; cat; printf "[%s]" "$@"; echo oops >&2; exit 42'
    const words = ['sh', '-c', script, 'sh', "it's $HOME; x", '', '-n']
    const result = await ssh(['--', ...words], {input: 'in\n', env: {HOME, TMPDIR: HOME}})
    expect(result).toMatchObject({stdout: "capk\nin\n[it's $HOME; x][][-n]", stderr: 'oops\n', code: 42})
    const stored = readdirSync(HOME, {recursive: true, withFileTypes: true}).filter((each) => each.isFile())
    const texts = stored
      .filter(({name}) => !/cjs|bytecode/.test(name))
      .map(({parentPath, name}) => readFileSync(join(parentPath, name), 'utf8'))
    expect(texts.filter((text) => text.includes('PRIVATE KEY'))).toEqual([])
  })

  it('takes one word as a line for the shell, and loses none of a long output', async () => {
    const {stdout, stderr, code} = await ssh(['--', 'seq 600000 | tee /dev/stderr'])
    expect([code, stdout.length, stderr.length]).toEqual([0, 4_088_895, 4_088_895])
  })

  it('reports a signal as a shell does', async () => {
    expect((await ssh(['--', 'kill -TERM $$'])).code).toBe(143)
  })

  it('fails when the tunnel is cut', async () => {
    const run = startCapk([...W0, '--', 'echo up; while echo .; do sleep 0.1; done'], options())
    await run.waitFor('up')
    fleet.tunnels.at(-1)!.connection.destroy()
    const {code, stderr} = await run.ended
    expect({code, stderr}).toEqual({code: 1, stderr: expect.stringContaining('SSH')})
  })

  it.skipIf(tmuxMissing)('gives a terminal that follows a resize and passes Ctrl-C on', async () => {
    const terminal = await capkInTerminal(W0, options({columns: 100, rows: 30}))
    onTestFinished(() => terminal.close())
    await terminal.waitFor(/[$#] *$/m)
    await terminal.type('stty size\n')
    await terminal.waitFor('30 100')
    await terminal.resize(90, 20)
    await terminal.type('until stty size | grep "^20"; do sleep 0.1; done; cat\n')
    await terminal.waitFor('20 90')
    await terminal.press('C-c')
    await terminal.waitFor('^C')
    await terminal.type('exit 9\n')
    expect(await terminal.exitCode()).toBe(9)
  })

  it("logs in as another user, with a key file as Windows saves it or with the user's agent", async () => {
    writeFileSync(file('own-crlf'), `\ufeff${readFileSync(file('own'), 'utf8').replaceAll('\n', '\r\n')}`)
    const asCore = ['--login', 'core', '--', 'echo $USER']
    expect(await ssh(['-i', file('own-crlf'), ...asCore])).toMatchObject({stdout: 'core\n', code: 0})

    const env = {SSH_AUTH_SOCK: file('agent')}
    const agent = new Child(
      'ssh-agent',
      [opensshProgram('ssh-agent'), '-D', '-a', file('agent')],
      file('agent.log'),
    )
    onTestFinished(() => agent.kill())
    await agent.untilReady(async () => existsSync(file('agent')))
    execFileSync(opensshProgram('ssh-add'), ['-q', file('stranger'), file('own')], {env})
    expect(await ssh(asCore, {env})).toMatchObject({stdout: 'core\n', code: 0})
  })

  it("reaches the sandbox's simulated guest", async () => {
    const result = await capk(['ssh', 'simulated', '-n', 'team'], options({input: 'whoami\nexit 3\n'}))
    expect(result).toMatchObject({stdout: 'capk\n', code: 3})
  })

  it.each([
    [['w-0', '-i', 'stranger'], 1, 'does not accept the user capk with the key in stranger'],
    [['w-0', '-i', 'locked'], 2, 'has a passphrase'],
    [['w-0', '-i', 'own.pub'], 2, 'holds no private key'],
    [['w-0', '--login', 'core'], 2, 'leads to no agent'],
    [['no-vm'], 1, 'is not running'],
    [['w-0', '-n', 'neighbour'], 1, 'belongs to a machine in namespace team'],
  ])('refuses %j', async (args, code, message) => {
    const namespace = args.includes('-n') ? [] : ['-n', 'team']
    const result = await capk(['ssh', ...args, ...namespace, '--', 'echo in'], options({cwd: fleet.folder}))
    expect(result).toMatchObject({code, stdout: '', stderr: expect.stringContaining(message)})
  })
})
