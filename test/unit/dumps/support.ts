import {mkdirSync, mkdtempSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {dirname, join} from 'node:path'
import {crc32, deflateRawSync} from 'node:zlib'
import yaml from 'js-yaml'
import {onTestFinished} from 'vitest'
import {openFiles} from '../../../src/fleet/sources/files/index.js'

export const THEN = '2026-03-01T12:00:00Z'
export const CAPI = 'cluster.x-k8s.io/v1beta2'
const CAPK = 'infrastructure.cluster.x-k8s.io/v1alpha1'

export function object(apiVersion: string, kind: string, key: string, rest: any = {}): any {
  const [name, namespace] = key.split('/').reverse()
  return {apiVersion, kind, ...rest, metadata: {name, namespace, creationTimestamp: THEN, ...rest.metadata}}
}

/** A cluster with one machine, `<name>-0`. With a Secret, its VMs are in the namespace `vms` of another cluster. */
export function cluster(
  name: string,
  {namespace = 'team', secret = '', vms = secret ? 'vms' : namespace}: any = {},
) {
  const labels = {'cluster.x-k8s.io/cluster-name': name}
  const infraClusterSecretRef = secret ? {name: secret} : undefined
  const key = `${namespace}/${name}-0`
  const marks = {
    ...labels,
    'capk.cluster.x-k8s.io/kubevirt-machine-name': `${name}-0`,
    'capk.cluster.x-k8s.io/kubevirt-machine-namespace': namespace,
  }
  const providerID = `kubevirt://${name}-0`
  return {
    management: [
      object(CAPI, 'Cluster', `${namespace}/${name}`),
      object(CAPK, 'KubevirtCluster', `${namespace}/${name}`, {
        metadata: {labels},
        spec: {infraClusterSecretRef},
      }),
      object(CAPI, 'Machine', key, {
        spec: {clusterName: name, providerID, bootstrap: {dataSecretName: `${name}-0`}},
      }),
      object(CAPK, 'KubevirtMachine', key, {metadata: {labels}, spec: {infraClusterSecretRef}}),
    ],
    infra: [
      object('kubevirt.io/v1', 'VirtualMachine', `${vms}/${name}-0`, {metadata: {labels: marks}, spec: {}}),
    ],
    workload: [
      object('v1', 'Node', `${name}-0`, {spec: {providerID}}),
      object('v1', 'Pod', `kube-system/dns-of-${name}`, {spec: {nodeName: `${name}-0`}}),
    ],
    workloadRef: {role: 'workload', cluster: {namespace, name}} as const,
    infraRef: {role: 'infra', secret: secret ? {namespace, name: secret} : undefined} as const,
  }
}

export const asYaml = (...documents: unknown[]) =>
  documents
    .map((document) => yaml.dump(document, {skipInvalid: true, noRefs: true, noArrayIndent: true}))
    .join('---\n')
export const list = (items: unknown[], kind = 'List', apiVersion = 'v1') => ({
  apiVersion,
  items,
  kind,
  metadata: {},
})

/** A scratch folder with these files. */
export function folderOf(files: Record<string, string | Buffer> = {}): string {
  const folder = mkdtempSync(join(tmpdir(), 'capk-dump-'))
  onTestFinished(() => rmSync(folder, {recursive: true}))
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), {recursive: true})
    writeFileSync(join(folder, path), content)
  }
  return folder
}

export const open = (from: string | string[], at?: string) =>
  openFiles([from].flat(), {at, signal: new AbortController().signal})

/** `absent`, `unknown`, or the names that were found. */
export function told(seen: any): string {
  return seen.is === 'present'
    ? [seen.value]
        .flat()
        .map(({metadata}) => metadata.name)
        .join()
    : seen.is
}

export function zipOf(files: Record<string, string>): Buffer {
  const fields = (...pairs: [number, number][]) =>
    Buffer.concat(pairs.map(([size, value]) => Buffer.from(Uint32Array.of(value).buffer).subarray(0, size)))
  const [bodies, directory]: Buffer[][] = [[], []]
  for (const [path, text] of Object.entries(files)) {
    const [name, data, at] = [Buffer.from(path), deflateRawSync(text), Buffer.concat(bodies).length]
    // biome-ignore format: one header
    const about = fields([2, 20], [2, 0], [2, 8], [4, 0], [4, crc32(text)], [4, data.length], [4, Buffer.byteLength(text)], [2, name.length], [2, 0])
    bodies.push(fields([4, 0x04034b50]), about, name, data)
    directory.push(fields([4, 0x02014b50], [2, 20]), about, Buffer.alloc(10), fields([4, at]), name)
  }
  const [body, listing, count] = [Buffer.concat(bodies), Buffer.concat(directory), Object.keys(files).length]
  const end = fields(
    [4, 0x06054b50],
    [4, 0],
    [2, count],
    [2, count],
    [4, listing.length],
    [4, body.length],
    [2, 0],
  )
  return Buffer.concat([body, listing, end])
}
