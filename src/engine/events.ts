import {USER_AGENT} from '../kube/api-server.js'
import type {Client, WriteOptions} from '../kube/client.js'
import {isApiError} from '../kube/errors.js'
import type {Action} from '../model/action.js'
import {type Event, Events} from '../model/core.js'
import {Failure} from '../model/failure.js'
import {type KubeObject, keyText, timestamp} from '../model/object.js'

const REASONS: Partial<Record<Action['verb'], string>> = {
  create: 'Created',
  delete: 'Deleted',
  evict: 'Evicted',
  restart: 'Restarted',
}
const LONGEST_NAME_PREFIX = 200

/** Leaves a Kubernetes Event on the reconciled object for what was created, deleted or drained for it. */
export class EventRecorder {
  private readonly forbiddenIn = new Set<string | undefined>()
  private sequence = 0

  constructor(
    private readonly management: Client,
    private readonly notice: (text: string) => void,
  ) {}

  /** A write that was made stays made, so failing to record it is no failure. */
  async record(subject: KubeObject, action: Action, now: Date, options: WriteOptions): Promise<void> {
    const {namespace, name, uid} = subject.metadata
    const reason = action.event ?? REASONS[action.verb]
    if (!reason || this.forbiddenIn.has(namespace)) return
    const prefix = name.slice(0, LONGEST_NAME_PREFIX).replace(/[.-]+$/, '')
    const event: Event = {
      metadata: {namespace, name: `${prefix}.${now.getTime().toString(16)}${(this.sequence++).toString(16)}`},
      involvedObject: {apiVersion: subject.apiVersion, kind: subject.kind, namespace, name, uid},
      type: 'Normal',
      reason,
      message: `${reason} ${action.resource.kind} ${keyText(action.key)} on the ${action.cluster.role} cluster: ${action.why}`,
      count: 1,
      firstTimestamp: timestamp(now),
      lastTimestamp: timestamp(now),
      source: {component: USER_AGENT},
      reportingComponent: USER_AGENT,
    }
    try {
      await this.management.create(Events, event, options)
    } catch (error) {
      if (!(error instanceof Failure)) throw error
      if (!isApiError(error, 'forbidden') || this.forbiddenIn.has(namespace)) return
      this.forbiddenIn.add(namespace)
      this.notice(`No Events are recorded in namespace ${namespace}. ${error.message}`)
    }
  }
}
