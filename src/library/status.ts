import {type Action, patchStatus as statusAction} from '../model/action.js'
import type {MergePatch} from '../model/merge-patch.js'
import type {KubeObject} from '../model/object.js'
import type {Resource} from '../model/resource.js'

/** Like `patch`, for the status of an object in the management cluster. */
export function patchStatus(resource: Resource, seen: KubeObject, status: MergePatch, why: string): Action[] {
  const action = statusAction(resource, seen, status, why)
  return action ? [action] : []
}
