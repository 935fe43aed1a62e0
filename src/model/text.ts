const BYTE_ORDER_MARKS: readonly [prefix: Buffer, encoding: string][] = [
  [Buffer.of(0xff, 0xfe), 'utf-16le'],
  [Buffer.of(0xfe, 0xff), 'utf-16be'],
]

/** A file's text, whether an editor saved it as UTF-8 or PowerShell as UTF-16. Any byte-order mark is dropped. */
export function decodeText(bytes: Buffer): string {
  const marked = BYTE_ORDER_MARKS.find(([prefix]) => bytes.subarray(0, prefix.length).equals(prefix))
  return new TextDecoder(marked?.[1] ?? 'utf-8').decode(bytes)
}

/** `1 machine`, `2 machines`. */
export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${count} ${count === 1 ? noun : plural}`
}

/** `a, b, c and 4 more`. */
export function someOf(names: readonly string[], most = 3): string {
  const shown = names.slice(0, most).join(', ')
  return names.length > most ? `${shown} and ${names.length - most} more` : shown
}

export function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1)
}
