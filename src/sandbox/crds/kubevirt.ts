import type {CustomResourceDefinition} from '../../model/core.js'
import {anything, define, openRecord} from './schema.js'

const READY = ".status.conditions[?(@.type=='Ready')].status"

export function kubevirtCrds(): CustomResourceDefinition[] {
  const common = {group: 'kubevirt.io', version: 'v1', categories: ['all'], status: anything}
  return [
    define({
      ...common,
      kind: 'VirtualMachine',
      shortNames: ['vm', 'vms'],
      spec: openRecord({template: anything}, 'template'),
      columns: {Status: '.status.printableStatus', Ready: READY},
    }),
    define({
      ...common,
      kind: 'VirtualMachineInstance',
      shortNames: ['vmi', 'vmis'],
      subresources: {},
      columns: {
        Phase: '.status.phase',
        IP: '.status.interfaces[0].ipAddress',
        NodeName: '.status.nodeName',
        Ready: READY,
      },
    }),
    define({
      ...common,
      group: 'cdi.kubevirt.io',
      version: 'v1beta1',
      kind: 'DataVolume',
      shortNames: ['dv', 'dvs'],
      columns: {Phase: '.status.phase', Progress: '.status.progress'},
    }),
  ]
}
