import {Failure} from '../model/failure.js'
import {type KubeObject, keyText, type ObjectKey} from '../model/object.js'
import {apiVersionOf, qualifiedName, type Resource} from '../model/resource.js'
import {type ApiServer, parseReply} from './api-server.js'
import {type Call, describeCall, requestFor} from './call.js'
import {ApiError, controllerOf} from './errors.js'
import {resourcePath} from './paths.js'
import type {ReadVersions} from './read-versions.js'
import type {Schemas} from './schemas.js'

function idOf(resource: Resource, {namespace, name = ''}: Partial<ObjectKey>): string {
  return `${qualifiedName(resource)} ${keyText({namespace: resource.namespaced ? namespace : undefined, name})}`
}

/** An apply is none: where it cannot convert an object, it fails. */
function isStoredUpdate({method, headers, query}: Call): boolean {
  const isApply = headers?.['content-type'] === 'application/apply-patch+yaml'
  return !query?.dryRun && (method === 'PUT' || (method === 'PATCH' && !isApply))
}

const isTracked = ({metadata}: KubeObject): boolean => Boolean(metadata?.managedFields?.length)

/** Finds the version through which a write loses nothing, and stops the write where there is none. */
export class WriteVersions {
  /** Objects that were seen with a managed-fields entry of another version than their own. */
  private readonly mixed = new Set<string>()

  constructor(
    private readonly server: ApiServer,
    private readonly schemas: Schemas,
    private readonly reads: ReadVersions,
  ) {}

  async admit(resource: Resource, call: Call): Promise<string> {
    await this.schemas.recheck(resource)
    const version = await this.schemas.version(resource)
    await this.confirmBasis(resource, version, call)
    if (isStoredUpdate(call) && this.mixed.has(idOf(resource, call.key)))
      await this.protectManagedFields(resource, version, call)
    return version
  }

  /** Takes every object as the server sent it. */
  note(resource: Resource, apiVersion: string, {metadata}: KubeObject): void {
    // Only a custom resource has a webhook, and its group has a dot.
    if (
      resource.group.includes('.') &&
      metadata.managedFields?.some((entry) => entry.apiVersion !== apiVersion)
    )
      this.mixed.add(idOf(resource, metadata))
  }

  forget(resource: Resource, key: ObjectKey): void {
    if (this.mixed.size > 0) this.mixed.delete(idOf(resource, key))
  }

  private async confirmBasis(resource: Resource, version: string, call: Call): Promise<void> {
    const {apiVersion, statusFields} = call.basis ?? {}
    if (apiVersion !== undefined && apiVersion !== apiVersionOf(resource.group, version)) {
      // This fails, and says why, for as long as the object can be read only in that other version.
      await this.read(resource, version, call)
      this.reads.endFallback(resource)
    } else if (
      !statusFields ||
      `${[...statusFields]}` === `${[...(await this.schemas.statusFieldsOf(resource))]}`
    ) {
      return
    }
    const attempt = {doing: describeCall(resource, call), cluster: this.server.options.name}
    throw new ApiError(409, {reason: 'Conflict', message: 'its CRD has changed since it was read'}, attempt)
  }

  /**
   * At each update the server converts an object to the version of every entry. If that fails, or gives
   * what the schema refuses, it stores the update without any entry, and reports success. A dry run shows that.
   */
  private async protectManagedFields(resource: Resource, version: string, call: Call): Promise<void> {
    const dryRun = requestFor(resource, version, {...call, query: {...call.query, dryRun: 'All'}})
    if (isTracked(parseReply(this.server, (await this.server.request(dryRun)).text))) return
    if (!isTracked(await this.read(resource, version, call))) return
    throw new Failure(
      `Did not ${dryRun.doing} on ${this.server.options.name}: the server would erase the object's managed fields, since some are of another version, to which it cannot convert the object.`,
      `${controllerOf(resource.group)} serves the conversion webhook. If it is down, bring it back. Otherwise check that it and the CRD are of one release.`,
    )
  }

  /** The object that a write is about, as the server sends it. A failure is that write's. */
  private async read(resource: Resource, version: string, call: Call): Promise<KubeObject> {
    const path = resourcePath(resource, version, call.key)
    const request = {path, doing: describeCall(resource, call), signal: call.signal}
    return parseReply(this.server, (await this.server.request(request)).text)
  }
}
