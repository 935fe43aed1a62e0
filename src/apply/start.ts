import type {Catalog} from '../kube/discovery.js'
import type {KubeObject} from '../model/object.js'
import type {Context} from './context.js'
import {Inventory} from './inventory.js'
import {type MemberLists, survey} from './survey.js'
import {readOwner} from './targets.js'

/** What a pass reads first. None of it depends on the input. */
export interface Start {
  readonly catalog: Catalog
  readonly inventory: Inventory
  readonly owner?: KubeObject
  /** All are asked for after the inventory was read, so taking the lock proves that no run wrote since. */
  readonly lists: MemberLists
}

export async function readStart(context: Context, discovery: Promise<Catalog>): Promise<Start> {
  const [catalog, inventory, owner] = await Promise.all([
    discovery,
    Inventory.read(context),
    readOwner(context),
  ])
  return {catalog, inventory, owner, lists: new Map()}
}

/** Also asks for the set's members, which the server can list while the input is still being parsed. */
export async function readAhead(context: Context): Promise<Start> {
  const start = await readStart(context, context.client.schemas.discovery.catalog())
  const {catalog, inventory, lists} = start
  const set = {...context.set, formerIds: inventory.formerIds}
  // The pass's own survey meets the failure of any list that it needs.
  survey({...context, set}, [], inventory.places, catalog, lists).catch(() => {})
  return start
}
