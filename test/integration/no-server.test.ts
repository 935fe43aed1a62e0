import {expect, it} from 'vitest'
import {capk, kubectl} from '../support/index.js'

it.each([
  ['no kubeconfig', {}],
  ['a missing kubeconfig', {kubeconfig: 'missing'}],
  ['an empty kubeconfig', {kubeconfig: '/dev/null'}],
  ['KUBECONFIG unset', {env: {KUBECONFIG: undefined}}],
])('a test with %s leads kubectl and the plugin to no server', async (_, options) => {
  const theirs = await kubectl(['get', '--raw', '/version'], options)
  expect(theirs.stderr).toContain('unsupported protocol scheme "none"')
  const ours = await capk(['reconcile'], options)
  expect(ours.stderr).toMatch(/^error: .*kubeconfig/i)
})
