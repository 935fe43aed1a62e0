import {capkCrds} from '../../src/sandbox/crds/capk.js'
import {clusterApiCrds} from '../../src/sandbox/crds/cluster-api.js'
import {kubevirtCrds} from '../../src/sandbox/crds/kubevirt.js'
import {upstreamCrds} from './upstream.js'

const OURS = {
  'cluster-api': () => clusterApiCrds('v1beta2'),
  'cluster-api-v1beta1': () => clusterApiCrds('v1beta1'),
  capk: () => capkCrds('new'),
  'capk-old': () => capkCrds('old'),
  kubevirt: kubevirtCrds,
}

type UpstreamSet =
  | 'cluster-api-v1beta1'
  | 'cluster-api-v1beta2'
  | 'capk-v0.10'
  | 'capk-v0.11'
  | 'capk-main'
  | 'kubevirt'
  | 'kubesphere'
  | 'cert-manager'

export type CrdSet = keyof typeof OURS | `upstream/${UpstreamSet}`

export function crdsOf(set: CrdSet): any[] {
  return set.startsWith('upstream/') ? upstreamCrds(set.slice('upstream/'.length)) : OURS[set]()
}
