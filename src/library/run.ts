import {WarningLog} from '../kube/warnings.js'
import {LONGEST_TIMER_MS} from '../model/duration.js'
import {BadInput} from '../model/failure.js'
import {isRecord} from '../model/object.js'
import type {Item} from '../services/reconcile/item.js'
import {reconcile as run} from '../services/reconcile/run.js'
import {RECONCILERS} from './built-in.js'
import {Reconciler} from './reconciler.js'

/** Each option means what the flag of that name means to `kubectl capk reconcile`. */
export interface ReconcileOptions {
  /** By default, `RECONCILERS`. */
  readonly reconcilers?: readonly Reconciler[]
  /** A path, or a `KubeConfig` of @kubernetes/client-node, which need not be installed. */
  readonly kubeconfig?: string | {exportConfig(): string}
  readonly context?: string
  readonly namespace?: string
  readonly allNamespaces?: boolean
  readonly route?: 'auto' | 'direct' | 'tunnel'
  /** The command's arguments, such as `cluster/blue`. None means everything in the namespace. */
  readonly objects?: readonly string[]
  readonly selector?: string
  /** `once`, the default, stops at the first outside wait; `wait`, when all is settled; `watch`, on `signal`. */
  readonly mode?: 'once' | 'wait' | 'watch'
  /** For `wait`. By default ten minutes; 0 for no limit. */
  readonly timeoutMs?: number
  readonly syncPeriodMs?: number
  readonly dryRun?: boolean
  readonly force?: boolean
  readonly allowDisruption?: boolean
  readonly allowQuorumLoss?: boolean
  readonly maxDisruptions?: number
  readonly leaderElect?: boolean
  readonly leaseNamespace?: string
  /** Ends the run in order: writes stop, and a Lease is released. */
  readonly signal?: AbortSignal
  /** What the command says on stderr. */
  onNotice?(text: string): void
  /** A pass wrote something, or changed where its object stands. */
  onItem?(item: Item): void
  /** In `watch` mode, once every object has had its first pass. */
  onWatching?(): void
}

type Rule = readonly [expected: string, holds: (value: unknown) => boolean]

const ofType = (type: string): Rule => [`a ${type}`, (value) => typeof value === type]
const oneOf = (...words: unknown[]): Rule => [`one of ${words.join(', ')}`, (value) => words.includes(value)]
const from = (least: number): Rule => [
  `a whole number from ${least} to ${LONGEST_TIMER_MS}`,
  (value) => Number.isInteger(value) && Number(value) >= least && Number(value) <= LONGEST_TIMER_MS,
]

/** JavaScript callers have no compiler, and a mistyped `dryrun` must not become a real run. */
const RULES: Readonly<Record<keyof ReconcileOptions, Rule>> = {
  reconcilers: ['a list that is not empty', (value) => Array.isArray(value) && value.length > 0],
  kubeconfig: [
    "a path or client-node's KubeConfig",
    (value) => typeof value === 'string' || (isRecord(value) && typeof value.exportConfig === 'function'),
  ],
  context: ofType('string'),
  namespace: ofType('string'),
  allNamespaces: ofType('boolean'),
  route: oneOf('auto', 'direct', 'tunnel'),
  objects: ['a list of strings', (value) => Array.isArray(value) && value.every(ofType('string')[1])],
  selector: ofType('string'),
  mode: oneOf('once', 'wait', 'watch'),
  timeoutMs: from(0),
  syncPeriodMs: from(1),
  dryRun: ofType('boolean'),
  force: ofType('boolean'),
  allowDisruption: ofType('boolean'),
  allowQuorumLoss: ofType('boolean'),
  maxDisruptions: from(0),
  leaderElect: ofType('boolean'),
  leaseNamespace: ofType('string'),
  signal: ['an AbortSignal', (value) => value instanceof AbortSignal],
  onNotice: ofType('function'),
  onItem: ofType('function'),
  onWatching: ofType('function'),
}

function checkEach(options: ReconcileOptions): void {
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(RULES, name))
      throw new BadInput(`There is no option "${name}".`, `Use ${Object.keys(RULES).join(', ')}.`)
    const [expected, holds] = RULES[name as keyof ReconcileOptions]
    if (value !== undefined && !holds(value)) throw new BadInput(`The option "${name}" must be ${expected}.`)
  }
}

function checkTogether({
  reconcilers = RECONCILERS,
  mode = 'once',
  dryRun,
  leaderElect,
}: ReconcileOptions): void {
  const names = reconcilers.map((reconciler) => Reconciler.open(reconciler).name)
  const repeated = names.find((name, at) => names.indexOf(name) !== at)
  if (repeated) throw new BadInput(`Two reconcilers are named "${repeated}".`, 'Give each once.')
  if (dryRun && mode !== 'once') throw new BadInput(`A dry run cannot ${mode}.`, 'Leave out "mode".')
  if (leaderElect && mode !== 'watch') throw new BadInput('"leaderElect" needs the mode "watch".')
}

/** Runs reconcilers as `kubectl capk reconcile` does, behind the same guards, and gives where each object stands. */
export async function reconcile(options: ReconcileOptions = {}): Promise<Item[]> {
  checkEach(options)
  checkTogether(options)
  const {signal = new AbortController().signal, onNotice = () => {}, onItem, onWatching, ...rest} = options
  const {kubeconfig, reconcilers = RECONCILERS, objects = [], mode = 'once', timeoutMs = 600_000} = rest
  const warnings = new WarningLog(onNotice)
  const request = {
    onWarning: (text: string) => warnings.add(text),
    ...{...rest, objects, mode, timeoutMs, env: process.env},
    kubeconfig: typeof kubeconfig === 'string' ? kubeconfig : undefined,
    exportedKubeconfig: typeof kubeconfig === 'object' ? kubeconfig.exportConfig() : undefined,
    reconcilers: reconcilers.map(Reconciler.open),
  }
  return run(request, {notice: onNotice, onItem, onWatching}, signal)
}
