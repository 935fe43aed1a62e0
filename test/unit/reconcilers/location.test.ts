import {readFileSync} from 'node:fs'
import {expect, it} from 'vitest'
import {VM_LOCATION_ANNOTATION} from '../../../src/model/annotations.js'
import {formatLocation, recordedServiceLocation, recordedVmLocation} from '../../../src/model/location.js'
import {INFRA} from './world.js'

const stored = JSON.parse(readFileSync(new URL('../../samples/locations-v1.json', import.meta.url), 'utf8'))
const holding = (annotations, uid = 'uid-w-0') => ({metadata: {name: 'w-0', uid, annotations}})
const external = {infra: INFRA, server: 'https://localhost:6443', namespace: 'vms'}

it.each([
  ['externalMachine', recordedVmLocation, {...external, userDataName: 'boot-userdata'}],
  [
    'centralMachine',
    recordedVmLocation,
    {infra: {role: 'infra'}, namespace: 'team', userDataName: 'boot-userdata'},
  ],
  ['cluster', recordedServiceLocation, {...external, address: '127.96.0.9'}],
])('the stored sample %s opens, and is written back as it was', (sample, read, location) => {
  const holder = holding(stored[sample])
  expect(read(holder)).toEqual(location)
  expect([formatLocation(holder, read(holder)!)]).toEqual(Object.values(stored[sample]))
})

it('a move to another management cluster voids only a record of the old one', () => {
  expect(recordedVmLocation(holding(stored.centralMachine, 'moved'))).toBeUndefined()
  expect(recordedVmLocation(holding(stored.externalMachine, 'moved'))).toMatchObject(external)
})

it.each([
  '',
  'vms',
  'null',
  '[]',
  '{"uid":"uid-w-0"}',
  '{"uid":"uid-w-0","namespace":"../x"}',
  '{"secret":"infra","namespace":"vms"}',
])('the damaged record %j is no record', (value) => {
  expect(recordedVmLocation(holding({[VM_LOCATION_ANNOTATION]: value}))).toBeUndefined()
})
