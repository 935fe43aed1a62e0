import {RETIRED_NODES_ANNOTATION} from '../../model/annotations.js'
import type {MachinePool} from '../../model/cluster-api.js'

/** A Node that has been the pool's. The UID tells it from a later one of the same name. */
interface NodeIdentity {
  readonly name: string
  readonly uid: string
}

export function formatRetired(nodes: readonly NodeIdentity[]): string | null {
  return (
    nodes
      .map(({name, uid}) => `${name}=${uid}`)
      .sort()
      .join(',') || null
  )
}

/** The Nodes that the pool refers to, and those that it has noted as awaiting deletion. */
export function formerNodes({metadata, status}: MachinePool): NodeIdentity[] {
  const noted = (metadata.annotations?.[RETIRED_NODES_ANNOTATION] ?? '').split(',').map((entry) => {
    const [name, uid] = entry.split('=')
    return {name, uid}
  })
  const whole = [...(status?.nodeRefs ?? []), ...noted].flatMap(({name, uid}) =>
    name && uid ? {name, uid} : [],
  )
  return [...new Map(whole.map((node) => [node.uid, node])).values()]
}
