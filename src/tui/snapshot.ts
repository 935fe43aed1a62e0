import {type Format, isStructured, type Output} from '../print/output.js'
import type {ViewName} from '../services/top/rows.js'
import type {Printout} from '../services/top/session.js'
import {columnsOf, NONE, scopeText} from './columns.js'

export function printSnapshot(output: Output, view: ViewName, snapshot: Printout, format: Format): void {
  const {rows, scope, notices, time: now} = snapshot
  output.progress()
  if (isStructured(format)) {
    const items = rows.map(({id: _, waitsFor = null, ...row}) => ({...row, waitsFor}))
    output.document({items}, format)
  } else if (rows.length === 0) {
    output.notice(`No ${view} in ${scopeText(scope)}.`)
  } else {
    const columns = columnsOf(view, scope === undefined).filter(
      (column) => !column.isSparse || rows.some((row) => column.cell(row, now) !== NONE),
    )
    output.table(columns, rows, format)
  }
  for (const notice of notices) output.notice(notice, 'warn')
}
