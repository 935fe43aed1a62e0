// What a VM's template shows by itself.
import type {KubevirtMachine} from '../../../model/capk.js'
import {runStrategyOf, type VirtualMachine} from '../../../model/kubevirt.js'
import {rivalCloudInitVolume} from '../../../reconcilers/kubevirt-machine/virtual-machine.js'
import {hasTwoRunStrategies} from '../../../reconcilers/kubevirt-machine/vm-state.js'
import {finding} from '../../analyzer.js'
import {EACH, type Field} from '../../manifests/field.js'
import {mistake, type Outcome} from '../../manifests/mistake.js'
import type {VmGroup} from '../../manifests/vm.js'

const STARTS = /^(Always|RerunOnFailure|Once)$/
const WAITS = /^(Halted|Manual|WaitAsReceiver)$/

/** A machine of the group, as Cluster API would make it. Its template must be well-formed. */
export function machineOf({name, machine, blueprint: {namespace}}: VmGroup): KubevirtMachine {
  const metadata = {name: `${name.slice(0, 57)}-xxxxx`, namespace}
  return {metadata, spec: machine.value as KubevirtMachine['spec']}
}

export function disks({instance}: VmGroup): Outcome[] {
  if (instance.at('volumes', EACH, 'name').isUndecided) return []
  const volumes = instance.all('volumes.*.name').map(({text}) => text)
  return ['disks', 'filesystems']
    .flatMap((list) => instance.all(`domain.devices.${list}.*`))
    .map((device) => {
      const name = device.at('name')
      // A CD-ROM drive may be empty.
      if (!name.text || volumes.includes(name.text) || device.at('cdrom').isSet) return undefined
      const words = volumes.length > 0 ? `it has only ${volumes.join(', ')}` : undefined
      return mistake(finding('DiskWithoutVolume', instance.of, {disk: name.text, words}), name)
    })
}

/** KubeVirt adds the pod network and its interface only to a VM that has neither list. */
export function interfaces({instance}: VmGroup): Outcome[] {
  const lists = [instance.at('domain', 'devices', 'interfaces'), instance.at('networks')]
  if (lists.some((list) => list.at(EACH, 'name').isUndecided)) return []
  const [devices = [], networks = []] = lists.map((list) => list.all('*.name'))
  const unpaired = (
    reason: 'InterfaceWithoutNetwork' | 'NetworkWithoutInterface',
    fields: readonly Field[],
    others: readonly Field[],
  ): Outcome[] => {
    const names = others.map(({text}) => text)
    const words = names.length > 0 ? `it has only ${names.join(', ')}` : undefined
    return fields
      .filter(({text}) => !names.includes(text))
      .map((field) => mistake(finding(reason, instance.of, {name: field.text ?? '', words}), field))
  }
  // One mistyped name leaves both lists with an odd one.
  const loose = unpaired('InterfaceWithoutNetwork', devices, networks)
  return loose.length > 0 ? loose : unpaired('NetworkWithoutInterface', networks, devices)
}

export function cloudInit(group: VmGroup): Outcome[] {
  const volume = rivalCloudInitVolume(machineOf(group))
  const field = group.instance.all('volumes.*').find((one) => one.at('name').text === volume)
  return volume && field
    ? [mistake(finding('CloudInitConflict', field.of, {volume}), field.at('name'), field)]
    : []
}

export function runStrategy({vm, instance}: VmGroup): Outcome[] {
  const [running, named, start] = [vm.at('running'), vm.at('runStrategy'), instance.at('startStrategy')]
  if (running.isUndecided || named.isUndecided) return []
  const spec = {running: running.isSet ? running.value === true : undefined, runStrategy: named.text}
  const built: VirtualMachine = {metadata: vm.of.key, spec}
  if (hasTwoRunStrategies(built)) return [mistake(finding('InvalidRunStrategy', vm.of, {}), running)]
  if (start.text === 'Paused')
    return [mistake(finding('VMNeverStarts', vm.of, {why: 'its startStrategy is Paused'}), start)]
  if (STARTS.test(runStrategyOf(built))) return []
  const why = named.text
    ? `its run strategy is ${named.text}${WAITS.test(named.text) ? '' : ', which KubeVirt does not know; mind the capitals'}`
    : running.isSet
      ? 'running is false'
      : 'it has no run strategy, which means Halted'
  return [mistake(finding('VMNeverStarts', vm.of, {why}), running.isSet ? running : named)]
}
