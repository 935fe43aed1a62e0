import fc from 'fast-check'
import {describe, expect, test} from 'vitest'
import {descriptionLines} from '../../src/print/describe-lines.js'
import {widthOf} from '../../src/print/terminal-text.js'
import {kubectlFlagsOf} from '../../src/services/connection.js'
import {condition, NOW, TestFleet} from './diagnose/fleet.js'

const now = new Date('2026-01-01T12:00:00Z')

test('a suggested command keeps the context, leaves out the token and quotes names', () => {
  const fleet = new TestFleet().set('Node/w0', condition('DiskPressure'))
  fleet
    .patch('Machine/w0', {status: {nodeRef: {name: "it's $HOME"}}})
    .patch('Node/w0', {metadata: {name: "it's $HOME"}})
  const kubectlFlags = kubectlFlagsOf({context: 'my prod', token: 'secret', env: {}})
  expect(fleet.why({kubectlFlags}).blockers[0].next).toBe(
    `kubectl capk exec cluster/blue -n a '--context=my prod' -- kubectl describe 'nodes/it'\\''s $HOME'`,
  )
})

test('a suggested command can connect as its user did', () => {
  const request = {
    server: 'https://localhost:1',
    certificateAuthority: 'ca',
    clientKey: 'key',
    asUid: '7',
    insecureSkipTlsVerify: false,
    env: {},
  }
  expect(kubectlFlagsOf(request)).toEqual([
    '--server=https://localhost:1',
    '--as-uid=7',
    '--certificate-authority=ca',
    '--client-key=key',
  ])
})

describe('the lines', () => {
  const place = (name) => ({cluster: 'infra', kind: 'Machine', namespace: 'a', name}) as const
  const description = (name, message): any => ({
    tree: [{...place(name), health: 'blocked', summary: message, children: []}],
    blockers: [
      {
        subject: place(name),
        at: place(name),
        reason: name,
        message,
        severity: 'blocked',
        cause: {id: 1},
        next: message,
        evidence: [{source: 'event', of: place(name), title: name, message}],
      },
    ],
    notices: [message],
  })
  const texts = (...args: Parameters<typeof descriptionLines>) =>
    descriptionLines(...args).map((line) => line.map(({text}) => text).join(''))

  test('fit any width and carry no control character', () => {
    const text = fc.string({
      unit: fc.constantFrom('a', ' ', '\n', '\u001b', '\u202e', '界', '😀'),
      maxLength: 300,
      size: 'max',
    })
    const fit = (name, message, width) =>
      texts(description(name, message), {width, now}).every(
        (line) => widthOf(line) <= width && !/[\p{Cc}\u202e]/u.test(line),
      )
    fc.assert(fc.property(text, text, fc.integer({min: 20, max: 140}), fit), {seed: 7, numRuns: 40})
  })

  test('hold the whole of a 30 KB message, unless they are to be brief', () => {
    const long = {...description('w', `${'界 word\n'.repeat(3000)}END`), notices: []}
    expect(texts(long, {width: 80, now})).toContain('  END')
    long.blockers[0].next = 'kubectl'
    expect(texts(long, {width: 80, now, isBrief: true}).length).toBeLessThan(30)
  })

  test('open with the verdict, and name one cause once', () => {
    const fleet = new TestFleet(3).set(
      'Node/host-1',
      condition('Ready', 'Unknown', 'Gone', 'Kubelet stopped'),
    )
    for (const name of ['w0', 'w1', 'w2'])
      fleet.set(`VirtualMachineInstance/${name}`, condition('Ready', 'False'))
    const lines = texts(fleet.why(), {now: NOW, width: 100})
    expect(lines[0]).toBe('✗ Needs a person: Host host-1 is not ready: Kubelet stopped. (3 held up)')
    expect(lines.filter((line) => line.startsWith('✗ HostDown'))).toEqual([
      '✗ HostDown for 1h: Machine/w0 in a',
    ])
    expect(lines).toContain('  also  2 more Machines: w1, w2')
    expect(texts(new TestFleet().why(), {now: NOW})[0]).toBe('No blockers.')
  })

  test('fold ready clusters, and machines that are stuck alike', () => {
    const node = (kind, name, health, children = []) => ({
      ...place(name),
      kind,
      health,
      summary: '',
      reason: health === 'ready' ? undefined : 'Stuck',
      children,
    })
    const machines: any = ['a', 'b', 'c', 'd'].map((name) => node('Machine', name, 'blocked'))
    const tree = [
      node('Cluster', 'x', 'ready'),
      node('Cluster', 'y', 'blocked', machines),
      node('Cluster', 'z', 'ready'),
    ]
    const names = (unfold) =>
      texts({tree, blockers: [], notices: []} as any, {now, unfold})
        .slice(2)
        .map((line) => line.split(/ +infra/)[0])
    expect(names(false)).toEqual([
      '✓ 2 ready Clusters',
      '✗ Cluster/y in a',
      '├ ✗ Machine/a',
      '└ ✗ 3 more Machines',
    ])
    expect(names(true)).toHaveLength(7)
  })
})
