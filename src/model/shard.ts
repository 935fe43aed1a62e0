import {BadInput} from './failure.js'

/** One of `count` parts of a fleet, counted from 0. */
export interface Shard {
  readonly index: number
  readonly count: number
}

export const MOST_SHARDS = 1000

export function shardText({index, count}: Shard): string {
  return `${index}/${count}`
}

export function parseShard(text: string): Shard {
  const [index, count] = /^(\d+)\/(\d+)$/.exec(text)?.slice(1).map(Number) ?? []
  if (index === undefined || count === undefined)
    throw new BadInput(`"${text}" is not a shard.`, 'Give its index and the number of shards, such as 0/3.')
  if (count < 1 || count > MOST_SHARDS)
    throw new BadInput(`"${text}" asks for ${count} shards.`, `Give from 1 to ${MOST_SHARDS}.`)
  if (index >= count) {
    throw new BadInput(
      `There is no shard ${text}.`,
      `Shards are counted from 0, so the last is ${shardText({index: count - 1, count})}.`,
    )
  }
  return {index, count}
}
