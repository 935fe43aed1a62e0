import type {Focus} from '../fleet/describe.js'
import type {Orphan, OrphanReport} from '../fleet/orphans.js'
import type {Description} from '../fleet/tree.js'
import {counted} from '../model/text.js'
import {ageOf, descriptionLines} from './describe-lines.js'
import {type Format, isStructured, type Output} from './output.js'
import type {Column} from './table.js'

function verdictOf({blockers}: Description): string {
  const count = (wanted: string): number => blockers.filter(({severity}) => severity === wanted).length
  const parts = [
    count('blocked') && counted(count('blocked'), 'needs a person', 'need a person'),
    count('unknown') && `${count('unknown')} cannot be seen from here`,
    count('waiting') && counted(count('waiting'), 'is waiting', 'are waiting'),
  ]
  return blockers.length === 0
    ? 'No blockers.'
    : `${counted(blockers.length, 'blocker')}: ${parts.filter(Boolean).join(', ')}.`
}

export function printDescription(
  output: Output,
  description: Description,
  focus: Focus,
  format: Format,
): void {
  const {tree, blockers, notices} = description
  if (isStructured(format)) {
    const entries = blockers.map((blocker) => ({
      ...blocker,
      machine: blocker.machine ?? null,
      since: blocker.since ?? null,
    }))
    output.document({tree, blockers: entries, notices}, format)
  } else if (tree.length === 0) {
    const which = focus.kind === 'Namespace' && focus.selector ? 'clusters with those labels' : 'clusters'
    output.notice(
      `No ${which} in ${focus.namespace ? `namespace ${focus.namespace}. Use -A for all namespaces` : 'any namespace'}.`,
    )
    return
  } else {
    const options = {width: output.width, now: new Date(), unfold: format === 'wide', isBrief: true}
    const lines = descriptionLines({...description, notices: []}, options)
    const painted = lines.map((line) =>
      line
        .map(({text, tone}) => output.paint(tone, text))
        .join('')
        .trimEnd(),
    )
    output.print(
      [...painted, '', output.paint(blockers.length > 0 ? 'strong' : 'good', verdictOf(description))].join(
        '\n',
      ),
    )
  }
  for (const notice of notices) output.notice(notice, 'warn')
}

const ORPHAN_COLUMNS: readonly Column<Orphan>[] = [
  {title: 'KIND', cell: ({kind}) => kind},
  {title: 'NAMESPACE', cell: ({namespace}) => namespace ?? ''},
  {title: 'NAME', cell: ({name}) => name},
  {title: 'AGE', cell: ({createdAt}, now) => ageOf(createdAt, now) ?? ''},
  {title: 'INFRA SECRET', wide: true, cell: ({infraSecret}) => infraSecret ?? '(central)'},
  {title: 'WHY', cell: ({message}) => message},
]

export function printOrphans(output: Output, report: OrphanReport, format: Format): void {
  const {orphans, searched, gaps} = report
  if (isStructured(format)) {
    output.document(report, format)
  } else {
    if (orphans.length > 0) output.table(ORPHAN_COLUMNS, orphans, format)
    else output.print(gaps.length > 0 ? 'No orphans in what could be read.' : 'No orphans.')
    for (const site of searched) output.notice(`Searched ${site}.`, 'dim')
    if (orphans[0]) {
      output.notice(
        'Nothing was deleted. Another management cluster may own these, so look before you delete:',
      )
      output.notice(`  ${orphans[0].next}`, 'accent')
    }
  }
  for (const gap of gaps) output.notice(gap, 'warn')
}
