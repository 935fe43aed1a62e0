import {describe, expect, it} from 'vitest'
import {respell} from '../../../src/cli/shared/kubectl-spelling.js'
import {fieldEquals, resourcePath} from '../../../src/kube/paths.js'
import {Secrets} from '../../../src/model/core.js'
import {formatDuration, parseDuration} from '../../../src/model/duration.js'
import {worstExit} from '../../../src/model/failure.js'
import {parseSelector} from '../../../src/model/selector.js'
import {findType, parseObjectArguments} from '../../../src/services/arguments.js'

describe('durations', () => {
  it.each([
    ['90s', 90_000],
    ['1m30s', 90_000],
    ['500ms', 500],
    ['1.5h', 5_400_000],
    ['5', 5000],
    ['0', 0],
    ['.5', 500],
  ])('%s is %i ms', (text, ms) => {
    expect(parseDuration(text)).toBe(ms)
  })

  it.each(['', '-1s', '1d', '1m30', 's', '1 s', '1e3', '9999h'])('"%s" is refused', (text) => {
    expect(() => parseDuration(text)).toThrow(/duration/)
  })

  it('are printed in two units at most', () => {
    expect([340, 1540, 59_600, 125_000, 7_200_000, 273_600_000].map(formatDuration)).toEqual([
      '340ms',
      '1.5s',
      '1m',
      '2m5s',
      '2h',
      '3d4h',
    ])
  })
})

describe('selectors', () => {
  const labels = {'example.com/env': 'prod', tier: '2', empty: ''}
  it.each([
    ['', true],
    ['example.com/env=prod, tier==2', true],
    ['tier!=2', false],
    ['missing!=x', true],
    ['tier in (1, 2),example.com/env notin (dev,test)', true],
    ['empty=', true],
    ['missing=', false],
    ['!missing,empty', true],
    ['constructor', false],
    ['tier>1,tier<3', true],
    ['empty<3', false],
  ])('"%s" matches: %s', (text, matches) => {
    expect(parseSelector(text)(labels)).toBe(matches)
  })

  it.each(['a=b=c', 'a in b', 'a,', '=b', 'a in (b', 'a>b', 'a=b c'])('"%s" is refused', (text) => {
    expect(() => parseSelector(text)).toThrow('cannot be read')
  })
})

describe('arguments', () => {
  const type = (group: string, kind: string, ...shortNames: string[]) => ({
    group,
    versions: ['v1'] as const,
    kind,
    plural: `${kind.toLowerCase()}s`,
    shortNames,
  })
  const types = [
    type('cluster.kubesphere.io', 'Cluster'),
    type('cluster.x-k8s.io', 'Cluster', 'cl'),
    type('', 'Pod', 'po'),
  ]

  it.each([
    ['CLUSTER', 1],
    ['cl', 1],
    ['clusters.cluster.kubesphere.io', 0],
    ['cluster.v1.cluster.kubesphere', 0],
    ['po', 2],
    ['pods.v1', 2],
    ['pods.apps', -1],
    ['', -1],
  ])('"%s" is type %i', (word, at) => {
    expect(findType(types, word)).toBe(types[at])
  })

  it('are pairs, or one type and its names', () => {
    const read = (...words: string[]) =>
      parseObjectArguments(words, types, '').map((each) => `${each.type.kind} ${each.name}`)
    expect([read('cl/a', 'po/b'), read('po', 'a', 'b'), read('po,cl')]).toEqual([
      ['Cluster a', 'Pod b'],
      ['Pod a', 'Pod b'],
      ['Pod undefined', 'Cluster undefined'],
    ])
  })

  it("may be spelled in kubectl's ways", () => {
    const flags: any = {wait: {type: 'boolean'}, watch: {type: 'boolean'}, as: {type: 'option'}}
    expect(
      respell(['-v', '6', '-o=json', '--wait=true', '--watch=false', '--as=true', '-v=0', '--', '-v'], flags),
    ).toEqual(['--verbose', '-o', 'json', '--wait', '--as=true', '--', '-v'])
  })
})

it('a name stays one part of a URL, and a value one term of a selector', () => {
  expect(resourcePath(Secrets, 'v1', {namespace: 'a b', name: 'x?watch=1#'})).toBe(
    '/api/v1/namespaces/a%20b/secrets/x%3Fwatch%3D1%23',
  )
  for (const name of ['', '..', 'a/b', '%2e'])
    expect(() => resourcePath(Secrets, 'v1', {name})).toThrow('cannot name')
  expect(fieldEquals('spec.nodeName', 'a,b=c')).toBe('spec.nodeName=a\\,b\\=c')
})

it('of several exit codes, 2 beats 1, 1 beats 4, and 4 beats 3', () => {
  expect([[1, 2], [4, 1], [3, 4], [0, 3], []].map((codes) => worstExit(codes as any))).toEqual([
    2, 1, 4, 3, 0,
  ])
})
