import {fieldAt, recordsIn} from '../../model/fields.js'
import {CRD, groupKindOf, WEBHOOK_CONFIGURATIONS} from '../../model/group-kind.js'
import {isRecord} from '../../model/object.js'
import type {Manifest} from './manifest.js'

type Subject = Manifest['object']

const INJECTION = /^cert-manager\.io\/inject-|\/inject-cabundle$/

function bundleHolders(object: Subject): unknown[] {
  const kind = groupKindOf(object)
  if (kind === CRD) return [fieldAt(object, 'spec', 'conversion', 'webhook', 'clientConfig')]
  if (kind === 'APIService.apiregistration.k8s.io') return [object.spec]
  return WEBHOOK_CONFIGURATIONS.includes(kind)
    ? recordsIn(object.webhooks).map(({clientConfig}) => clientConfig)
    : []
}

/** Blank, or a word for one; and where an injector is asked for, anything that is no certificate. */
function isPlaceholder(bundle: unknown, isInjected: boolean): boolean {
  if (typeof bundle !== 'string') return bundle === null
  const content = Buffer.from(bundle, 'base64').toString()
  if (isInjected) return !content.includes('-----BEGIN')
  return [bundle, content].some((text) => /^(?:\\n|placeholder)?$/i.test(text.trim()))
}

/** Removes, in place, the fields that a manifest only holds open for a controller. Gives their names. */
export function concedeFields(object: Subject): string[] {
  const isInjected = Object.keys(object.metadata.annotations ?? {}).some((name) => INJECTION.test(name))
  const holders = bundleHolders(object)
    .filter(isRecord)
    .filter(({caBundle}) => isPlaceholder(caBundle, isInjected))
  for (const holder of holders) delete holder.caBundle
  if (holders.length > 0) return ['placeholder caBundle']
  const isAggregated =
    groupKindOf(object) === 'ClusterRole.rbac.authorization.k8s.io' && object.aggregationRule
  const isEmpty = object.rules === null || (Array.isArray(object.rules) && object.rules.length === 0)
  return isAggregated && isEmpty && Reflect.deleteProperty(object, 'rules') ? ['empty rules'] : []
}

/** The server does this too, but then no manager owns the keys, and a dropped one would stay for ever. */
export function foldStringData(object: Subject): void {
  if (groupKindOf(object) !== 'Secret' || !isRecord(object.stringData)) return
  const encoded = Object.entries(object.stringData).map(([key, text]) => [
    key,
    Buffer.from(String(text ?? '')).toString('base64'),
  ])
  Object.assign(object, {data: {...(object.data ?? {}), ...Object.fromEntries(encoded)}})
  Reflect.deleteProperty(object, 'stringData')
}
