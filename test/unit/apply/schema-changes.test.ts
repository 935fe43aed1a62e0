import fc from 'fast-check'
import {expect, test} from 'vitest'
import {withoutSharedSchemas} from '../../../src/apply/schema-changes.js'
import {maskedChanges} from '../../../src/model/masking.js'

const {schema} = fc.letrec((tie) => ({
  schema: fc.record(
    {
      type: fc.constantFrom('object', 'string'),
      default: fc.constantFrom('a', 'b'),
      properties: fc.oneof(
        {maxDepth: 3},
        fc.constant({}),
        fc.dictionary(fc.constantFrom('properties', 'password', 'name'), tie('schema'), {
          noNullPrototype: true,
        }),
      ),
    },
    {requiredKeys: [], noNullPrototype: true},
  ),
}))
const crd = (versions: unknown[]): any => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: {name: 'widgets.example.test'},
  spec: {versions},
})
const version = (name: string, openAPIV3Schema: unknown) => ({name, schema: {openAPIV3Schema}})

test('leaving out the shared schemas changes no change', () => {
  fc.assert(
    fc.property(schema, schema, schema, fc.boolean(), (shared, old, next, gainsVersion) => {
      const before = crd([version('v1', {properties: {shared, own: old}})])
      const after = crd([
        ...(gainsVersion ? [version('v2', {properties: {shared}})] : []),
        version('v1', {properties: {shared, own: next}}),
      ])
      const [from, to] = [withoutSharedSchemas(before, after), withoutSharedSchemas(after, before)]
      expect(JSON.stringify(from)).not.toContain('shared')
      expect(maskedChanges(from, to)).toEqual(maskedChanges(before, after))
    }),
    {seed: 21, numRuns: 300},
  )
})
