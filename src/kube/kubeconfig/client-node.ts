import {Exit} from '../../model/failure.js'
import {KubeconfigError} from '../errors.js'
import {type Fields, parseKubeconfig, selectEntries, Unusable} from './document.js'
import type {KubeconfigOptions, ResolvedKubeconfig} from './local.js'
import {toEndpoint} from './to-endpoint.js'

/** `loadFromCluster` names a pod's token file in an auth-provider that only that library knows. */
function asKubectlHasIt(user: Fields): Fields {
  const provider = user.child('auth-provider')
  if (provider.text('name') !== 'tokenFile') return user
  return user.with({'auth-provider': null, tokenFile: provider.child('config').text('tokenFile')})
}

/** Reads what client-node's `KubeConfig.exportConfig()` gives. No other kubeconfig is looked at. */
export function resolveExported(
  exported: string,
  {context, namespace}: KubeconfigOptions,
): ResolvedKubeconfig {
  try {
    const entries = selectEntries(parseKubeconfig(exported, {folder: process.cwd()}), {context})
    if (!entries.context) throw new Unusable('has no current context')
    return {
      endpoint: toEndpoint(entries.cluster, asKubectlHasIt(entries.user)),
      context: entries.context,
      namespace: namespace || entries.namespace?.trim() || 'default',
    }
  } catch (error) {
    if (!(error instanceof Unusable)) throw error
    const next = 'Correct it, or choose another context.'
    throw new KubeconfigError('bad-kubeconfig', `The KubeConfig ${error.message}.`, next, Exit.usage)
  }
}
