import {Failure} from '../model/failure.js'
import {qualifiedName, type Resource} from '../model/resource.js'
import type {ApiServer} from './api-server.js'
import {controllerOf, isConversionFailure, NetworkError} from './errors.js'
import type {Schemas} from './schemas.js'

/** Each try of a version that needs a hanging webhook costs a whole timeout. */
const FALLBACK_MS = 300_000

/** Finds the version in which a kind can be read. Without its webhook, that is the one that an object is stored in. */
export class ReadVersions {
  private readonly fallbacks = new Map<string, {readonly version: string; readonly until: number}>()

  constructor(
    private readonly server: ApiServer,
    private readonly schemas: Schemas,
  ) {}

  async read<Reply>(
    resource: Resource,
    attempt: (version: string, awaitsWebhook: boolean) => Promise<Reply>,
  ): Promise<[reply: Reply, version: string]> {
    const usual = await this.schemas.version(resource)
    const known = [usual, ...resource.versions, ...(resource.fallbackVersions ?? [])]
    const fallback = this.fallbacks.get(qualifiedName(resource))
    const first =
      fallback && performance.now() < fallback.until && known.includes(fallback.version)
        ? fallback.version
        : usual
    const awaitsWebhook = await this.schemas.readsNeedWebhook(resource)
    try {
      return [await attempt(first, awaitsWebhook), first]
    } catch (error) {
      const hangs = awaitsWebhook && error instanceof NetworkError && error.fault === 'timeout'
      if (!hangs && !isConversionFailure(error)) throw error
      for (const version of new Set(known.filter((other) => other !== first))) {
        const reply = await attempt(version, awaitsWebhook).catch((other: unknown) => {
          if (!(other instanceof Failure)) throw other
        })
        if (!reply) continue
        if (version === usual) this.endFallback(resource)
        else this.fallBack(resource, version)
        return [reply, version]
      }
      throw error
    }
  }

  endFallback(resource: Resource): void {
    this.fallbacks.delete(qualifiedName(resource))
  }

  private fallBack(resource: Resource, version: string): void {
    this.fallbacks.set(qualifiedName(resource), {version, until: performance.now() + FALLBACK_MS})
    // The same words for every kind of the group, so that it is shown once.
    this.server.options.onWarning?.(
      `${controllerOf(resource.group)} is down: its conversion webhook does not answer. ` +
        `Objects that are still stored as ${version} are read in that version, and cannot be written until it is back.`,
    )
  }
}
