import {SERVICE_LOCATION_ANNOTATION, VM_LOCATION_ANNOTATION} from './annotations.js'
import type {KubevirtCluster, KubevirtMachine} from './capk.js'
import type {InfraRef} from './cluster-ref.js'
import {type KubeObject, keyText} from './object.js'
import {type Shape, shaped, text} from './shape.js'

/** A namespace of an infra cluster. */
export interface Location {
  readonly infra: InfraRef
  /** The address in the infra kubeconfig, which tells that cluster from another. The management cluster has none. */
  readonly server?: string
  readonly namespace: string
}

export interface VmLocation extends Location {
  /** The name of the Secret with the VM's user data. */
  readonly userDataName?: string
}

export interface ServiceLocation extends Location {
  /** The Service's address, where the cluster's endpoint was taken from it. */
  readonly address?: string
}

interface StoredLocation extends Omit<VmLocation & ServiceLocation, 'infra'> {
  readonly secret?: string
  readonly uid?: string
}

const matching =
  (pattern: RegExp): Shape =>
  (value) =>
    typeof value === 'string' && pattern.test(value)
const name = matching(/^[a-z\d][a-z\d.-]*$/)
const isStored = shaped(
  {namespace: name},
  {
    secret: matching(/^[a-z\d-]+\/[a-z\d][a-z\d.-]*$/),
    server: text,
    uid: text,
    userDataName: name,
    address: text,
  },
)

function parsed(json: string): unknown {
  try {
    return JSON.parse(json)
  } catch {
    return undefined
  }
}

function recorded({metadata}: KubeObject, annotation: string): (VmLocation & ServiceLocation) | undefined {
  const json = metadata.annotations?.[annotation]
  const value = json && parsed(json)
  if (!isStored(value)) return undefined
  const {secret, uid, server, namespace, userDataName, address} = value as StoredLocation
  const contents = {namespace, userDataName, address}
  // `clusterctl move` gives an object a new UID, and "the management cluster" then means another cluster.
  if (!secret) return uid === metadata.uid ? {infra: {role: 'infra'}, ...contents} : undefined
  const [home, secretName = ''] = secret.split('/')
  return {infra: {role: 'infra', secret: {namespace: home, name: secretName}}, server, ...contents}
}

/** Where the machine's VM was made or last found. Machines that another controller settled have no record. */
export function recordedVmLocation(machine: KubevirtMachine): VmLocation | undefined {
  return recorded(machine, VM_LOCATION_ANNOTATION)
}

/** The same for the cluster's Service. */
export function recordedServiceLocation(cluster: KubevirtCluster): ServiceLocation | undefined {
  return recorded(cluster, SERVICE_LOCATION_ANNOTATION)
}

/** The value of the annotation that records a location on `holder`. */
export function formatLocation(
  holder: KubeObject,
  {infra, server, namespace, userDataName, address}: VmLocation & ServiceLocation,
): string {
  const cluster = infra.secret ? {secret: keyText(infra.secret), server} : {uid: holder.metadata.uid}
  return JSON.stringify({...cluster, namespace, userDataName, address} satisfies StoredLocation)
}

/** Whichever Secret leads there. */
export function isSameLocation(a: Location, b: Location): boolean {
  return a.namespace === b.namespace && a.server === b.server && !a.infra.secret === !b.infra.secret
}

export function locationText({infra, server, namespace}: Location): string {
  return `namespace ${namespace} of ${infra.secret ? `the infra cluster at ${server}` : 'the management cluster'}`
}
