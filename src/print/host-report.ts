import type {Fate} from '../diagnose/hosts/fate.js'
import type {HostReport, VmOutcome, VmReport} from '../diagnose/hosts/report.js'
import {keyText} from '../model/object.js'
import {capitalized, counted, someOf} from '../model/text.js'
import {findingLines} from './check-report.js'
import {paragraph, printLines} from './describe-lines.js'
import {type Line, type LineOptions, MARKS} from './describe-tree.js'
import {type Format, isStructured, type Output} from './output.js'
import type {Paint, Tone} from './style.js'
import {type Column, renderTable} from './table.js'
import {oneLine} from './terminal-text.js'

const FATES: Readonly<Record<Fate, {readonly one: string; readonly some: string; readonly tone?: Tone}>> = {
  migrates: {one: 'migrates', some: 'migrate', tone: 'good'},
  restarts: {one: 'restarts', some: 'restart', tone: 'warn'},
  'stays-down': {one: 'stays down', some: 'stay down', tone: 'bad'},
  blocks: {one: 'blocks the drain', some: 'block the drain', tone: 'bad'},
  leaves: {one: 'is stopping', some: 'are stopping'},
  unknown: {one: 'is unknown', some: 'are unknown', tone: 'accent'},
}

function outcomeText({fate, isDrainedFirst}: VmOutcome): string {
  return `${isDrainedFirst ? 'drained, ' : ''}${FATES[fate].one}`
}

function disksText({drain, loss}: VmReport): string {
  if (drain.lostDisks.length > 0) return `loses ${someOf(drain.lostDisks)}`
  if (loss.lostDisks.length > 0) return `if lost, loses ${someOf(loss.lostDisks)}`
  return drain.fate === 'unknown' || loss.fate === 'unknown' ? '?' : 'kept'
}

function columnsFor({hosts}: HostReport): Column<VmReport>[] {
  return [
    {title: 'CLUSTER', cell: ({cluster}) => cluster ?? '(other)'},
    {title: 'VM', cell: (vm) => (vm.cluster ? vm.name : keyText(vm))},
    {title: 'ROLE', cell: (vm) => (vm.isControlPlane ? 'control plane' : vm.cluster ? 'worker' : '-')},
    {title: 'HOST', wide: hosts.length < 2, cell: ({host}) => host},
    {title: 'MIGRATABLE', wide: true, cell: ({isMigratable}) => (isMigratable ? 'yes' : 'no')},
    {title: 'EVICTION', wide: true, cell: ({evictionStrategy}) => evictionStrategy ?? '?'},
    {title: 'RUN', wide: true, cell: ({runStrategy}) => runStrategy ?? '-'},
    {title: 'IF DRAINED', cell: ({drain}) => outcomeText(drain), tone: ({drain}) => FATES[drain.fate].tone},
    {title: 'IF LOST', cell: ({loss}) => outcomeText(loss), tone: ({loss}) => FATES[loss.fate].tone},
    {title: 'DISKS', cell: disksText, tone: ({drain}) => (drain.lostDisks.length > 0 ? 'bad' : undefined)},
    {title: 'WHY', wide: true, cell: ({drain}) => capitalized(drain.why)},
  ]
}

function tally(outcomes: readonly VmOutcome[]): string {
  const parts = Object.entries(FATES).flatMap(([wanted, {one, some}]) => {
    const {length} = outcomes.filter(({fate}) => fate === wanted)
    return length > 0 ? counted(length, one, some) : []
  })
  const {length} = outcomes.filter(({lostDisks}) => lostDisks.length > 0)
  const disks = length > 0 ? `; ${counted(length, 'loses a disk', 'lose a disk')}` : ''
  return `of ${counted(outcomes.length, 'VM')}, ${parts.join(', ')}${disks}.`
}

function verdictLines({findings, complete, hosts, vms}: HostReport, options: LineOptions): Line[] {
  const names = someOf(
    hosts.map(({name}) => name),
    5,
  )
  const together = hosts.length > 1 ? ' together' : ''
  const [mark, text] =
    findings.length > 0
      ? [
          MARKS.blocked,
          `Needs a person before ${names} may be drained${together}: ${counted(findings.length, 'finding')}.`,
        ]
      : complete
        ? [
            MARKS.ready,
            `No findings: ${names} may be drained${together}.${vms.length > 0 ? '' : ' No VM runs there.'}`,
          ]
        : [MARKS.unknown, 'Cannot tell: no findings in what could be read.']
  return paragraph('  ', text, options, 'strong').map((line, at) =>
    at === 0 ? [mark, {text: ' '}, ...line.slice(1)] : line,
  )
}

export function hostLines(report: HostReport, options: LineOptions, paint: Paint): Line[] {
  const {vms, findings, suddenLoss} = report
  const notices = options.isBrief
    ? []
    : report.notices.flatMap((text) => paragraph('! ', text, options, 'warn'))
  const head = [...verdictLines(report, options), ...notices]
  if (vms.length === 0) return head
  const told = new Set(findings.map(({message}) => message))
  const besides = suddenLoss.map(({message}) => message).filter((message) => !told.has(message))
  const same = suddenLoss.length - besides.length
  if (same > 0) besides.push(`${counted(same, 'finding above holds', 'findings above hold')} for a loss too.`)
  const table = renderTable(columnsFor(report), vms, {paint, wide: options.unfold, width: options.width})
  return [
    ...head,
    [],
    ...table.split('\n').map((text) => [{text}]),
    [],
    ...paragraph('', `A planned drain: ${tally(vms.map(({drain}) => drain))}`, options, 'strong'),
    ...findings.flatMap((finding) => [[], ...findingLines(finding, options)]),
    [],
    ...paragraph('', `A sudden loss: ${tally(vms.map(({loss}) => loss))}`, options, 'strong'),
    ...besides.flatMap((message) => paragraph('  - ', message, options)),
  ]
}

export function printHostReport(output: Output, report: HostReport, format: Format): void {
  const options = {width: output.width, now: new Date(), isBrief: true, unfold: format === 'wide'}
  if (isStructured(format)) output.document(report, format)
  else printLines(output, hostLines(report, options, output.paint))
  for (const notice of report.notices) output.notice(oneLine(notice), 'warn')
}
