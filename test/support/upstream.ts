import {existsSync, readdirSync, readFileSync} from 'node:fs'
import {join, resolve} from 'node:path'
import {loadAll} from 'js-yaml'

export const ROOT = resolve(import.meta.dirname, '../..')
const UPSTREAM = resolve(ROOT, '../shared/upstream')

/** For `describe.skipIf`. It looks only at the folder, so a file missing from it fails instead of skipping. */
export const upstreamMissing = !existsSync(UPSTREAM)

export const upstreamPath = (...parts: string[]) => join(UPSTREAM, ...parts)

export const parseObjects = (yaml: string): any[] => loadAll(yaml).filter(Boolean)

export function upstreamCrds(set: string): any[] {
  const crds = readdirSync(upstreamPath('crds', set)).flatMap((file) =>
    parseObjects(readFileSync(upstreamPath('crds', set, file), 'utf8')),
  )
  // A real KubeVirt has this subresource; the published file lacks it.
  for (const crd of crds.filter(({spec}) => spec.names.kind === 'VirtualMachine')) {
    for (const version of crd.spec.versions) version.subresources = {status: {}}
  }
  return crds
}

const TEMPLATE_DEFAULTS = {
  NAMESPACE: 'default',
  CONTROL_PLANE_MACHINE_COUNT: 1,
  WORKER_MACHINE_COUNT: 1,
  KUBERNETES_VERSION: 'v1.34.1',
  NODE_VM_IMAGE_TEMPLATE: 'localhost/node:v1.34.1',
  CRI_PATH: '/run/containerd/containerd.sock',
  ROOT_VOLUME_SIZE: '10Gi',
  STORAGE_CLASS_NAME: 'standard',
}

/** One of upstream's cluster templates, with its variables filled in. */
export function upstreamTemplate(file: string, variables: Record<string, string | number>): any[] {
  const values = {...TEMPLATE_DEFAULTS, ...variables}
  const text = readFileSync(upstreamPath('templates', file), 'utf8').replace(/\$\{(\w+)\}/g, (_, name) => {
    if (!(name in values)) throw new Error(`${file} needs the variable ${name}`)
    return values[name]
  })
  return parseObjects(text)
}
