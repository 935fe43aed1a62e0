import fc from 'fast-check'
import {afterAll, beforeAll, describe, expect, it} from 'vitest'
import {ConfigMaps} from '../../../src/model/core.js'
import {parseDuration} from '../../../src/model/duration.js'
import {BadInput} from '../../../src/model/failure.js'
import {parseSelector} from '../../../src/model/selector.js'
import {startClusters, type TestClusters} from '../../support/index.js'

let world: TestClusters<'api'>
beforeAll(async () => {
  world = await startClusters({api: {}})
})
afterAll(() => world?.stop())

describe('selectors and durations', () => {
  const madeOf = (pieces: string[], maxLength: number) =>
    fc.string({unit: fc.constantFrom(...pieces), minLength: 1, maxLength, size: 'max'})
  const verdict = <T>(read: () => T) => {
    try {
      return read()
    } catch (error) {
      if (error instanceof BadInput) return 'refused'
      throw error
    }
  }

  it('a selector picks what the server picks, or both refuse it', async () => {
    const sets = [{}, {a: '1'}, {a: '10', b: ''}, {a: 'b', in: 'in'}, {b: '01', 'x.io/a': 'a'}]
    const metadata = sets.map((labels, at) => ({namespace: 'labelled', name: `n${at}`, labels}))
    await world.api.apply(metadata.map((each) => ({apiVersion: 'v1', kind: 'ConfigMap', metadata: each})))
    const blank = fc.constantFrom('', '', ' ', '\t')
    const key = fc.constantFrom(
      'a',
      'a',
      'b',
      'b',
      'in',
      'x.io/a',
      'x..io/a',
      'x-.io/a',
      'X/a',
      'a/',
      '-a',
      'a'.repeat(64),
    )
    const value = fc.constantFrom('', '1', '01', '10', 'a', 'b', 'in', '-1', '1.5', '9'.repeat(19), 'é')
    const joined = (...parts: fc.Arbitrary<string>[]) =>
      fc.tuple(...parts.flatMap((part) => [blank, part])).map((all) => all.join(''))
    const set = fc.array(joined(value), {maxLength: 3}).map((values) => `(${values.join()})`)
    const requirement = fc.oneof(
      joined(fc.constantFrom('', '!'), key),
      joined(key, fc.constantFrom('=', '==', '!=', '<', '>'), value),
      joined(key, fc.constantFrom(' in', ' notin'), set),
    )
    const selectors = fc.oneof(
      fc.array(requirement, {minLength: 1, maxLength: 2}).map((all) => all.join()),
      madeOf(['a', 'b', '1', ' in ', 'notin', ...'=!<>(), \u00a0'], 6),
    )
    const differences = await Promise.all(
      [...new Set(fc.sample(selectors, {seed: 9, numRuns: 2000}))].map(async (labelSelector) => {
        const server = await world.api.client.list(ConfigMaps, {namespace: 'labelled', labelSelector}).then(
          ({items}) => items.map((item) => item.metadata.name).join(),
          (error) => (error.code === 400 ? 'refused' : Promise.reject(error)),
        )
        const ours = verdict(() => {
          const matches = parseSelector(labelSelector)
          return metadata
            .filter(({labels}) => matches(labels))
            .map(({name}) => name)
            .join()
        })
        return ours === server ? [] : [`${JSON.stringify(labelSelector)}: ${ours}, not ${server}`]
      }),
    )
    expect(differences.flat()).toEqual([])
  })

  it('a duration is one where the server takes it for one, or is a bare number', async () => {
    const texts = new Set(
      fc.sample(madeOf(['ms', '1s', '.5', ...'019.hmsnuµμde'], 4), {seed: 9, numRuns: 600}),
    )
    const differences = await Promise.all(
      [...texts]
        .filter((text) => !/^[\d.]+$/.test(text))
        .map(async (timeout) => {
          const request = {
            path: '/api/v1/namespaces/default',
            query: {timeout},
            doing: 'ask',
            retry: false,
          } as const
          const isDuration = await world.api.client.server.request(request).then(
            () => true,
            ({code}) => code !== 400,
          )
          return isDuration === (verdict(() => parseDuration(timeout)) !== 'refused') ? [] : [timeout]
        }),
    )
    expect(differences.flat()).toEqual([])
  })
})
