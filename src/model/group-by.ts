/** `Map.groupBy`, which Node 20 lacks. An item without a key is left out. */
export function groupBy<T, Key>(
  items: readonly T[],
  keyOf: (item: T) => Key | undefined,
): Map<Key, [T, ...T[]]> {
  const groups = new Map<Key, [T, ...T[]]>()
  for (const item of items) {
    const key = keyOf(item)
    if (key !== undefined && !groups.get(key)?.push(item)) groups.set(key, [item])
  }
  return groups
}
