import {describe, expect, it} from 'vitest'
import {patch, releaseFinalizer} from '../../../src/model/action.js'
import {KubevirtMachines, MACHINE_FINALIZER} from '../../../src/model/capk.js'
import {Nodes} from '../../../src/model/core.js'
import {kubevirtMachine} from '../../../src/reconcilers/index.js'
import {PLANNERS, runSchedules} from '../../chaos/schedules.js'
import {WORKLOAD} from '../reconcilers/world.js'

const seeds = (count: number) => Array.from({length: count}, (_, at) => at + 1)

describe('planner schedules', () => {
  it('end as they do without faults, and break no rule on the way', {timeout: 600_000}, async () => {
    const {failure, tally} = await runSchedules(seeds(2000))
    expect(failure).toBeUndefined()
    for (const [what, count] of Object.entries(tally)) expect(count, what).toBeGreaterThan(300)
  })

  const withMachinePlanner = (plan) =>
    PLANNERS.map((each) => (each === kubevirtMachine ? {...each, plan} : each))

  it('catch a planner that takes a VM that it cannot see for gone', async () => {
    const careless = (facts, now) => {
      if (!facts.subject.metadata.deletionTimestamp || facts.vm.is !== 'unknown')
        return kubevirtMachine.plan(facts, now)
      return {actions: [releaseFinalizer(KubevirtMachines, facts.subject, MACHINE_FINALIZER, 'it is gone')]}
    }
    const {failure} = await runSchedules(seeds(1000), withMachinePlanner(careless))
    expect(failure?.violations).toContain('A VM or its user data has no finalizer over it')
  })

  it('catch a planner that cordons before it notes that it has', async () => {
    const hasty = (facts, now) => {
      const plan = kubevirtMachine.plan(facts, now)
      const node = plan.actions.some(({why}) => why.endsWith('so a drain begins')) && facts.node.value
      const cordon = node ? patch(WORKLOAD, Nodes, node, {spec: {unschedulable: true}}, 'it drains') : []
      return {...plan, actions: [...cordon, ...plan.actions]}
    }
    const {failure} = await runSchedules(seeds(1000), withMachinePlanner(hasty))
    expect(failure?.violations.join()).toMatch(/nodes w-0 ends as .*"unschedulable":true/)
  })
})
