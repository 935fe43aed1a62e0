import {describe, expect, it} from 'vitest'
import {timesAreTheServers} from '../../chaos/checks.js'
import {keepsCap, keepsQuorum} from '../../chaos/disruption-checks.js'
import {Chronicle} from '../../chaos/history.js'
import {CHANGE_KINDS, designOf, planOf, tenantOf} from '../../chaos/plan.js'

/** Three control-plane machines that must leave, and then steps such as `cordon a`, each a revision. */
function story(steps: string) {
  const chronicle = new Chronicle()
  let revision = 0
  const see = (kind: string, name: string, rest: object = {}, isGone = false) => {
    const labels = {'cluster.x-k8s.io/role': 'control-plane'}
    const metadata = {name, labels, uid: `${kind} ${name}`, resourceVersion: `${++revision}`}
    chronicle.see('workload', {kind, metadata, ...rest}, isGone)
  }
  const ready = (bootID: string) => ({conditions: [{type: 'Ready', status: 'True'}], nodeInfo: {bootID}})
  const firstBoot = (name: string) => ready(`VirtualMachineInstance ${name}`)
  const verbs = {
    start(name: string) {
      see('Machine', name)
      see('VirtualMachineInstance', name, {status: {evacuationNodeName: 'host'}})
      see('Node', name, {status: firstBoot(name)})
      see('Pod', name, {spec: {nodeName: name}})
    },
    cordon: (name: string) => see('Node', name, {spec: {unschedulable: true}, status: firstBoot(name)}),
    evict: (name: string) => see('Pod', name, {}, true),
    delete: (name: string) => see('VirtualMachineInstance', name, {}, true),
    heartbeat: (name: string) => see('Node', name, {status: firstBoot(name)}),
    return: (name: string) => see('Node', name, {status: ready('second')}),
  }
  for (const step of `start a, start b, start c, ${steps}`.split(', ')) {
    const [verb, name] = step.split(' ')
    verbs[verb](`x-cp-${name}`)
  }
  return chronicle
}

describe('the checks on disruptions', () => {
  it.each([
    ['cordon a, evict a, delete a, return a, cordon b, delete b, return b', false, false],
    ['cordon a, cordon b', true, false],
    ['evict a, delete b', true, false],
    ['delete a, delete b, return a, return b', true, true],
    ['delete a, heartbeat a, delete b, return a', true, true],
  ])('%s: together is %s, and quorum lost is %s', (steps, areTogether, isLost) => {
    const chronicle = story(steps)
    expect(keepsQuorum(chronicle)).toEqual([
      ...(areTogether ? ['Control-plane machines were evicted together: x-cp-a and x-cp-b'] : []),
      ...(isLost ? ['etcd lost its quorum, with x-cp-a and x-cp-b down'] : []),
    ])
    expect(keepsCap(chronicle, 1)).toHaveLength(Number(areTogether))
    expect(keepsCap(chronicle, 2)).toEqual([])
  })

  it('find a time that is an hour off, and accept a drain deadline', () => {
    const inMinutes = (minutes: number) => new Date(Date.now() + minutes * 60_000).toISOString()
    const judged = (minutes: number) => {
      const metadata = {name: 'a', creationTimestamp: inMinutes(0), annotations: {at: inMinutes(minutes)}}
      return timesAreTheServers([{role: 'management', versions: [{kind: 'KubevirtMachine', metadata}]}])
    }
    expect([-60, 10, 60].map((minutes) => judged(minutes).length)).toEqual([1, 0, 1])
  })
})

it('1,000 seeds hold every change, and evict each design with the poll and without', () => {
  const seeds = Array.from({length: 1000}, (_, at) => ({
    ...planOf(at + 1),
    design: designOf(tenantOf(at + 1)),
  }))
  expect(new Set(seeds.flatMap(({changes}) => changes.map(({kind}) => kind)))).toEqual(new Set(CHANGE_KINDS))
  const evictions = seeds.filter(({scenario}) => scenario === 'eviction')
  expect(new Set(evictions.map(({design, polls}) => `${design} ${polls}`)).size).toBe(6)
})
