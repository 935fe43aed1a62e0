import {InputLoader, type InputOptions} from '../../apply/input/load.js'
import type {Manifest} from '../../apply/input/manifest.js'
import type {CheckReport} from '../../diagnose/check-report.js'
import {checkManifests as judge} from '../../diagnose/manifests/check.js'
import {sourceOf} from '../../fleet/sources/files/index.js'
import {LiveAdmission} from '../../fleet/sources/overlay/live-admission.js'
import {Manifests, OverlaySource} from '../../fleet/sources/overlay/overlay-source.js'
import {unlessAborted} from '../../kube/abort.js'
import {asUnknown} from '../../kube/errors.js'
import {segment} from '../../kube/paths.js'
import {BadInput} from '../../model/failure.js'
import {maskText} from '../../model/masking.js'
import {type Connection, resolveConnection} from '../connection.js'
import {openClusters, openDump, type SourceRequest} from '../fleet-source.js'

export interface ManifestRequest extends SourceRequest {
  readonly input: Pick<InputOptions, 'paths' | 'recursive' | 'substitute' | 'variables' | 'stdin'>
  readonly isOffline: boolean
}

function alone(manifests: readonly Manifest[], namespace: string): CheckReport {
  const nothing = sourceOf({}, {now: new Date()})
  return judge(new OverlaySource(new Manifests(manifests, namespace), nothing), {isOffline: true})
}

async function overClusters(
  input: readonly Manifest[],
  request: ManifestRequest,
  connection: Connection,
  signal: AbortSignal,
): Promise<CheckReport> {
  const live = openClusters(request, connection, true)
  try {
    const {registry} = live.cache
    const catalog = await unlessAborted(registry.management.schemas.discovery.catalog(), signal).catch(
      asUnknown,
    )
    if ('is' in catalog) {
      const report = alone(input, connection.namespace)
      return {...report, notices: [maskText(catalog.message), ...report.notices], complete: false}
    }
    const manifests = new Manifests(input, connection.namespace, catalog)
    registry.preferSecrets((key) => manifests.secret(key))
    const admission = new LiveAdmission(live, manifests, catalog, signal)
    const source = new OverlaySource(manifests, live, admission)
    return await unlessAborted(
      admission.settle(() => judge(source)),
      signal,
    )
  } finally {
    live.close()
  }
}

/** Judges manifests as laid over the live clusters, over a dump, or over nothing. */
export async function checkManifests(request: ManifestRequest, signal: AbortSignal): Promise<CheckReport> {
  const {input, isOffline, from = []} = request
  if (input.paths.includes('-') && from.some((path) => /^(\w+=)?-$/.test(path)))
    throw new BadInput('-f and --from cannot both read stdin.', 'Save one of the two to a file.')
  const connection = isOffline || from.length > 0 ? undefined : resolveConnection(request.connection)
  const namespace = connection?.namespace ?? (request.connection.namespace || 'default')
  segment(namespace)
  const options = {...input, namespace, images: [], prune: false}
  const {manifests, notices} = await new InputLoader(undefined, options, signal).load()
  const overDump = async (): Promise<CheckReport> =>
    judge(new OverlaySource(new Manifests(manifests, namespace), (await openDump(request, signal)).source))
  const report = connection
    ? await overClusters(manifests, request, connection, signal)
    : isOffline
      ? alone(manifests, namespace)
      : await overDump()
  return {...report, notices: [...notices, ...report.notices]}
}
