import {chmodSync, readFileSync, statSync, writeFileSync} from 'node:fs'
import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, it, onTestFinished} from 'vitest'
import {
  capk,
  capkInTerminal,
  Running,
  startCapk,
  startClusters,
  type TestClusters,
  tmuxMissing,
} from '../support/index.js'
import {conditionIn, ref, stageTenant} from '../support/staging.js'
import {changesOf, configMap, customKind} from '../support/watching.js'

const URL = 'https://me@corp:hunter@localhost/disk.img'
const MASKED_URL = 'https://me@corp:***@localhost/disk.img'
const PROVIDER = ['--only', 'kubevirt-cluster,kubevirt-machine']

let world: TestClusters<'management'>
let options: {kubeconfig: {kubeconfig: string}}
beforeAll(async () => {
  world = await startClusters({management: {crds: ['cluster-api', 'capk', 'kubevirt']}})
  options = {kubeconfig: world.management.product}
})
afterAll(() => world?.stop())

const apply = (object: object, ...args: string[]) =>
  capk(['apply', '-f', '-', '--set-name', (object as any).metadata.name, ...args], {
    ...options,
    input: JSON.stringify(object),
  })

async function startTrace(...args: string[]) {
  const run = startCapk(['trace', ...args], options)
  onTestFinished(async () => void (await run.stop('SIGKILL')))
  await run.waitFor('watching')
  return run
}

/** A machine whose VM says why it cannot be scheduled. */
async function unschedulable(namespace: string, message: string) {
  const team = await stageTenant(world.management, namespace)
  const machine = await team.addMachine('w')
  await team.reconcile(PROVIDER)
  const {spec} = await world.management.read(ref('kubevirt.io/v1', 'VirtualMachine', namespace, 'w'))
  await world.management.apply({
    ...ref('kubevirt.io/v1', 'VirtualMachine', namespace, 'w'),
    spec,
    status: {conditions: [{type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message}]},
  })
  return {...team, machine}
}

describe('reconcile', () => {
  it("masks a password in what it prints and writes, and leaves another's condition as it is", async () => {
    const team = await unschedulable('leak', `cannot fetch ${URL}`)
    const foreign = {
      ...{type: 'Audited', status: 'False', reason: 'Late', message: `see ${URL}`},
      lastTransitionTime: '2020-01-01T00:00:00Z',
    }
    const {apiVersion, kind, metadata, status} = await world.management.read(team.machine)
    const resource = {
      group: apiVersion.split('/')[0],
      versions: ['v1alpha1'],
      kind,
      plural: 'kubevirtmachines',
    }
    await world.management.client.patch(
      {...resource, namespaced: true} as any,
      metadata,
      {status: {conditions: [...status.conditions, foreign]}},
      {subresource: 'status'},
    )

    const {stdout, stderr, item} = await team.reconcile(PROVIDER)
    expect(item('KubevirtMachine/w').message).toContain(MASKED_URL)
    expect(stdout + stderr).not.toContain('hunter')
    const written = await world.management.read(team.machine)
    for (const type of ['VMProvisioned', 'Ready'])
      expect(conditionIn(written, type).message).toContain(MASKED_URL)
    expect(conditionIn(written, 'Audited')).toEqual(foreign)
    expect((await team.reconcile(PROVIDER)).item('KubevirtMachine/w').actions).toEqual([])
  })

  it('cuts a 600 KB message in a piped table and under --watch, and not in JSON', async () => {
    const message = 'no room. '.repeat(66_000)
    const team = await unschedulable('huge', message)
    const args = ['reconcile', '-n', 'huge', ...PROVIDER]
    const watching = startCapk([...args, '--watch'], options)
    await watching.waitFor('no room')
    for (const {stdout} of [await watching.stop(), await capk(args, options)]) {
      expect(stdout).toContain('more characters in -o json')
      expect(stdout.length).toBeLessThan(10_000)
    }
    expect((await team.reconcile(PROVIDER)).item('KubevirtMachine/w').message).toContain(message.trim())
  })
})

describe('apply', () => {
  const pod = (value: string) => ({
    ...ref('v1', 'Pod', 'default', 'pod'),
    spec: {containers: [{name: 'a', image: 'localhost/a', env: [{name: 'DSN', value}]}]},
  })
  const widgets = customKind('Widget')
  const widget = (password: string) => widgets.object('default', 'widget', {password})

  it("shows neither the old value nor the new in a server's refusal", async () => {
    const crd = structuredClone(widgets.crd)
    const rule = {rule: 'self == oldSelf', messageExpression: '"it was " + oldSelf + ", and is immutable"'}
    const password = {type: 'string', maxLength: 20, 'x-kubernetes-validations': [rule]}
    crd.spec.versions[0].schema.openAPIV3Schema = {
      type: 'object',
      properties: {spec: {type: 'object', properties: {password}}},
    } as any
    await world.management.apply([crd, ref('v1', 'ServiceAccount', 'default', 'default')])
    for (const [make, reason] of [
      [pod, '(changed: Value)'],
      [widget, 'it was ***, and is immutable'],
    ] as const) {
      expect((await apply(make('hunter-old'))).code).toBe(0)
      const {code, stdout, stderr} = await apply(make('hunter-new'), '-o', 'json')
      expect([code, stdout]).toEqual([1, expect.stringContaining(reason)])
      expect(stdout + stderr).not.toContain('hunter')
    }
  })

  it('words a dry run as what would happen, except in JSON', async () => {
    const object = configMap('default', 'planned')
    const {stdout, stderr} = await apply(object, '--dry-run')
    expect(stdout).toMatch(/^would create +ConfigMap/m)
    expect(stderr).toContain('1 to create. Dry run')
    expect((await apply(object, '--dry-run', '-o', 'json')).json.items).toMatchObject([{outcome: 'created'}])
  })
})

describe('broken output', () => {
  const inShell = (script: string) => new Running('sh', ['-c', script], options).ended

  it.each([[[]], [['--watch']]])('apply %j exits 141 when a closed pipe cuts it short', async (flags) => {
    const object = configMap('default', 'piped')
    const file = join(world.folder, 'piped.json')
    writeFileSync(file, JSON.stringify(object))
    const run = startCapk(['apply', '-f', file, '--set-name', 'piped', ...flags], options)
    run.child.stdout.destroy()
    run.child.stderr.destroy()
    expect((await run.ended).code).toBe(141)
  })

  it.skipIf(process.platform !== 'linux').each(['--help', 'probe -A -o json', 'trace cm'])(
    '%s on a full disk says so in one error',
    async (command) => {
      const {code, stderr} = await inShell(`kubectl capk ${command} > /dev/full`)
      expect([code, stderr.match(/^error: .*/gm)]).toEqual([
        1,
        ['error: Cannot write to stdout: no space left on device.'],
      ])
      expect(stderr).not.toMatch(/^\s+at /m)
    },
  )

  it('a file that takes only part of the last write is a failure too', async () => {
    const {code, stderr} = await inShell(`ulimit -f 1; kubectl capk trace --help > ${world.folder}/help`)
    expect([code, stderr]).toEqual([1, 'error: Cannot write to stdout: file too large.\n'])
  })
})

describe('trace', () => {
  it('--field narrows what is shown and not what is recorded, in a file for its owner alone', async () => {
    const file = join(world.folder, 'fields.trace')
    writeFileSync(file, '')
    chmodSync(file, 0o666)
    await world.management.apply(configMap('fields', 'c', {a: '1', b: '1'}))
    const run = await startTrace('cm', '-n', 'fields', '--field', 'data.a', '--record', file, '-o', 'json')
    await world.management.apply(configMap('fields', 'c', {a: '1', b: URL}))
    await world.management.apply(configMap('fields', 'c', {a: '2', b: '2'}))
    await run.waitFor('MODIFIED')
    expect(changesOf(await run.stop())).toMatchObject([{changes: [{path: 'data.a', from: '1', to: '2'}]}])
    expect(statSync(file).mode & 0o777).toBe(0o600)
    expect(readFileSync(file, 'utf8')).not.toContain('hunter')
    const {stdout} = await capk(['trace', '--replay', file, '--field', 'data.b'])
    expect(stdout.match(/~ data\.\w/g)).toEqual(['~ data.b', '~ data.b'])
  })

  it('--until-ready does not exit 0 when it is stopped first', async () => {
    expect((await (await startTrace('cm/absent', '--until-ready')).stop('SIGTERM')).code).toBe(143)
  })

  it.skipIf(tmuxMissing)('--related sums up its watches in a line on a terminal', async () => {
    await stageTenant(world.management, 'related')
    const args = ['trace', 'cluster/blue', '--related', '-n', 'related']
    const terminal = await capkInTerminal(args, {...options, columns: 120, rows: 50})
    onTestFinished(() => terminal.close())
    await terminal.waitFor(/Watching \d+ kinds \(management, infra\); -o wide lists them\./)
    const screen = await terminal.screen()
    expect(screen).not.toMatch(/synced|resourceVersion/)
  })
})
