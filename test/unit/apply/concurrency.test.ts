import {setImmediate as nextTurn} from 'node:timers/promises'
import {expect, test} from 'vitest'
import {concurrently} from '../../../src/apply/concurrency.js'

const objects = Array.from({length: 100}, (_, at) => ({
  ...(at % 2
    ? {apiVersion: 'v1', kind: 'ConfigMap'}
    : {apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition'}),
  metadata: {name: `${at}`},
}))

test('works on 4 CRDs and 32 other objects at once, and keeps their order', async () => {
  const started: string[] = []
  const names = concurrently(
    objects,
    (object) => object,
    async ({kind, metadata}) => {
      started.push(kind)
      await nextTurn()
      return metadata.name
    },
  )
  expect([started.length, started.filter((kind) => kind === 'ConfigMap').length]).toEqual([36, 32])
  expect(await names).toEqual(objects.map(({metadata}) => metadata.name))
})

test('starts no more work after a failure', async () => {
  let started = 0
  const work = async () => {
    if (++started === 36) throw new Error('broken')
    await nextTurn()
  }
  await expect(concurrently(objects, (object) => object, work)).rejects.toThrow('broken')
  await nextTurn()
  expect(started).toBe(36)
})
