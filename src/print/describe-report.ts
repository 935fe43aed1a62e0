import type {Subject} from '../diagnose/describe.js'
import type {Blocker, Description} from '../diagnose/description.js'
import type {Orphan, OrphanReport} from '../fleet/orphans/search.js'
import {ageOf, descriptionLines, printLines} from './describe-lines.js'
import {type Format, isStructured, type Output} from './output.js'
import type {Column} from './table.js'

/** JSON has a null where a field does not apply. */
export function blockerEntry(blocker: Omit<Blocker, 'cause'>): object {
  return {...blocker, machine: blocker.machine ?? null, since: blocker.since ?? null}
}

export function printDescription(
  output: Output,
  description: Description,
  subject: Subject,
  format: Format,
): void {
  const {tree, blockers, notices} = description
  if (isStructured(format)) {
    output.document({tree, blockers: blockers.map(blockerEntry), notices}, format)
  } else if (tree.length === 0) {
    const {namespace, selector} = 'key' in subject ? {...subject.key, selector: undefined} : subject
    const which = selector ? 'clusters with those labels' : 'clusters'
    output.notice(
      `No ${which} in ${namespace ? `namespace ${namespace}. Use -A for all namespaces` : 'any namespace'}.`,
    )
  } else {
    const options = {
      width: output.width,
      now: new Date(description.time.getTime()),
      unfold: format === 'wide',
      isBrief: true,
    }
    printLines(output, descriptionLines(description, options))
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
  const {orphans, unproved, searched, gaps} = report
  if (isStructured(format)) {
    output.document(report, format)
  } else {
    if (orphans.length > 0) output.table(ORPHAN_COLUMNS, orphans, format)
    else
      output.print(
        unproved.length > 0
          ? 'No proved orphans.'
          : gaps.length > 0
            ? 'No orphans in what could be read.'
            : 'No orphans.',
      )
    if (unproved.length > 0) {
      output.print(
        '\nUnproved, since another management cluster that shares the infra namespace may own them:',
      )
      output.table(ORPHAN_COLUMNS, unproved, format)
    }
    for (const site of searched) output.notice(`Searched ${site}.`, 'dim')
    const first = orphans[0] ?? unproved[0]
    if (first) {
      output.notice('Nothing was deleted. Look before you delete:')
      output.notice(`  ${first.next}`, 'accent')
    }
  }
  for (const gap of gaps) output.notice(gap, 'warn')
}
