import type {ClusterStatus} from '../services/sandbox.js'
import type {FaultRow, Injection} from '../services/sandbox-fault.js'
import type {Column} from './table.js'
import {oneLine} from './terminal-text.js'

export const STATUS_COLUMNS: readonly Column<ClusterStatus>[] = [
  {title: 'CLUSTER', cell: ({role}) => role},
  {title: 'CONTEXT', cell: ({context}) => context},
  {title: 'SERVER', cell: ({server}) => server},
  {title: 'STATUS', cell: ({message}) => message ?? 'ready', tone: ({ready}) => (ready ? 'good' : 'bad')},
]

export const FAULT_COLUMNS: readonly Column<FaultRow>[] = [
  {title: 'NAMESPACE', cell: ({namespace}) => namespace ?? '-'},
  {title: 'MACHINE', cell: ({name}) => name},
  {title: 'VM', cell: ({status}) => status ?? '-'},
  {
    title: 'FAULTS',
    cell: ({faults}) => faults.join(', ') || '-',
    tone: ({faults}) => (faults.length > 0 ? 'warn' : undefined),
  },
  {title: 'HOST', cell: ({host}) => host ?? '-'},
]

export function injectionText({name, host, faults, restarted, evicted}: Injection): string {
  const state = faults.length > 0 ? `now has ${faults.join(', ')}` : 'has no faults'
  const outage = faults.includes('host-down') ? ` Every VM on ${host} is cut off.` : ''
  return oneLine(
    `${name} ${state}.${outage}${evicted ? ' Its VM is evicted.' : ''}${restarted ? ' Its VM restarts.' : ''}`,
  )
}

/** For `eval`, in any POSIX shell. */
export function exportLine(kubeconfig: string): string {
  return `export KUBECONFIG='${kubeconfig.replaceAll("'", "'\\''")}'`
}

type Suggestion = readonly [command: string, purpose: string]

export const FIRST_STEPS: readonly Suggestion[] = [
  ['reconcile --dry-run', 'what cluster blue needs, and why'],
  ['reconcile --wait', 'take its machines from nothing to ready'],
]

export const THINGS_TO_FIND: readonly Suggestion[] = [
  ['probe -A', 'find the cluster that is down'],
  ['why green', 'learn why a machine is stuck'],
  ['why amber', 'follow three machines to one dead host'],
  ['check host/host-1', 'learn what draining a host would cost'],
  ['top -A', 'watch the whole fleet, live'],
  ['why -A --watch', 'hear of each blocker as it begins and ends'],
  ['sandbox fault --help', 'break something yourself'],
]

export function suggestionLines(suggestions: readonly Suggestion[]): string {
  const width = Math.max(...suggestions.map(([command]) => command.length))
  return suggestions
    .map(([command, purpose]) => `  kubectl capk ${command.padEnd(width)}  # ${purpose}`)
    .join('\n')
}
