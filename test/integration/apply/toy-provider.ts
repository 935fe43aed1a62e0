import {capk, type TestCluster} from '../../support/index.js'
import {asText, crd, deployment, namespace} from './manifests.js'

export const PROVIDER = 'cluster.x-k8s.io/provider'
export const CLUSTERCTL = 'clusterctl.cluster.x-k8s.io'

export const withMetadata = (object, metadata: object) => ({
  ...object,
  metadata: {...object.metadata, ...metadata},
})

/** A CRD for one kind. An open one takes any field at its top level. */
export function definition(group: string, kind: string, version = 'v1', isOpen = false) {
  const plural = `${kind.toLowerCase()}s`
  const made: any = crd(group, [version], undefined, {names: {kind, plural}})
  if (isOpen) made.spec.versions[0].schema.openAPIV3Schema['x-kubernetes-preserve-unknown-fields'] = true
  return withMetadata(made, {name: `${plural}.${group}`})
}

export const RECORD_CRD = definition(CLUSTERCTL, 'Provider', 'v1alpha3', true)

export const record = (name: string, inNamespace: string) => ({
  apiVersion: `${CLUSTERCTL}/v1alpha3`,
  kind: 'Provider',
  metadata: {name, namespace: inNamespace},
})

/** A provider's release: its Namespace, a CRD of its contract, its controller, and more. */
export function release(
  name: string,
  {
    contract = 'infrastructure',
    controller = 'manager',
    tag = 'v1.0.0',
    home = name,
    more = [] as object[],
  } = {},
) {
  const kind = `${name[0].toUpperCase()}${name.slice(1)}Thing`
  const placed = [deployment(controller, {image: `localhost/${name}:${tag}`}), ...more].map((object) =>
    withMetadata(object, {namespace: home}),
  )
  return [namespace(home), definition(`${contract}.cluster.x-k8s.io`, kind), ...placed].map((object) =>
    withMetadata(object, {labels: {[PROVIDER]: name}}),
  )
}

/** Without `--set-name`, and in namespace `default` unless the flags say otherwise. */
export async function applyTo(cluster: TestCluster, objects: object[] | undefined, ...flags: string[]) {
  const mark = cluster.mark()
  const result = await capk(['apply', ...(objects ? ['-f', '-'] : []), '-o', 'json', ...flags], {
    kubeconfig: cluster.product,
    input: objects && asText(objects),
  })
  return Object.assign(result, {writes: await cluster.product.writes(mark)})
}
