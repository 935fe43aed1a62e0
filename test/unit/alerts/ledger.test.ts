import {expect, test} from 'vitest'
import {CONSOLE, Ledger} from '../../../src/services/watch/ledger.js'

const subject = {cluster: 'management', kind: 'Machine', namespace: 'a', name: 'w0'}
const blocker = (reason, severity, more = {}): any => ({
  ...{subject, at: subject, reason, severity, message: 'It is stuck.', evidence: []},
  ...more,
})
const sight = (state = 'fresh', failed: string[] = [], stale = ['management']): any => ({
  state,
  stale: new Set(state === 'stale' ? stale : []),
  read: new Set(['VirtualMachine']),
  failed: new Set(failed),
})
const STOPPED = blocker('VMStopped', 'blocked')

/** What is said at each step after the first. */
function after(first, ...steps: [blocker: any, sight: any][]) {
  const ledger = new Ledger()
  expect(ledger.update([first], () => sight(), new Date())).toMatchObject([{type: 'BLOCKED'}])
  return steps.map(([next, seen]) =>
    ledger
      .update(next ? [next] : [], () => seen, new Date())
      .map(({type, reason}) => `${type} ${reason}`)
      .join(),
  )
}

test.each([
  ['capk-0 last renewed it 59s ago.', 'capk-0 last renewed it 1m3s ago.', ''],
  ['back-off 10s restarting', 'back-off 5m0s restarting', ''],
  ['last probe at 2026-01-01T10:00:00Z', 'last probe at 2026-01-01T10:05:00Z', ''],
  ['down for 1 minute', 'down for 12 minutes', ''],
  ['0/3 nodes are available', '0/4 nodes are available', 'CHANGED VMStopped'],
  ['Host rack-5d is down', 'Host rack-6d is down', 'CHANGED VMStopped'],
])('from "%s" to "%s" gives "%s"', (from, to, said) => {
  expect(after({...STOPPED, message: from}, [{...STOPPED, message: to}, sight()])).toEqual([said])
})

test('a new severity or reason is a change, and names the one before', () => {
  const ledger = new Ledger()
  const [, [changed]] = ['waiting', 'blocked'].map((severity) =>
    ledger.update([blocker('WaitingForNode', severity)], () => sight(), new Date()),
  )
  expect(changed).toMatchObject({type: 'CHANGED', severity: 'blocked', previous: {severity: 'waiting'}})
})

test.each([
  ['a stale watch', sight('stale')],
  ['a failed read', sight('fresh', ['VirtualMachine'])],
  ['a pending read', sight('pending')],
  ['a read that is late', sight('late')],
])('%s clears nothing, and hides nothing behind an unknown', (_, seen) => {
  const steps: any = [
    [undefined, seen],
    [blocker('InfraUnreachable', 'unknown'), seen],
    [undefined, sight()],
  ]
  expect(after(STOPPED, ...steps)).toEqual(['', '', 'CLEARED VMStopped'])
})

test('what is seen afresh is told, although another source is stale', () => {
  expect(after(STOPPED, [blocker('VMNotReady', 'waiting'), sight('stale')])).toEqual(['CHANGED VMNotReady'])
})

test('a failed read of what the blocker never rested on does not keep it', () => {
  expect(after(STOPPED, [undefined, sight('fresh', ['Event'])])).toEqual(['CLEARED VMStopped'])
})

test('a console that cannot be read again keeps what it said', () => {
  const failed = blocker('KubeadmFailed', 'blocked', {evidence: [{source: 'console'}]})
  expect(after(failed, [blocker('WaitingForNode', 'waiting'), sight('fresh', [CONSOLE])])).toEqual([''])
})

test('an API server is not up because the route to it is lost', () => {
  const next = blocker('WorkloadUnreachable', 'unknown')
  expect(after(blocker('APIServerDown', 'blocked'), [next, sight()])).toEqual([''])
})

test('a subject that is gone is cleared', () => {
  expect(after(STOPPED, [undefined, undefined])).toEqual(['CLEARED VMStopped'])
})

test('a wait does not run out while the cluster that it lies on is stale', () => {
  const at = {cluster: 'infra', kind: 'VirtualMachine', namespace: 'vms', name: 'w0'}
  const [waiting, overdue] = ['waiting', 'blocked'].map((severity) => blocker('VMNotReady', severity, {at}))
  const stale = (role) => sight('stale', [], [role])
  expect(after(waiting, [overdue, stale('infra')], [overdue, sight()])).toEqual(['', 'CHANGED VMNotReady'])
  expect(after(waiting, [overdue, stale('workload')])).toEqual(['CHANGED VMNotReady'])
  const rejected = blocker('BadInfraCredentials', 'blocked', {at})
  expect(after(waiting, [rejected, stale('infra')])).toEqual(['CHANGED BadInfraCredentials'])
})
