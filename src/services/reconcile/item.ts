// What `reconcile -o json` prints, and what the library returns.
import type {Action} from '../../model/action.js'
import type {ClusterRole} from '../../model/cluster-ref.js'

export type ItemOutcome = 'settled' | 'waiting' | 'paused' | 'refused' | 'failed'

export interface ActionItem {
  readonly verb: Action['verb']
  readonly cluster: ClusterRole
  readonly kind: string
  readonly namespace?: string
  readonly name: string
  readonly subresource?: string
  readonly why: string
  readonly disruptive?: true
  /** In a dry run: it follows from earlier writes that were only planned. */
  readonly projected?: true
}

export interface Item {
  readonly reconciler: string
  readonly kind: string
  readonly namespace?: string
  readonly name: string
  readonly outcome: ItemOutcome
  readonly reason: string
  readonly message: string
  readonly actions: readonly ActionItem[]
}
