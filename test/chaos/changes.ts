// What can happen to the world while the product runs. Each change leaves the objects as it found them.
import {setTimeout as sleep} from 'node:timers/promises'
import {isDeepStrictEqual} from 'node:util'
import {isApiError} from '../../src/kube/errors.js'
import {namespace, resourceOf} from '../../src/sandbox/apply.js'
import {staging} from '../../src/sandbox/faults.js'
import {until} from '../../src/sandbox/until.js'
import {everOf} from './checks.js'
import {core, haltedVm} from './fleet-scenarios.js'
import {latest} from './history.js'
import type {Change, ChangeKind} from './plan.js'
import type {Exchange} from './proxy.js'
import {DEAD_WEBHOOK_LABEL, patiently} from './rig.js'
import {STRANGER, type Tenant} from './tenant.js'

export interface UnderWay {
  /** Awaited before each of the product's requests goes on. */
  meet?(exchange: Exchange): unknown
  /** For a change that has to wait for its chance. */
  hasStruck?(): boolean
  /** Puts the world right again. */
  end?(): Promise<unknown>
}

type Beginning = (tenant: Tenant, change: Change, violations: string[]) => Promise<UnderWay>

/** Takes a name that the product wants, or has just given up, for as long as the owner of that name exists. */
function stranger(ownerKind: string, objectFor: (owner: any) => any): Beginning {
  return async (tenant, _, violations) => {
    const {chronicle, host, id, rig} = tenant
    const {client} = rig.fleet[host]
    let planted: any
    let planting: Promise<void> | undefined
    const plant = async () => {
      const object = chronicle
        .objects(ownerKind)
        .filter(({metadata}) => metadata.labels?.['cluster.x-k8s.io/cluster-name'] === id)
        .flatMap((owner) => objectFor(owner) ?? [])
        .find(({kind, metadata}) => chronicle.objects(kind, metadata.name).length === 0)
      if (!object) return
      const metadata = {...object.metadata, namespace: id, labels: {[STRANGER]: 'true'}}
      const resource = await patiently(() => resourceOf(client, object))
      planted = await patiently(async () => {
        const found = await client.get(resource, metadata)
        if (!found) return client.create(resource, {...object, metadata})
        return found.metadata.labels?.[STRANGER] ? found : undefined
      })
    }
    const contentOf = ({spec, data, metadata}: any) => {
      return [spec, data, metadata.uid, metadata.labels, metadata.ownerReferences, metadata.deletionTimestamp]
    }
    return {
      meet() {
        if (!planted) planting ??= plant().finally(() => (planting = undefined))
        return planting
      },
      hasStruck: () => planted !== undefined,
      async end() {
        await planting
        if (!planted) return
        const {kind, metadata} = planted
        const resource = await patiently(() => resourceOf(client, planted))
        const found = await patiently(() => client.get(resource, metadata))
        if (!found || !isDeepStrictEqual(contentOf(found), contentOf(planted)))
          violations.push(`A stranger's ${kind} ${metadata.name} was ${found ? 'changed' : 'deleted'}`)
        await patiently(() =>
          client.delete(resource, metadata, {uid: metadata.uid}).catch((error) => {
            if (!isApiError(error, 'not-found', 'conflict')) throw error
          }),
        )
        await until('the stranger to go', () => chronicle.lives.get(metadata.uid)?.end !== undefined)
      },
    }
  }
}

/** Puts a new kubeconfig into a Secret that still exists, and gives the token of the old one. */
async function renew(tenant: Tenant, name: string, key: string, text: string): Promise<string | undefined> {
  const life = tenant.chronicle.all('Secret').find((each) => latest(each).metadata.name === name)
  if (!life) return undefined
  const old = latest(life)
  await tenant.patch('management', old, {data: {[key]: btoa(text)}})
  await until('the new kubeconfig', () => life.end !== undefined || latest(life).data[key] === btoa(text))
  return JSON.parse(atob(old.data[key])).users[0].user.token
}

/** For so long, the product may go by what it has read of a Lease. */
const LEASE_TRUST_MS = 2000

/** Each reconciler's kind, and the paths that no other reconciler writes to. */
const WRITERS = {
  KubevirtMachine: /\/(kubevirtmachines|virtualmachines|virtualmachineinstances|pods)\b/,
  KubevirtCluster: /\/(kubevirtclusters|services|configmaps)\b/,
  Machine: /\/machines\b/,
  MachinePool: /\/machinepools\b/,
}

/**
 * Both controllers come back while the product's watches of their Leases say nothing, and its requests stall.
 * Each object's pass may have had one write on its way. It waits for the reply, so its next write has no such excuse.
 */
const rival: Beginning = async (tenant, _, violations) => {
  const release = tenant.proxies.management.holdWatches(/\/leases\?/)
  const renewTime = new Date().toISOString().replace('Z', '000Z')
  const leases = await tenant.put(
    'management',
    ...['capk', 'capi'].map((controller) => ({
      apiVersion: 'coordination.k8s.io/v1',
      kind: 'Lease',
      metadata: {name: `controller-leader-election-${controller}`},
      spec: {holderIdentity: 'rival', leaseDurationSeconds: 60, renewTime},
    })),
  )
  const takenAt = performance.now()
  await sleep(LEASE_TRUST_MS + 50)
  const sent = new Map<string, Set<string>>()
  return {
    meet({class: requestClass, method, path, body, arrivedAt}) {
      const [kind] = Object.entries(WRITERS).find(([, paths]) => paths.test(path)) ?? []
      if (requestClass !== 'write' || !kind) return
      // A write that is sent again is no new decision.
      const writes = (sent.get(kind) ?? new Set()).add(path + body)
      sent.set(kind, writes)
      const passes = everOf(tenant.chronicle, kind).length
      if (writes.size > passes && arrivedAt > takenAt + LEASE_TRUST_MS)
        violations.push(`It sent ${method} ${path} beside a live rival`)
    },
    async end() {
      for (const lease of leases) await tenant.remove('management', lease)
      release?.()
    },
  }
}

/** Long enough for each machine that waits its turn to look again, with the poll or without. */
const FIRST_BOOT_MS = 6000

/** An evicted VM comes back at once, but its kubelet takes a while. */
const slowBoot: Beginning = async (tenant, {ms}) => {
  const {chronicle, host} = tenant
  const [annotation = ''] = Object.keys(staging())
  const boots = new Map<string, Promise<unknown>>()
  const stage = (vm: any, fault: string | null) =>
    tenant.patch(host, vm, {metadata: {annotations: {[annotation]: fault}}})
  return {
    meet({method, path}) {
      const [, name] = /\/virtualmachineinstances\/([^/?]+)/.exec(path) ?? []
      if (method !== 'DELETE' || !name || boots.has(name)) return
      const [vm] = chronicle.objects('VirtualMachine', name)
      const isFirst = boots.size === 0
      const held = stage(vm, 'no-node')
      boots.set(
        name,
        held.then(() => sleep(ms + (isFirst ? FIRST_BOOT_MS : 0))).then(() => stage(vm, null)),
      )
      return held
    },
    hasStruck: () => boots.size > 0,
    end: () => Promise.all(boots.values()),
  }
}

export const BEGINNINGS: Record<ChangeKind, Beginning> = {
  'stranger-service': stranger('KubevirtCluster', ({metadata}) =>
    core('Service', `${metadata.name}-lb`, {spec: {ports: [{port: 80}]}}),
  ),
  'stranger-user-data': stranger('Machine', ({metadata}) =>
    core('Secret', `${metadata.name}-userdata`, {stringData: {userdata: '#cloud-config\n'}}),
  ),
  'stranger-vm': stranger('KubevirtMachine', ({metadata}) => haltedVm({name: metadata.name})),

  async 'rotated-secrets'(tenant) {
    const tokens = await Promise.all([
      renew(tenant, 'infra', 'kubeconfig', tenant.kubeconfigText('infra')),
      renew(tenant, `${tenant.id}-kubeconfig`, 'value', tenant.kubeconfigText('workload')),
    ])
    for (const token of tokens) if (token) tenant.revoked.add(token)
    return {}
  },

  async 'other-namespace'(tenant) {
    const elsewhere = `${tenant.id}-elsewhere`
    await tenant.put('infra', namespace(elsewhere))
    await renew(tenant, 'infra', 'kubeconfig', tenant.kubeconfigText('infra', tenant.plant(), elsewhere))
    return {end: () => renew(tenant, 'infra', 'kubeconfig', tenant.kubeconfigText('infra'))}
  },

  async 'crd-upgrade'({rig}) {
    await rig.installProvider('capk')
    return {}
  },

  async 'dead-webhook'(tenant) {
    const label = (value: string | null) =>
      tenant.patch('management', namespace(tenant.id), {metadata: {labels: {[DEAD_WEBHOOK_LABEL]: value}}})
    await label('true')
    return {end: () => label(null)}
  },

  async 'clock-jump'(tenant, {ms}) {
    tenant.skewClock(ms % 2 === 0 ? 3_600_000 : -3_600_000)
    return {}
  },

  rival,
  'slow-boot': slowBoot,
}
