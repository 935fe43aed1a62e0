/** A control-plane machine that has joined its cluster, and so runs a member of etcd. */
export interface Member {
  readonly name: string
  readonly isHealthy: boolean
}

export interface Quorum {
  /** `lone`: the only member goes. The API is down until it is back, but no order of steps could avoid that. */
  readonly is: 'kept' | 'lost' | 'lone'
  readonly members: number
  /** A majority of all members, healthy or not. */
  readonly needed: number
  /** The healthy members that stay. */
  readonly left: number
}

/** What becomes of etcd's quorum while the named members are down together. */
export function quorumWithout(members: readonly Member[], leaving: readonly string[]): Quorum {
  const staying = members.filter(({name}) => !leaving.includes(name))
  const left = staying.filter(({isHealthy}) => isHealthy).length
  const needed = Math.floor(members.length / 2) + 1
  const counts = {members: members.length, needed, left}
  if (left >= needed || staying.length === members.length) return {is: 'kept', ...counts}
  return {is: members.length === 1 ? 'lone' : 'lost', ...counts}
}
