import type {Client} from '../kube/client.js'
import {isApiError} from '../kube/errors.js'
import {explain, Failure} from '../model/failure.js'
import {isSameConnection, type Member, Members} from '../model/kubesphere.js'
import {isDeleting, keyOf} from '../model/object.js'
import {keepsNotReady, statusPatch} from './member-status.js'
import {isAvailable, isNetworkFailure, type Probed} from './result.js'

const MOST_CONFLICTS = 5

export interface Writes {
  /** The members whose status changed. */
  readonly written: readonly string[]
  /** Those that Kubernetes would call ready, and whose `Ready` stays False as KubeSphere wrote it. */
  readonly keptNotReady: readonly string[]
  readonly errors: readonly string[]
  /** Nothing was written, because the fault is more likely in our own network. */
  readonly isWithheld: boolean
}

export interface WriterOptions {
  /** Failures in a row before one is written. */
  readonly threshold: number
  beforeFirstWrite(): void
}

/** Records results on KubeSphere's Cluster objects. */
export class StatusWriter {
  private readonly failures = new Map<string, number>()
  private hasWritten = false

  constructor(
    private readonly client: Client,
    private readonly options: WriterOptions,
  ) {}

  /** `isWholeRound` is false for a few members alone, whose network failures cannot be compared with the rest. */
  async write(probes: readonly Probed[], isWholeRound: boolean, signal: AbortSignal): Promise<Writes> {
    const members = probes.flatMap((probed) =>
      probed.target.member ? {member: probed.target.member, probed} : [],
    )
    const results = members.map(({probed}) => probed.result)
    const lost = results.filter(isNetworkFailure).length
    if (isWholeRound && lost > 1 && results.every(({latencyMs}) => latencyMs === null)) {
      return {written: [], keptNotReady: [], errors: [], isWithheld: true}
    }
    const written: string[] = []
    const errors: string[] = []
    const due = members.filter(
      ({probed}) => (isWholeRound || !isNetworkFailure(probed.result)) && this.isBelieved(probed),
    )
    await Promise.all(
      due.map(async ({member, probed}) => {
        try {
          if (await this.record(member, probed, signal)) written.push(member.metadata.name)
        } catch (error) {
          if (!(error instanceof Failure)) throw error
          errors.push(explain(error))
        }
      }),
    )
    const keptNotReady = due
      .filter(({member, probed}) => isAvailable(probed.result.cause) && keepsNotReady(member, probed))
      .map(({member}) => member.metadata.name)
    return {written: written.sort(), keptNotReady: keptNotReady.sort(), errors, isWithheld: false}
  }

  forget(member: Member): void {
    this.failures.delete(member.metadata.name)
  }

  private isBelieved({result: {name, cause}}: Probed): boolean {
    if (isAvailable(cause) !== false) {
      this.failures.delete(name)
      return true
    }
    const failures = (this.failures.get(name) ?? 0) + 1
    this.failures.set(name, failures)
    return failures >= this.options.threshold
  }

  /** The list of conditions is replaced whole, so it is written only over the version that it was made from. */
  private async record(asProbed: Member, probed: Probed, signal: AbortSignal): Promise<boolean> {
    let member: Member | undefined = asProbed
    for (
      let conflicts = 0;
      member && isSameConnection(member, asProbed) && !isDeleting(member);
      conflicts++
    ) {
      const patch = statusPatch(member, probed, new Date())
      if (!patch) break
      if (!this.hasWritten) this.options.beforeFirstWrite()
      this.hasWritten = true
      try {
        const metadata = {resourceVersion: member.metadata.resourceVersion}
        await this.client.patch(Members, keyOf(member), {...patch, metadata}, {signal})
        return true
      } catch (error) {
        if (!isApiError(error, 'conflict', 'not-found') || conflicts === MOST_CONFLICTS) throw error
        member = await this.client.get(Members, keyOf(asProbed), {signal})
      }
    }
    return false
  }
}
