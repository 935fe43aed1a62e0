import type {CheckFinding, CheckReport} from '../diagnose/check-report.js'
import {keyText} from '../model/object.js'
import {counted} from '../model/text.js'
import {paragraph, printLines} from './describe-lines.js'
import {type Line, type LineOptions, MARKS, nameOf} from './describe-tree.js'
import {type Format, isStructured, type Output} from './output.js'
import {oneLine} from './terminal-text.js'

/** `FILE:LINE` stands as editors and terminals know it, so that a click opens it. */
export function findingLines(finding: CheckFinding, options: LineOptions): Line[] {
  const {reason, severity, message, next, at, file, line} = finding
  const where = file === undefined ? nameOf(at) : oneLine(line === undefined ? file : `${file}:${line}`)
  const isCommand = next.startsWith('kubectl ')
  return [
    [MARKS[severity], {text: ` ${reason}`, tone: 'strong'}, {text: `: ${where}`}],
    ...paragraph('  ', message, options),
    ...paragraph('  at    ', `${at.kind} ${keyText(at)}, on the ${at.cluster} cluster`, options),
    ...paragraph('  next  ', next, isCommand && options.isBrief ? {now: options.now} : options, 'accent'),
  ]
}

export function checkVerdictLine({findings, complete}: CheckReport): Line {
  const blocked = findings.filter(({severity}) => severity === 'blocked').length
  const count = counted(findings.length, 'finding')
  if (blocked > 0) {
    const text = blocked < findings.length ? `${blocked} of ${count}.` : `${count}.`
    return [MARKS.blocked, {text: ' Needs a person: ', tone: 'strong'}, {text}]
  }
  if (findings.length > 0)
    return [MARKS.waiting, {text: ` Nothing is blocked, with ${count}.`, tone: 'strong'}]
  return complete
    ? [MARKS.ready, {text: ' No findings.', tone: 'good'}]
    : [MARKS.unknown, {text: ' Cannot tell: ', tone: 'strong'}, {text: 'no findings in what could be read.'}]
}

/** JSON holds the whole report, with whatever a form of `check` adds to it. In text, `body` shows that. */
export function printCheck(
  output: Output,
  report: CheckReport,
  format: Format,
  body: readonly Line[] = [],
): void {
  if (isStructured(format)) {
    output.document(report, format)
  } else {
    const options = {width: output.width, now: new Date(), isBrief: true}
    printLines(output, [
      checkVerdictLine(report),
      ...(body.length > 0 ? [[], ...body] : []),
      ...report.findings.flatMap((finding) => [[], ...findingLines(finding, options)]),
    ])
  }
  for (const notice of report.notices) output.notice(oneLine(notice), 'warn')
}
