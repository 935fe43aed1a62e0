import type {Observer} from '../../engine/reconciler.js'
import {clusterText, type InfraRef, MANAGEMENT} from '../../model/cluster-ref.js'
import {Namespaces} from '../../model/core.js'
import {isSameLocation, type Location, locationText} from '../../model/location.js'
import {isDeleting, type KubeObject, type ObjectKey} from '../../model/object.js'
import {absent, ifPresent, type Known, present, type Seen} from '../../model/seen.js'

/** Where a VM or a Service was looked for. */
export interface Site {
  readonly location: Location
  /** It is the recorded location, so absence from it counts. */
  readonly isRecorded: boolean
  /** Where the spec and the infra kubeconfig lead today, if that is somewhere else. */
  readonly configured?: Location
}

interface Search<T> {
  readonly holder: KubeObject
  readonly recorded: Location | undefined
  /** The infra cluster that the spec names. */
  readonly infra: InfraRef
  keyIn(infraNamespace: string): ObjectKey
  read(location: Location): Promise<Seen<T>>
  isOurs(object: T): boolean
}

async function locationOn(observer: Observer, infra: InfraRef, namespace: string): Promise<Known<Location>> {
  const server = await observer.infraServer(infra)
  return server.is === 'unknown' ? server : present({infra, server: server.value, namespace})
}

/**
 * Looks where the object was recorded, by any Secret that still leads there, and then where the spec
 * leads today. It is wherever it is found; failing that, the recorded location has the last word.
 */
export async function findSite<T>(
  observer: Observer,
  {holder, recorded, infra, keyIn, read, isOurs}: Search<T>,
): Promise<{site: Site; seen: Seen<T>}> {
  const usual = await observer.infraNamespace(infra, holder.metadata.namespace ?? '')
  const {namespace = ''} = keyIn(ifPresent(usual) ?? '')
  const configured = usual.is === 'unknown' ? usual : await locationOn(observer, infra, namespace)
  const today = ifPresent(configured)
  const isAsRecorded =
    today && recorded?.namespace === namespace && clusterText(recorded.infra) === clusterText(infra)
  const ways =
    recorded && !isAsRecorded
      ? await Promise.all([infra, recorded.infra].map((way) => locationOn(observer, way, recorded.namespace)))
      : []
  const sites = new Map(
    [...ways, configured]
      .flatMap((way) => ifPresent(way) ?? [])
      .map((location): [string, Site] => [
        `${clusterText(location.infra)} ${location.namespace}`,
        {
          location,
          isRecorded: recorded !== undefined && isSameLocation(location, recorded),
          configured: today && !isSameLocation(location, today) ? today : undefined,
        },
      ]),
  )

  const looks: {site: Site; seen: Seen<T>}[] = []
  for (const site of [...sites.values()].sort((a, b) => Number(b.isRecorded) - Number(a.isRecorded))) {
    const seen = await read(site.location)
    if (seen.is === 'present' && isOurs(seen.value)) return {site, seen}
    looks.push({site, seen})
  }
  const decisive = looks.find(({site, seen}) => site.isRecorded && seen.is !== 'unknown') ?? looks[0]
  const blind = configured.is === 'unknown' ? configured : undefined
  if (decisive && (decisive.site.isRecorded || !blind)) return decisive
  return {site: {location: recorded ?? {infra, namespace}, isRecorded: false}, seen: blind ?? absent}
}

/** A namespace that is being deleted takes its VMs and Services with it, which explains their absence. */
export async function goesWithNamespace(
  observer: Observer,
  holder: KubeObject,
  {infra, namespace}: Location,
): Promise<boolean> {
  if (infra.secret || !isDeleting(holder) || namespace !== holder.metadata.namespace) return false
  const seen = await observer.get(MANAGEMENT, Namespaces, {name: namespace})
  return seen.is === 'present' && isDeleting(seen.value)
}

interface Unproved {
  readonly holder: KubeObject
  /** Such as `VM`. */
  readonly what: string
  readonly recorded: Location | undefined
  readonly searched: Location
  /** The annotation that would record the location that was searched. */
  readonly annotation: readonly [key: string, value: string]
}

/** Says that an absence proves nothing, and how a person can settle it either way. */
export function unprovedAbsence({holder, what, recorded, searched, annotation}: Unproved): string {
  const {namespace, name} = holder.metadata
  const [key, value] = annotation
  const past = recorded ? `it was in ${locationText(recorded)}` : 'nothing shows that it ever was'
  const command = `kubectl annotate --overwrite -n ${namespace} ${holder.kind?.toLowerCase()} ${name} '${key}=${value.replaceAll("'", '\\u0027')}'`
  return `Its ${what} is not in ${locationText(searched)}, and ${past}. Point spec.infraClusterSecretRef and that Secret back at the ${what}. If the ${what} is really gone, record this location with \`${command}\`.`
}
