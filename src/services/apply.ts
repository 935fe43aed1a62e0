import {randomUUID} from 'node:crypto'
import {hostname} from 'node:os'
import {setTimeout as sleep} from 'node:timers/promises'
import {REQUESTS_AT_ONCE} from '../apply/concurrency.js'
import type {Context, Policy} from '../apply/context.js'
import {type Input, InputLoader, type InputOptions} from '../apply/input/load.js'
import {nameSet} from '../apply/inventory.js'
import {type Pass, runPass} from '../apply/pass.js'
import type {Report} from '../apply/report.js'
import {ServerWarnings} from '../apply/server-warnings.js'
import {readAhead, type Start} from '../apply/start.js'
import type {ControllerOptions, Counts} from '../apply/watching/controller.js'
import {Client} from '../kube/client.js'
import {type Catalog, inAnyVersion} from '../kube/discovery.js'
import {BadInput} from '../model/failure.js'
import {parseObjectArguments} from './arguments.js'
import {type ConnectionRequest, connectionText, resolveConnection} from './connection.js'

export interface ApplyRequest {
  readonly connection: ConnectionRequest
  readonly input: Omit<InputOptions, 'namespace' | 'configMap' | 'prune'>
  readonly configMap?: {readonly name: string} | {readonly provider: string}
  readonly policy: Omit<Policy, 'owner'>
  readonly setName?: string
  /** `TYPE/NAME`. */
  readonly owner?: string
  readonly waitMs?: number
  readonly signal: AbortSignal
  notice(text: string, isWarning: boolean): void
  readonly progress: Context['progress']
}

type WatchRequest = ApplyRequest &
  Pick<ControllerOptions, 'syncPeriodMs' | 'onPass' | 'onWatching' | 'onTrouble'> & {
    /** Kept up to date while it runs. */
    readonly counts: Counts
  }

/** Enough for a near server's first answers. A silent one must not hold up the faults of the input. */
const HEAD_START_MS = 100

/** What a single run and a controller share: one connection, one source and one set. */
class Session {
  readonly client: Client
  readonly sources: InputOptions
  private readonly loader: InputLoader
  private readonly destination: string
  private readonly told = new Set<string>()
  private readonly warnings = new ServerWarnings()
  private hasPassed = false
  private ahead?: {readonly setName: string; readonly start: Promise<Start>}

  constructor(
    private readonly request: ApplyRequest,
    private readonly isWatching = false,
  ) {
    const {policy, configMap, signal} = request
    const connection = resolveConnection(request.connection)
    const {namespace} = connection
    this.destination = connectionText(connection)
    this.client = new Client(connection.endpoint, {
      ...connection.options,
      name: 'the cluster',
      concurrency: REQUESTS_AT_ONCE,
      readOnly: policy.dryRun,
      onWarning: (text, subject) => {
        request.connection.onWarning?.(text)
        if (subject) this.warnings.add(text, subject)
      },
    })
    this.sources = {
      ...request.input,
      namespace,
      prune: policy.prune,
      configMap: configMap && {...configMap, namespace},
    }
    this.loader = new InputLoader(this.client, this.sources, signal)
  }

  async load(): Promise<Input> {
    const input = await this.loader.load(this.isWatching ? undefined : (name) => this.readAhead(name))
    for (const notice of input.notices) this.tellOnce(notice, true)
    return input
  }

  async contextFor(input: Pick<Input, 'setName'>): Promise<Context> {
    const {policy, setName = input.setName, signal, progress, waitMs} = this.request
    if (setName === undefined)
      throw new BadInput(
        'The input does not say which provider it is, so the set has no name.',
        'Give --set-name NAME.',
      )
    const set = {...nameSet(setName, this.sources.namespace), isInferred: this.request.setName === undefined}
    const runName = `${hostname()}_${randomUUID().slice(0, 8)}`
    const followsObjects = this.isWatching || waitMs !== undefined
    const owner = await this.owner()
    return {...policy, client: this.client, set, runName, signal, progress, followsObjects, owner}
  }

  async pass(context: Context, input: Input): Promise<Pass> {
    const {discovery} = this.client.schemas
    const start = this.ahead?.setName === context.set.name ? this.ahead.start : undefined
    const catalog = (): Promise<Catalog> => {
      const reading = this.hasPassed || start ? discovery.refresh() : discovery.catalog()
      this.hasPassed = true
      return reading
    }
    const beforeWriting = (): void =>
      this.tellOnce(`Applying set ${context.set.name} to ${this.destination}.`, false)
    const pass = await runPass(context, input, {catalog, start, waitMs: this.request.waitMs, beforeWriting})
    for (const notice of pass.report.notices) this.tellOnce(notice, true)
    return {...pass, report: this.warnings.moveInto(pass.report)}
  }

  /** What is read under a wrong name is never used. */
  private async readAhead(likelyName: string | undefined): Promise<void> {
    const {setName = likelyName} = this.request
    if (setName === undefined) return
    const start = this.contextFor({setName}).then(readAhead)
    this.ahead = {setName, start}
    await Promise.race([start.catch(() => {}), sleep(HEAD_START_MS, undefined, {ref: false})])
  }

  private async owner(): Promise<Policy['owner']> {
    const word = this.request.owner
    if (word === undefined) return undefined
    const {resources} = await this.client.schemas.discovery.catalog()
    const [owner] = parseObjectArguments([word], resources, '`kubectl api-resources` lists the types.')
    if (!owner?.name) throw new BadInput(`--owner ${word} names no object.`, 'Write it as TYPE/NAME.')
    return {resource: inAnyVersion(owner.type, resources), name: owner.name}
  }

  private tellOnce(text: string, isWarning: boolean): void {
    if (!this.told.has(text)) this.request.notice(text, isWarning)
    this.told.add(text)
  }
}

export async function apply(request: ApplyRequest): Promise<Report> {
  const session = new Session(request)
  try {
    const input = await session.load()
    return (await session.pass(await session.contextFor(input), input)).report
  } finally {
    session.client.close()
  }
}

/** Ends only with the request's signal, or with a fault at the start. */
export async function keepApplied(request: WatchRequest): Promise<void> {
  const {Controller} = await import('../apply/watching/controller.js')
  const session = new Session(request, true)
  try {
    await new Controller(session.client, session.sources, request.counts, {
      ...request,
      load: () => session.load(),
      contextFor: (input) => session.contextFor(input),
      pass: (context, input) => session.pass(context, input),
    }).run()
  } finally {
    session.client.close()
  }
}
