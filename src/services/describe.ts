import {Commands} from '../diagnose/commands.js'
import {describe as describeSubject, type Subject} from '../diagnose/describe.js'
import {type Description, exitOf} from '../diagnose/description.js'
import {findOrphans, type OrphanReport} from '../fleet/orphans/search.js'
import {unlessAborted} from '../kube/abort.js'
import {Exit, type ExitCode} from '../model/failure.js'
import {secretKeyOf} from './arguments.js'
import {kubectlFlagsOf, resolveConnection} from './connection.js'
import {openClusters, type SourceRequest, withSource} from './fleet-source.js'
import {focusOf, isReadByName, type SubjectRequest, subjectOf} from './subject.js'

export interface DescribeRequest extends SourceRequest, SubjectRequest {
  readonly stuckAfterMs?: number
}

export function describe(
  request: DescribeRequest,
  signal: AbortSignal,
): Promise<{description: Description; subject: Subject; exit: ExitCode}> {
  const focus = focusOf(request)
  const options = {
    stuckAfterMs: request.stuckAfterMs,
    kubectlFlags: kubectlFlagsOf(request.connection),
    settled: new Map(),
  }
  return withSource({...request, byName: isReadByName(focus)}, signal, async (open) => {
    const subject = await subjectOf(focus, request, open)
    const description = await open.settle(() => describeSubject(open.source, subject, options))
    return {description, subject, exit: exitOf(description.blockers)}
  })
}

export async function listOrphans(
  request: SourceRequest & {readonly infraSecrets: readonly string[]},
  signal: AbortSignal,
): Promise<{report: OrphanReport; exit: ExitCode}> {
  const connection = resolveConnection(request.connection)
  const infraSecrets = request.infraSecrets.map((text) => secretKeyOf(text, connection.namespace))
  const commands = new Commands(kubectlFlagsOf(request.connection))
  const source = openClusters(request, connection)
  try {
    const search = findOrphans(source, {
      namespace: connection.scope,
      infraSecrets,
      signal,
      commandFor: (object, providers) => commands.describeStray(object, providers),
    })
    const report = await unlessAborted(search, signal)
    const isUnsure = report.gaps.length + report.unproved.length > 0
    return {report, exit: report.orphans.length > 0 ? Exit.failed : isUnsure ? Exit.unsettled : Exit.ok}
  } finally {
    source.close()
  }
}
