import type {CustomResourceDefinition} from '../../model/core.js'
import {CONTROL_PLANE_GROUP} from './cluster-api.js'
import {anything, define} from './schema.js'

export const HOSTED_CONTROL_PLANE_KIND = 'KamajiControlPlane'

export function kamajiCrd(): CustomResourceDefinition {
  return define({
    group: CONTROL_PLANE_GROUP,
    version: 'v1alpha1',
    kind: HOSTED_CONTROL_PLANE_KIND,
    labels: {'cluster.x-k8s.io/v1beta1': 'v1alpha1'},
    status: anything,
    columns: {Ready: '.status.ready', Version: '.status.version'},
  })
}
