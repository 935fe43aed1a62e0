import {expect, it} from 'vitest'
import {Executor} from '../../../src/engine/executor.js'
import {Overlay} from '../../../src/engine/overlay.js'
import {Pass} from '../../../src/engine/pass.js'
import {patch} from '../../../src/model/action.js'
import {KubevirtMachines} from '../../../src/model/capk.js'
import {MANAGEMENT} from '../../../src/model/cluster-ref.js'
import {waiting} from '../../../src/model/plan.js'
import {present} from '../../../src/model/seen.js'

it('a disruption that has withdrawn does not mark its object again when its rival has withdrawn too', async () => {
  let subject: any = {metadata: {namespace: 'team', name: 'a'}}
  const annotate = (annotations: object, why: string) =>
    patch(MANAGEMENT, KubevirtMachines, subject, {metadata: {annotations}}, why)
  const plan = () => {
    const disruption = {withdrawal: annotate({mark: null}, 'it has to wait')}
    const steps = subject.metadata.annotations?.mark
      ? annotate({drained: 'yes'}, 'drain')
      : annotate({mark: 'x'}, 'mark')
    return {
      actions: steps.map((step) => ({...step, isDisruptive: true, disruption})),
      next: waiting('Draining', ''),
    }
  }
  const job: any = {
    key: subject.metadata,
    reconciler: {resource: KubevirtMachines, observe() {}, plan, report() {}},
  }
  const view: any = {get: async () => present(subject), vouchesFor: () => true, learn() {}, doubtAll() {}}
  let asked = 0
  const guard: any = {
    standing: () => ({is: 'clear'}),
    // Only the count after the first mark sees a rival.
    admitDisruption: async (_, [{disruption}]) =>
      ++asked === 2
        ? {is: 'blocked', reason: 'DisruptionLimit', message: 'It waits.', instead: disruption.withdrawal}
        : 'go',
  }
  const executor = new Executor({registry: {}} as any, {
    ...{guard, signal: new AbortController().signal, overlay: new Overlay(), notice() {}},
    onWritten: ({after}) => {
      subject = after
    },
  })
  const {verdict, writes} = await new Pass(job, view, executor, async () => {}).run()
  expect([verdict.reason, ...writes.map(({action}) => action.why)]).toEqual([
    'DisruptionLimit',
    'mark',
    'it has to wait',
  ])
})
