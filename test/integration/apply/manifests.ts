import {resourceOf} from '../../../src/sandbox/apply.js'
import {capk, kubectl, type TestCluster} from '../../support/index.js'

export const RBAC = 'rbac.authorization.k8s.io'
export const PART_OF = 'applyset.kubernetes.io/part-of'

export const namespace = (name: string) => ({apiVersion: 'v1', kind: 'Namespace', metadata: {name}})

export const configMap = (name: string, data: object = {a: '1'}, metadata: object = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: {name, ...metadata},
  data,
})

export const secret = (name: string, stringData: object) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: {name},
  stringData,
})

export const deployment = (name: string, container: object = {}, app = name) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: {name},
  spec: {
    selector: {matchLabels: {app}},
    template: {
      metadata: {labels: {app}},
      spec: {containers: [{name: 'manager', image: 'localhost/app:1', ...container}]},
    },
  },
})

export const role = (name: string, verbs: string[], resources: string[], metadata: object = {}) => ({
  apiVersion: `${RBAC}/v1`,
  kind: 'Role',
  metadata: {name, ...metadata},
  rules: [{apiGroups: [''], resources, verbs}],
})

export const binding = (name: string, roleName: string, metadata: object = {}) => ({
  apiVersion: `${RBAC}/v1`,
  kind: 'RoleBinding',
  metadata: {name, ...metadata},
  roleRef: {apiGroup: RBAC, kind: 'Role', name: roleName},
  subjects: [{apiGroup: RBAC, kind: 'User', name: 'somebody'}],
})

/** Defines `Widget` in the group. The last version is the stored one. */
export const crd = (
  group: string,
  versions = ['v1'],
  spec: object = {'x-kubernetes-preserve-unknown-fields': true},
  rest: object = {},
) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: {name: `widgets.${group}`},
  spec: {
    group,
    scope: 'Namespaced',
    names: {kind: 'Widget', plural: 'widgets'},
    versions: versions.map((name) => ({
      name,
      served: true,
      storage: name === versions.at(-1),
      schema: {openAPIV3Schema: {type: 'object', properties: {spec: {type: 'object', ...spec}}}},
    })),
    ...rest,
  },
})

export const widget = (apiVersion: string, spec: object = {}) => ({
  apiVersion,
  kind: 'Widget',
  metadata: {name: 'w'},
  spec,
})

/** Nothing listens on port 1, so each of these webhooks fails the ConfigMaps of its namespace. */
export const webhooks = (name: string, inNamespace: string, hooks = ['a'], clientConfig: object = {}) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'MutatingWebhookConfiguration',
  metadata: {name},
  webhooks: hooks.map((hook) => ({
    name: `${hook}.${name}.example.test`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: {url: 'https://127.0.0.1:1/', ...clientConfig},
    namespaceSelector: {matchLabels: {'kubernetes.io/metadata.name': inNamespace}},
    rules: [{apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['*']}],
  })),
})

export const asText = (objects: object[] | string) =>
  typeof objects === 'string' ? objects : objects.map((object) => JSON.stringify(object)).join('\n---\n')

/** `{'ConfigMap/a': 'created'}`. */
export const outcomes = ({items}) =>
  Object.fromEntries(items.map(({kind, name, outcome}) => [`${kind}/${name}`, outcome]))

export const item = ({json}, name: string) => json.items.find((candidate) => candidate.name === name)

/** Runs kubectl on the objects. */
export async function asAdmin(cluster: TestCluster, args: string[], objects: object[] | string) {
  const {code, stderr} = await kubectl([...args, '-f', '-'], {
    kubeconfig: cluster.admin,
    input: asText(objects),
  })
  if (code !== 0) throw new Error(stderr)
}

let scenes = 0

/** A namespace for one test, and a set in it. */
export async function scene(cluster: TestCluster) {
  const name = `scene-${++scenes}`
  await cluster.apply(namespace(name))
  const placed = (object) => ({...object, metadata: {namespace: name, ...object.metadata}})
  const run = async (objects: object[] | string, flags: string[] = [], account = cluster.product) => {
    const mark = cluster.mark()
    const named = flags.includes('--set-name') ? flags : ['--set-name', 'demo', ...flags]
    const result = await capk(['apply', '-f', '-', '-n', name, ...named], {
      kubeconfig: account,
      input: asText(objects),
    })
    return Object.assign(result, {writes: await account.writes(mark), requests: await account.requests(mark)})
  }
  return {
    name,
    placed,
    text: run,
    apply: (objects: object[] | string, flags: string[] = [], account = cluster.product) =>
      run(objects, ['-o', 'json', ...flags], account),
    read: (object) => cluster.read(placed(object)),
    /** As another manager would. */
    patch: async (object, patch: object, fieldManager = 'somebody', type = 'merge') => {
      return cluster.client.callForObject(await resourceOf(cluster.client, object), {
        verb: 'patch',
        method: 'PATCH',
        key: placed(object).metadata,
        subresource: 'status' in patch ? 'status' : undefined,
        query: {fieldManager},
        headers: {'content-type': `application/${type}-patch+json`},
        body: JSON.stringify(patch),
      })
    },
  }
}
