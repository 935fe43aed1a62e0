import {join} from 'node:path'
import {afterAll, beforeAll, describe, expect, test} from 'vitest'
import {VirtualMachineInstances} from '../../../src/model/kubevirt.js'
import {takeSnapshot} from '../../../src/services/snapshot.js'
import {printout} from '../../../src/services/top/session.js'
import {
  CAPTURES,
  type CaptureServers,
  captureNamed,
  capturesMissing,
  startCaptureServers,
} from '../../support/captures.js'
import {capk} from '../../support/index.js'
import {expectVerdict, firstWatched, subjectOf, whyFromFiles, whyInProcess} from '../../support/verdicts.js'

const DELETION = /^(LauncherStuck|DrainBlocked|WaitingForVolumeDetach)$/

/** A server sets the time of a deletion anew, so its age, and with that its severity, may differ. */
const verdictOf = ({blockers}) =>
  blockers.map(({subject, reason, severity, at}) =>
    [subject.name, reason, at.kind, at.name, DELETION.test(reason) || severity].join(' '),
  )

describe.skipIf(capturesMissing)('what real controllers wrote, on real API servers', () => {
  let servers: CaptureServers
  beforeAll(async () => {
    servers = await startCaptureServers()
  })
  afterAll(() => servers?.stop())

  const why = (...args: string[]) =>
    capk(['why', '--no-ssh', '--timeout=60s', ...args], {kubeconfig: servers.management.product})

  // Here a Lease tells the live server what the capture's own moment could not yet.
  test.each(
    CAPTURES.filter(
      ({name}) => name !== 'other/bootstrap-controller-down' && !name.includes('six-templates'),
    ).map((capture) => [capture.name, capture] as const),
  )('%s has one verdict live, from its files, from a snapshot, in a watch and in top', async (_, capture) => {
    await servers.load(capture)
    const {kubeconfig} = servers.management.product
    const connection = {kubeconfig, env: {}, namespace: capture.case?.namespace, allNamespaces: !capture.case}
    const live = await whyInProcess(connection, subjectOf(capture))
    if (capture.case) expectVerdict(capture, live)
    expect(verdictOf(await whyFromFiles(capture))).toEqual(verdictOf(live))

    const to = join(servers.folder, `${capture.name.replace('/', '-')}.tgz`)
    const request = {
      connection,
      words: subjectOf(capture),
      timeoutMs: 60_000,
      to,
      writtenBy: 'a test',
      report: () => '',
    }
    await takeSnapshot(request, new AbortController().signal)
    const saved = await whyInProcess({}, subjectOf(capture), {from: [to]})
    expect([saved.exit, verdictOf(saved)]).toEqual([live.exit, verdictOf(live)])

    expect(verdictOf(await firstWatched(connection, subjectOf(capture)))).toEqual(verdictOf(live))

    const {rows} = await printout(
      {...connection, timeoutMs: 60_000, requestTimeoutMs: 60_000},
      'clusters',
      new AbortController().signal,
    )
    const [first] = live.blockers
    expect(rows.map(({health, waitsFor}) => [health, waitsFor?.reason])).toEqual([
      [first?.severity ?? 'ok', first?.reason],
    ])
  })

  test('a controller that is down is named before the webhook that it should serve', async () => {
    await servers.load(captureNamed('other/bootstrap-controller-down'))
    const {json, code} = await why('-A', '-o', 'json')
    expect(json.blockers).toMatchObject([
      {
        reason: 'ControllerDown',
        message: expect.stringMatching(/cannot make a Machine.*bootstrap controller is down/),
      },
    ])
    expect(code).toBe(1)
  })

  test('the report opens with its verdict, and a name from a page finds its machine', async () => {
    await servers.load(captureNamed('kubevirt/host-down'))
    for (const words of [['hostdown'], ['node/hostdown'], ['vm', 'hostdown'], ['machine/hostdown', '-A']]) {
      const {stdout, code} = await why(...words)
      expect([stdout.split('\n')[0], code]).toEqual([
        '✗ Needs a person: Host host-3 is not ready: Kubelet stopped posting node status.',
        1,
      ])
    }
    const elsewhere = await why('hostdown', '-n', 'default')
    expect([elsewhere.code, elsewhere.stderr]).toEqual([2, expect.stringContaining('in namespace default')])
  })

  test('a name that several objects have is listed, and --stuck-after moves the limit', async () => {
    await servers.load(captureNamed('cluster-api/paused'))
    const [twin] = await servers.management.apply({
      apiVersion: 'cluster.x-k8s.io/v1beta2',
      kind: 'Cluster',
      metadata: {namespace: 'twin', name: 'green'},
    })
    const {stderr, code} = await why('green')
    await servers.management.delete(twin)
    expect([stderr, code]).toEqual([
      expect.stringContaining('cluster/green -n ext, cluster/green -n twin'),
      2,
    ])
    expect((await why('green', '--stuck-after=30m')).code).toBe(1)
  })

  test('a password in a condition or an Event is masked in why and top', async () => {
    await servers.load(captureNamed('kubevirt/quota'))
    const message = 'cannot fetch https://ann:hunter2@localhost/disk'
    const conditions = [
      {type: 'Ready', status: 'False'},
      {type: 'Synchronized', status: 'False', message},
    ]
    const metadata = {namespace: 'quota', name: 'q'}
    await servers.management.client.patch(VirtualMachineInstances, metadata, {status: {conditions}})
    const [event] = await servers.management.apply({
      apiVersion: 'v1',
      kind: 'Event',
      metadata,
      type: 'Warning',
      reason: 'Leaky',
      message,
      involvedObject: {kind: 'VirtualMachineInstance', ...metadata},
    })
    const runs = [
      await why('q', '-o', 'json'),
      await capk(['top', 'machines', '-A', '-o', 'json'], {kubeconfig: servers.management.product}),
    ]
    await servers.management.delete(event)
    expect(runs[0].stdout).toContain('Leaky')
    for (const {stdout} of runs) {
      expect(stdout).toContain('@localhost/disk')
      expect(stdout).not.toContain('hunter2')
    }
  })
})
