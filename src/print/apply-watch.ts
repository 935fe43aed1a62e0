import type {Report} from '../apply/report.js'
import {isChange} from '../apply/step.js'
import type {Counts} from '../apply/watching/controller.js'
import {counted} from '../model/text.js'
import {printConclusion, printItems} from './apply-report.js'
import {type Format, isStructured, type Output} from './output.js'

/** Prints a controller's passes as they end. */
export class PassPrinter {
  readonly counts: Counts = {events: 0, dropped: 0, passes: 0}
  private lastTrouble = ''

  constructor(
    private readonly output: Output,
    private readonly format: Format,
  ) {}

  pass(report: Report, cause: string, isRoutine: boolean): void {
    const {output, format, counts} = this
    output.progress()
    const trouble = JSON.stringify([
      report.problems,
      report.refusals,
      report.items.filter(({message}) => message),
    ])
    const isRepeat = isRoutine && trouble === this.lastTrouble && !report.items.some(isChange)
    this.lastTrouble = trouble
    if (isRepeat) return
    const time = new Date()
    output.notice(
      `${time.toTimeString().slice(0, 8)} Pass ${counts.passes}, after: ${cause}. ${this.eventsText()}.`,
      'dim',
    )
    if (isStructured(format)) output.entry({time, type: 'PASS', cause, counts, ...report}, format)
    else printItems(output, report, {format, brief: counts.passes > 1})
    printConclusion(output, report)
  }

  trouble(message: string): void {
    this.output.progress()
    this.output.notice(message, 'warn')
  }

  summary(): void {
    const {output, format, counts} = this
    if (counts.passes === 0) return
    if (isStructured(format)) output.entry({time: new Date(), type: 'SUMMARY', counts, items: []}, format)
    output.notice(`Stopped after ${counted(counts.passes, 'pass', 'passes')}. ${this.eventsText()}.`)
  }

  private eventsText(): string {
    return `${counted(this.counts.events, 'event')} seen, ${this.counts.dropped} dropped`
  }
}
