// Which namespaces a controller's Lease stands for: those that the controller watches.
import type {Lease} from './core.js'
import {beside, type KubeObject, type ObjectKey} from './object.js'

interface Container {
  readonly command?: readonly string[]
  readonly args?: readonly string[]
  readonly env?: readonly {
    readonly name: string
    readonly value?: string
    readonly valueFrom?: {readonly fieldRef?: {readonly fieldPath: string}}
  }[]
}

/** A Deployment, as far as it is read here. */
export interface ControllerDeployment extends KubeObject {
  readonly spec?: {readonly template?: {readonly spec?: {readonly containers?: readonly Container[]}}}
}

/** controller-runtime holds a Lease as `<pod>_<UUID>`, and a Deployment's pod is `<Deployment>-<hash>-<suffix>`. */
const HOLDER = /^([a-z\d][a-z\d.-]*)-[a-z\d]{1,10}-[a-z\d]{5}_/
const NAMESPACE = /^[a-z\d]([a-z\d-]*[a-z\d])?$/

/** The Deployment whose pod holds the Lease, or held it last. */
export function holderDeploymentOf(lease: Lease): ObjectKey | undefined {
  const [, name] = HOLDER.exec(lease.spec?.holderIdentity ?? '') ?? []
  return name ? beside(lease, name) : undefined
}

export const wordsOf = ({command = [], args = []}: Container): string[] => [...command, ...args]

function namespaceFlagOf(container: Container, podNamespace = ''): string | undefined {
  const words = wordsOf(container)
  // Our own `reconcile` takes -A beside a namespace.
  if (words.some((word) => /^(-A|--all-namespaces)(=|$)/.test(word))) return undefined
  const values = words.flatMap((word, at) => {
    const [flag, attached] = /^--?namespace(?:=(.*))?$/s.exec(word) ?? []
    return flag ? [attached ?? words[at + 1] ?? ''] : []
  })
  const expanded = values.at(-1)?.replace(/\$\((\w+)\)/g, (reference, name: string) => {
    const {value, valueFrom} = container.env?.findLast((variable) => variable.name === name) ?? {}
    return value ?? (valueFrom?.fieldRef?.fieldPath === 'metadata.namespace' ? podNamespace : reference)
  })
  return expanded && NAMESPACE.test(expanded) ? expanded : undefined
}

/** The one namespace that a controller's `--namespace` confines it to. None if it watches all, or that cannot be told. */
export function watchedNamespaceOf(deployment: ControllerDeployment | undefined): string | undefined {
  const containers = deployment?.spec?.template?.spec?.containers ?? []
  const electing = containers.filter((each) =>
    wordsOf(each).some((word) => /^--?leader-elect(=|$)/.test(word)),
  )
  const [first, ...others] = (electing.length > 0 ? electing : containers).map((each) =>
    namespaceFlagOf(each, deployment?.metadata.namespace),
  )
  return others.every((other) => other === first) ? first : undefined
}

/** Whether a Lease whose controller watches `watched` has a say in `namespace`. Either may be none, for all. */
export function standsFor(watched: string | undefined, namespace: string | undefined): boolean {
  return watched === undefined || namespace === undefined || watched === namespace
}
