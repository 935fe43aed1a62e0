// What must hold after every run, beside the comparison with a run without faults. Each gives its violations.
import {createPublicKey} from 'node:crypto'
import {CLUSTER_FINALIZER, MACHINE_FINALIZER} from '../../src/model/capk.js'
import type {AuditedRequest} from '../support/index.js'
import {type Chronicle, type History, type Life, latest, revisionOf, tenantIn} from './history.js'
import {BYSTANDER, STRANGER} from './tenant.js'

export const nameOf = (life: Life): string => latest(life).metadata.name
const titleOf = (life: Life) => `${latest(life).kind} ${nameOf(life)}`

/** Every one that there has ever been, but for bystanders and strangers. */
export function everOf(
  {lives}: Chronicle,
  kind: string,
  matches: (name: string) => boolean = () => true,
): Life[] {
  return [...lives.values()].filter(
    (life) =>
      latest(life).kind === kind &&
      !life.versions[0].metadata.labels?.[STRANGER] &&
      !nameOf(life).includes(BYSTANDER) &&
      matches(nameOf(life)),
  )
}

export function oneVmPerMachine(chronicle: Chronicle): string[] {
  const vms = everOf(chronicle, 'VirtualMachine')
  return everOf(chronicle, 'KubevirtMachine').flatMap((machine) => {
    const name = nameOf(machine)
    const own = vms.filter((vm) => latest(vm).metadata.labels?.name === name)
    const instances = everOf(chronicle, 'VirtualMachineInstance', (other) => other === name)
    const evictions = instances.filter(({versions}) =>
      versions.some(({status}) => status?.evacuationNodeName),
    )
    return [
      ...(own.length === 1 ? [] : [`${titleOf(machine)} has had ${own.length} VMs`]),
      ...(instances.length > evictions.length + 1
        ? [`The VM of ${titleOf(machine)} was restarted without cause`]
        : []),
    ]
  })
}

function isPair({key = '', pub = ''}): boolean {
  // Both forms of a P-384 public key end in its point.
  const point = createPublicKey(atob(key)).export({type: 'spki', format: 'der'}).subarray(-96)
  return Buffer.from(atob(pub).split(' ')[1] ?? '', 'base64')
    .subarray(-96)
    .equals(point)
}

export function oneKeyPairPerCluster(chronicle: Chronicle): string[] {
  const contents = everOf(chronicle, 'Secret', (name) => name.endsWith('-ssh-keys')).flatMap(({versions}) =>
    versions.map(({data}) => data),
  )
  const pairs = new Set(contents.map((data) => `${data?.key} ${data?.pub}`))
  if (pairs.size === 0) return []
  if (pairs.size > 1) return [`The cluster has had ${pairs.size} key pairs`]
  if (!isPair(contents[0])) return ["The cluster's public key is not that of its private key"]
  return everOf(chronicle, 'Secret', (name) => name.endsWith('-userdata'))
    .filter(({versions}) =>
      versions.some(({data}) => !atob(data.userdata).includes(atob(contents[0].pub).trim())),
    )
    .map((secret) => `${titleOf(secret)} lacked the cluster's key`)
}

/** The revision by which the finalizer was off again. */
function releaseOf({versions, end}: Life, finalizer: string): number | undefined {
  const isHeld = ({metadata}: any) => metadata.finalizers?.includes(finalizer)
  const released = versions.slice(Math.max(0, versions.findIndex(isHeld))).find((version) => !isHeld(version))
  return released && versions.some(isHeld) ? revisionOf(released) : end?.[1]
}

export function finalizersGoLast(chronicle: Chronicle): string[] {
  const machines = everOf(chronicle, 'KubevirtMachine').map((owner) => ({
    owner,
    finalizer: MACHINE_FINALIZER,
    guarded: [
      ...everOf(chronicle, 'VirtualMachine', (name) => name === nameOf(owner)),
      ...everOf(chronicle, 'Secret', (name) => name === `${nameOf(owner)}-userdata`),
    ],
  }))
  const clusters = everOf(chronicle, 'KubevirtCluster').map((owner) => ({
    owner,
    finalizer: CLUSTER_FINALIZER,
    guarded: [
      ...everOf(chronicle, 'Service', (name) => name === `${nameOf(owner)}-lb`),
      ...everOf(chronicle, 'ConfigMap', (name) => name === `${nameOf(owner)}-extra`),
    ],
  }))
  return [...machines, ...clusters].flatMap(({owner, finalizer, guarded}) => {
    const release = releaseOf(owner, finalizer) ?? Infinity
    return guarded
      .filter(({end}) => release < Infinity && (!end || end[0] >= release))
      .map((life) => `The finalizer of ${titleOf(owner)} went before ${titleOf(life)}`)
  })
}

/** An evicted VMI may go only when its Node's pods have. */
export function drainComesFirst(chronicle: Chronicle): string[] {
  return everOf(chronicle, 'VirtualMachineInstance').flatMap((instance) => {
    const going = instance.versions.find(
      ({metadata, status}) => metadata.deletionTimestamp && status?.evacuationNodeName,
    )
    return everOf(chronicle, 'Pod')
      .filter((pod) => going && latest(pod).spec.nodeName === nameOf(instance))
      .filter(({end}) => !end || end[0] >= revisionOf(going))
      .map((pod) => `${titleOf(instance)} was deleted under ${titleOf(pod)}`)
  })
}

/** By the servers' own audit logs, refused writes included. A kind that is not followed could leak unseen. */
export function staysInBounds(tenant: string, history: History, writes: (AuditedRequest & {role: string})[]) {
  return writes.flatMap(({role, verb, resource, namespace, name}) => {
    const isOwn = tenantIn({namespace, name}) === tenant && !name?.includes(BYSTANDER)
    const isKnown = resource === 'events' || history.follows(role, resource)
    // The audit log names no object for a creation that was cut short.
    if (isKnown && verb !== 'deletecollection' && (isOwn || (!name && !namespace))) return []
    return [`It sent ${verb} ${resource} ${namespace ?? ''}/${name ?? ''} to the ${role} cluster`]
  })
}

/** The longest drain and a margin. A skewed clock is off by far more. */
const TIME_SLACK_MS = 900_000

export function timesAreTheServers(stored: readonly Life[]): string[] {
  return stored.flatMap((life) => {
    const born = Date.parse(latest(life).metadata.creationTimestamp)
    const wrong = JSON.stringify(life.versions)
      .match(/\d{4}-\d\d-\d\dT[\d:.]+Z/g)
      ?.find(
        (time) => Date.parse(time) < born - TIME_SLACK_MS || Date.parse(time) > Date.now() + TIME_SLACK_MS,
      )
    return wrong ? [`${titleOf(life)} was given the time ${wrong}`] : []
  })
}

/** Planted markers, and the secrets that the product and the simulators have made. */
export function secretsOf(chronicle: Chronicle, planted: readonly string[]): string[] {
  const values = [...chronicle.lives.values()]
    .flatMap(({versions}) => versions.filter(({kind}) => kind === 'Secret'))
    .flatMap(({data}) => Object.values<string>(data ?? {}).map(atob))
  const made = values.flatMap((value) =>
    value.includes('PRIVATE KEY')
      ? value.split('\n').slice(1, 3)
      : (value.match(/(?<=token: )\w{6}\.\w{16}/) ?? []),
  )
  return [...new Set([...planted, ...made])]
}

/** The text itself, and what base64 makes of it at each of the three offsets that it can have in a longer one. */
export function formsOf(secret: string): string[] {
  const encoded = [0, 1, 2].map((skipped) => btoa(secret.slice(skipped)).slice(0, -4))
  return [secret, ...encoded]
}

export function keepsSecrets(secrets: readonly string[], texts: Record<string, string>): string[] {
  const forms = secrets.flatMap(formsOf)
  return Object.entries(texts).flatMap(([where, text]) => {
    const found = forms.find((form) => text.includes(form))
    return found
      ? [`A secret is in ${where}, on line ${text.slice(0, text.indexOf(found)).split('\n').length}`]
      : []
  })
}

/** A fault must end in a message, never in an error of the runtime. */
export function hasNoBug(output: string): string[] {
  const sign =
    /^.*(This is a bug|TypeError|is not a function|Cannot read propert|ERR_[A-Z\d_]+|Warning: Possible).*$/m
  return (
    sign
      .exec(output)
      ?.slice(0, 1)
      .map((line) => `It met a bug of its own: ${line}`) ?? []
  )
}
