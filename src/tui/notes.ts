// The prose around the table.

import {formatDuration} from '../model/duration.js'
import {keyText} from '../model/object.js'
import {someOf} from '../model/text.js'
import {oneLine} from '../print/terminal-text.js'
import {
  type ClusterRow,
  HEALTHS,
  isHostRow,
  isObjectRow,
  type Row,
  type WatchRow,
} from '../services/top/rows.js'
import {ageText, HEALTH, scopeText} from './columns.js'
import type {ViewProps} from './components/app.js'
import type {ListState} from './hooks/use-list.js'
import {paragraph} from './text.js'

const number = (count: number): string => String(count).replace(/\B(?=(\d{3})+$)/g, ',')

/** `rows` are those that the filter leaves. */
export function summaryText(
  {view, snapshot, paint}: ViewProps,
  rows: readonly Row[],
  list: ListState,
): string {
  const {state, isJoining, rows: all} = snapshot
  const unwell = rows.filter(({health}) => health !== 'ok')
  const part = rows.length < all.length ? `${number(rows.length)} of ` : ''
  const noun = all.length === 1 ? view.replace(/(?<=ch)es$|s$/, '') : view
  const parts = [
    (state === 'ready' || all.length > 0) && `${part}${number(all.length)} ${noun}`,
    state === 'loading' && paint('warn', 'loading'),
    state === 'ready' && isJoining && paint('dim', 'reading VMs'),
    ...HEALTHS.map((health) => {
      const {length} = unwell.filter((row) => row.health === health)
      return length > 0 && paint(HEALTH[health].tone, `${HEALTH[health].mark} ${number(length)} ${health}`)
    }),
    list.within && paint('accent', oneLine(`in ${list.within.name}`)),
    list.filter && paint('accent', oneLine(`/${list.filter}`)),
  ]
  return parts.filter(Boolean).join(' · ')
}

/** Names a row in full, where a narrow screen leaves columns out. */
function placeText(row: Row, probeIntervalMs = 0): string {
  if (isHostRow(row)) {
    const {name, infra, tenants} = row
    return `Host ${name}${infra ? ` on ${infra}` : ''}${tenants.length > 0 ? `, with ${someOf(tenants, 5)}` : ''}`
  }
  if (!isObjectRow(row)) {
    const {name, role, cluster, namespace} = row as WatchRow
    return `${name}${namespace ? ` in ${namespace}` : ''}, on ${role} ${cluster ?? 'cluster'}`
  }
  const {kind, cluster, probedAt, infra} = row as ClusterRow
  const time = probedAt && new Date(probedAt).toTimeString().slice(0, 8)
  const probed = time && `probed at ${time} and every ${formatDuration(probeIntervalMs)}`
  const parts = [
    `${kind} ${keyText(row)}`,
    kind !== 'Cluster' && `of cluster ${cluster}`,
    infra && `on ${infra}`,
    probed,
  ]
  return parts.filter(Boolean).join(', ')
}

/** The row's name, cause and next step. Where those take more than `height`, the message gives way. */
export function detailLines({store, snapshot, paint, width}: ViewProps, row: Row, height: number): string[] {
  const place = paint('dim', oneLine(`── ${placeText(row, snapshot.probeIntervalMs)}`))
  if (!row.waitsFor) return [place]
  const {reason, message, since, next} = row.waitsFor
  const rest = '… Enter shows all.'
  const step = next ? paragraph(`Next: ${next}`, width, height - 2, rest) : []
  const cause = `${since ? `For ${ageText(since, store.now())}, ` : ''}${reason}: ${message}`
  const lines = paragraph(cause, width, height - 1 - step.length, rest)
  const {tone} = HEALTH[row.health]
  return [place, ...lines.map((line) => paint(tone, line)), ...step].slice(-height)
}

/** Stands where there is no row to show, and says why. */
export function placeholderLines(
  {store, actions, view, snapshot, paint, width}: ViewProps,
  height: number,
): string[] {
  const {rows, state, problem} = snapshot
  const why = problem ? paragraph(problem, width - 4, height - 2) : []
  // Files are read once, and cannot be probed either.
  const retry = actions.probe ? [paint('dim', 'Trying again.')] : []
  if (state === 'failed') return [paint('bad', `✗ Cannot read the ${view}`), ...why, ...retry]
  if (state === 'loading') return [`Loading the ${view}…`, ...why]
  if (rows.length > 0) return ['Nothing matches.', paint('dim', 'Esc shows every row again.')]
  const elsewhere = paint('dim', store.scope ? '0 looks everywhere; n chooses.' : '')
  return [`No ${view} in ${scopeText(store.scope)}.`, ...why, elsewhere]
}
