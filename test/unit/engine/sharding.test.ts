import {readFileSync} from 'node:fs'
import {describe, expect, it} from 'vitest'
import {recordedShards, shardLease, shardOf, shardsRecord} from '../../../src/engine/sharding.js'
import {SHARDS_ANNOTATION} from '../../../src/model/annotations.js'
import {parseListenAddress} from '../../../src/model/listen-address.js'
import {absent, present, unknown} from '../../../src/model/seen.js'
import {parseShard} from '../../../src/model/shard.js'
import {confined, isInShard} from '../../../src/services/reconcile/shard.js'

const stored = JSON.parse(readFileSync(new URL('../../samples/shards-v1.json', import.meta.url), 'utf8'))

describe('the stored format', () => {
  it('puts each cluster where earlier releases did', () => {
    for (const [cluster, shards] of Object.entries(stored.shardOfCluster)) {
      const [namespace, name] = cluster.split('/')
      expect(stored.counts.map((count) => shardOf({namespace, name}, count))).toEqual(shards)
    }
  })

  it('names the Leases, and reads and writes the count, as they did', () => {
    const {providerLease: lease} = stored
    expect(shardLease(lease.metadata, {index: 1, count: 3})).toEqual(stored.leaseOfShard1)
    expect(recordedShards(lease)).toBe(3)
    expect({[SHARDS_ANNOTATION]: shardsRecord(3, 'pod-a_1')}).toEqual(lease.metadata.annotations)
  })

  it.each([
    shardsRecord(3, 'an earlier holder'),
    shardsRecord(0, 'a'),
    shardsRecord(1e9, 'a'),
    '3',
    'null',
    '{',
  ])('takes no count from %s', (text) => {
    const metadata = {name: 'lease', annotations: {[SHARDS_ANNOTATION]: text}}
    expect(recordedShards({metadata, spec: {holderIdentity: 'a'}})).toBeUndefined()
  })
})

it('names that differ by a number are spread evenly', () => {
  const sizes = [0, 0, 0, 0]
  for (let n = 0; n < 4000; n++) sizes[shardOf({namespace: 'default', name: `c${n}`}, 4)]++
  expect(Math.min(...sizes)).toBeGreaterThan(900)
})

describe('an object', () => {
  const count = 1000
  const shardFor = (name: string) => ({index: shardOf({namespace: 'team', name}, count), count})
  const object = (more = {}) => ({metadata: {namespace: 'team', name: 'w', ...more}})
  const labelled = object({labels: {'cluster.x-k8s.io/cluster-name': 'blue'}})
  const owned = object({
    ownerReferences: [{apiVersion: 'cluster.x-k8s.io/v1beta2', kind: 'Machine', name: 'm'}],
  })
  const readerOf = (machine): any => ({get: async () => machine})

  it.each([
    ['goes by its label, whatever can be read', labelled, unknown('unreachable', ''), ['blue']],
    ["goes by its Machine's Cluster without one", owned, present({spec: {clusterName: 'blue'}}), ['blue']],
    ["is nobody's while that Machine cannot be read", owned, unknown('unreachable', ''), []],
    ['goes by its own name once that Machine is gone', owned, absent, ['w']],
    ['goes by its own name until it has an owner', object(), absent, ['w']],
  ])('%s', async (_, subject, machine, expected) => {
    const owners: string[] = []
    for (const name of ['blue', 'w'])
      if (await isInShard(readerOf(machine), subject, shardFor(name))) owners.push(name)
    expect(owners).toEqual(expected)
  })

  it('is given up in the middle of a pass that finds it moved', async () => {
    const {observe} = confined({observe: async () => 'facts'} as any, shardFor('w'))
    expect(await observe(readerOf(absent), object(), new Set())).toBe('facts')
    await expect(observe(readerOf(absent), labelled, new Set())).rejects.toMatchObject({
      standing: {reason: 'OtherShard'},
    })
  })
})

it.each([
  ['3/3', /no shard 3\/3/],
  ['0/0', /asks for 0 shards/],
  ['0/1001', /asks for 1001 shards/],
  ...['1', '-1/3', '1.5/3', '0/3/4', ' 0/3', ''].map((text) => [text, /is not a shard/] as const),
])('--shard %j is refused', (text, cause) => {
  expect(() => parseShard(text)).toThrow(cause)
})

it("addresses are read in Go's forms", () => {
  expect([':9440', 'localhost:0', '[::1]:80', '0'].map(parseListenAddress)).toEqual([
    {port: 9440},
    {host: 'localhost', port: 0},
    {host: '::1', port: 80},
    undefined,
  ])
  for (const text of ['8080', ':65536', ':http', '::1:80', 'http://localhost:80', ''])
    expect(() => parseListenAddress(text)).toThrow('is not an address')
})
