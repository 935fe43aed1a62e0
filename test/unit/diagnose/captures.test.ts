import fc from 'fast-check'
import {describe, expect, test} from 'vitest'
import {describe as diagnose} from '../../../src/diagnose/describe.js'
import {sourceOf} from '../../../src/fleet/sources/files/index.js'
import {unknown} from '../../../src/model/seen.js'
import {CAPTURES, captureNamed, capturesMissing, objectsOf} from '../../support/capture-files.js'
import {expectVerdict, whyFromFiles} from '../../support/verdicts.js'

describe.skipIf(capturesMissing)('what real controllers wrote', () => {
  test('there are 36 cases', () => {
    expect(CAPTURES.filter((capture) => capture.case).length).toBeGreaterThanOrEqual(36)
  })

  test.each(CAPTURES.filter((capture) => capture.case).map((capture) => [capture.name, capture] as const))(
    '%s, from its files',
    async (_, capture) => {
      expectVerdict(capture, await whyFromFiles(capture))
    },
  )

  test.each([
    ['other/v1.10-healthy', []],
    ['other/v1.10-failed-after-eviction', ['MachineFailed']],
    ['other/bootstrap-controller-down', ['MachineCreateFailed']],
    ['cluster-api/rollout-in-progress', ['RollingOut']],
    ['cluster-api/upgrade-held-by-preflight', ['ControlPlanePodUnhealthy', 'PreflightBlocked']],
  ])('%s is %j', async (name, reasons) => {
    expect((await whyFromFiles(captureNamed(name))).blockers.map(({reason}) => reason)).toEqual(reasons)
  })
})

describe
  .skipIf(capturesMissing)
  .each([
    'cluster-api/healthy',
    'cluster-api/healthy-external-infra',
    'other/v1.10-healthy',
    'cluster-api/healthy-machinepool',
  ])('no false green in %s', (name) => {
  const capture = capturesMissing ? undefined : captureNamed(name)
  const roles = ['management', 'infra', 'workload'] as const
  const world = capture
    ? Object.fromEntries(
        roles
          .filter((role) => capture.files[role].length > 0)
          .map((role) => [role, objectsOf(capture, role)]),
      )
    : {}
  const places = Object.entries(world).flatMap(([role, objects]) =>
    objects.map((object, at) => ({role, at, object})),
  )
  const now = new Date((capture?.case ?? capture?.about)?.recordedAt ?? 0)

  function wordsOn(objects, hidden?: string) {
    const source = sourceOf(objects, {now, complete: true})
    const hiding = (method) => (cluster, resource, rest) =>
      resource.kind === hidden
        ? unknown('forbidden', `No ${hidden}.`)
        : Object.getPrototypeOf(source)[method].call(source, cluster, resource, rest)
    const {blockers, notices} = diagnose(
      Object.assign(source, {get: hiding('get'), list: hiding('list')}),
      {},
    )
    return [...blockers.map(({message}) => message), ...notices]
  }
  const usual = capture ? wordsOn(structuredClone(world)) : []
  const news = (objects, hidden?) => wordsOn(objects, hidden).filter((words) => !usual.includes(words))
  const check = (choices, breakIt) =>
    fc.assert(
      fc.property(
        fc.shuffledSubarray(choices, {
          minLength: Math.min(60, choices.length),
          maxLength: Math.min(60, choices.length),
        }),
        (some) => {
          for (const choice of some) expect(breakIt(choice), JSON.stringify(choice)).not.toEqual([])
        },
      ),
      {seed: 17, numRuns: 1, endOnFailure: true},
    )

  test('with any one health condition turned bad', () => {
    // Judged here by name alone, so as not to borrow the product's own reading of polarity.
    const GOOD_WHEN_TRUE =
      /Ready$|Available$|Healthy$|Succeeded$|Initialized$|Provisioned$|Allowed$|Probe$|Created$/
    const PLACES = [['status'], ['status', 'v1beta2'], ['status', 'deprecated', 'v1beta1']]
    const conditionsAt = (object, path) =>
      path.reduce((holder, field) => holder?.[field], object)?.conditions ?? []
    const choices = places
      // A control plane's conditions speak for its pods, which are read only when those are amiss.
      .filter(({object}) => object.kind !== 'Pod')
      .flatMap(({role, at, object}) =>
        PLACES.flatMap((path) =>
          conditionsAt(object, path).flatMap(({type, status}, index) => {
            const isGood =
              status === 'True' ? GOOD_WHEN_TRUE.test(type) : status === 'False' && /Pressure$/.test(type)
            return isGood ? {role, at, path, index, type, kind: object.kind} : []
          }),
        ),
      )
    check(choices, ({role, at, path, index}) => {
      const objects = structuredClone(world)
      const condition = conditionsAt(objects[role][at], path)[index]
      condition.status = condition.status === 'True' ? 'False' : 'True'
      return news(objects)
    })
  })

  // Secrets and Events are evidence, and nothing needs a health check or a pool.
  const NEEDED = /^(Cluster|Machine(Set|Deployment)?|Kube(adm|virt).*|VirtualMachine.*|Service|Node)$/

  test('with any one object gone that another needs', () => {
    const choices = places
      .filter(({object}) => NEEDED.test(object.kind))
      .map(({role, at, object}) => ({role, at, kind: object.kind}))
    check(choices, ({role, at}) =>
      news({...structuredClone(world), [role]: structuredClone(world[role]).toSpliced(at, 1)}),
    )
  })

  test('with any one kind hidden', () => {
    const kinds = [...new Set(places.map(({object}) => object.kind))].filter(
      (kind) => !/^(Secret|Event|Pod)$/.test(kind),
    )
    check(kinds, (kind) => news(structuredClone(world), kind))
  })
})
