import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {
  type CaptureServers,
  captureNamed,
  capturesMissing,
  objectsOf,
  startCaptureServers,
} from '../support/captures.js'
import {capk, kubectl} from '../support/index.js'

const ROLES = ['management', 'infra', 'workload'] as const

describe.skipIf(capturesMissing)('a capture on real API servers', () => {
  let servers: CaptureServers
  beforeAll(async () => {
    servers = await startCaptureServers()
  })
  afterAll(() => servers?.stop())

  const get = async (...args: string[]) => {
    const {stdout} = await kubectl(['get', ...args, '-A', '-o', 'json'], {
      kubeconfig: servers.management.admin,
    })
    return JSON.parse(stdout).items
  }

  it.each([
    'cluster-api/drain-budget',
    'other/v1.10-healthy',
    'kubevirt/migrating',
    'kubevirt/stuck-terminating',
  ])('stores every field of %s', async (name) => {
    const capture = captureNamed(name)
    const {uids, shiftMs} = await servers.load(capture)
    const recordedUids = new Map([...uids].map(([recorded, stored]) => [stored, recorded]))
    const asRecorded = (object) =>
      JSON.parse(
        JSON.stringify(object)
          .replace(/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, (uid) => recordedUids.get(uid) ?? uid)
          .replace(/\d{4}-\d\d-\d\dT[\d:]{8}(?=[.Z])/g, (time) =>
            new Date(Date.parse(`${time}Z`) - shiftMs).toISOString().slice(0, 19),
          ),
      )
    for (const role of ROLES) {
      for (const recorded of objectsOf(capture, role)) {
        if (['Secret', 'Lease'].includes(recorded.kind)) continue
        const {creationTimestamp, deletionTimestamp, resourceVersion, generation, ...metadata} =
          recorded.metadata
        const stored = await servers[role].read(recorded)
        const expected = JSON.parse(JSON.stringify({...recorded, metadata}, (_, value) => value ?? undefined))
        expect(asRecorded(stored)).toMatchObject(expected)
        expect(stored.spec?.draft).toBeUndefined()
        expect('deletionTimestamp' in stored.metadata).toBe(deletionTimestamp !== undefined)
        if (recorded.status?.observedGeneration) expect(stored.metadata.generation).toBe(generation)
      }
    }
  })

  it('leaves nothing of the capture before, and dates the new one', async () => {
    await servers.load(captureNamed('kubevirt/stuck-terminating'))
    const capture = captureNamed('kubevirt/halted')
    const {shiftMs} = await servers.load(capture)
    const names = (await get('machines,virtualmachines,virtualmachineinstances,pods')).map(
      ({kind, metadata}) => `${kind}/${metadata.name}`,
    )
    expect(names).toEqual(['Machine/halt', 'VirtualMachine/halt'])
    const minutesAgo = (Date.now() - Date.parse(capture.case!.recordedAt) - shiftMs) / 60_000
    expect(Math.floor(minutesAgo)).toBe(capture.case!.lastedMinutes)
  })

  it('lets the plugin reach the infra and the workload cluster', async () => {
    await servers.load(captureNamed('cluster-api/healthy-external-infra'))
    const marks = {infra: servers.infra.mark(), workload: servers.workload.mark()}
    const run = await capk(['why', 'cluster/green', '-n', 'ext', '--no-ssh'], {
      kubeconfig: servers.management.product,
    })
    expect(run.code).toBe(0)
    const read = async (role: 'infra' | 'workload') =>
      (await servers[role].product.requests(marks[role])).map(({resource}) => resource)
    expect(await read('infra')).toContain('virtualmachines')
    expect(await read('workload')).toContain('nodes')
  })
})
