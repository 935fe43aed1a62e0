import {expect, test} from 'vitest'
import {sendWithoutRefusedNulls} from '../../../src/apply/nulls.js'
import {ApiError} from '../../../src/kube/errors.js'

test('only the nulls that are refused go, and a refusal that remains is thrown', async () => {
  const fields = ['spec.files[0].owner', 'spec.labels.a.b/c', 'spec.commands[0]', 'spec.size']
  const status = {reason: 'Invalid', details: {causes: fields.map((field) => ({field}))}}
  const refusal = new ApiError(422, status, {doing: '', cluster: ''})
  const kept = {commands: [null], size: 0, values: {limits: null}}
  const object = {spec: {...kept, files: [{owner: null}], labels: {'a.b/c': null}}}
  const sent: object[] = []
  const send = async (body) => {
    sent.push(body)
    throw refusal
  }
  await expect(sendWithoutRefusedNulls(object, send)).rejects.toBe(refusal)
  expect(sent).toEqual([object, {spec: {...kept, files: [{}], labels: {}}}])
})
