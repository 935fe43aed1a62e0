/** Bytes that are no text in an encoding that can be told for sure. The message says what they are not. */
export class NotText extends Error {
  constructor(
    message: string,
    readonly line: number,
  ) {
    super(message)
  }
}

export function lineBreaksIn(text: string): number {
  let count = 0
  for (let at = text.indexOf('\n'); at >= 0; at = text.indexOf('\n', at + 1)) count++
  return count
}

/** UTF-8, unless a byte-order mark says UTF-16, as PowerShell writes it. */
function encodingOf(start: Buffer): string {
  return {fffe: 'utf-16le', feff: 'utf-16be'}[start.toString('hex', 0, 2)] ?? 'utf-8'
}

/** A file's text, without its byte-order mark. Other encodings are refused, since their letters would be lost. */
export function decodeText(bytes: Buffer): string {
  const encoding = encodingOf(bytes)
  const text = new TextDecoder(encoding).decode(bytes)
  const refuse = (what: string, at: number): never => {
    throw new NotText(what, lineBreaksIn(text.slice(0, at)) + 1)
  }
  const zero = text.indexOf('\0')
  if (zero >= 0) refuse('not UTF-8 text, nor UTF-16 with a byte-order mark', zero)
  const damaged = text.indexOf('\ufffd')
  try {
    // The mark of damage can also be a character that the file really holds.
    if (damaged >= 0) new TextDecoder(encoding, {fatal: true}).decode(bytes)
  } catch {
    refuse(`not ${encoding.slice(0, 6).toUpperCase()} text`, damaged)
  }
  return text
}

/** The same for a file that is read piece by piece: its bytes, as UTF-8. */
export async function* asUtf8(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let decoder: InstanceType<typeof TextDecoder> | undefined
  for await (const chunk of chunks) {
    decoder ??= new TextDecoder(encodingOf(chunk))
    yield Buffer.from(decoder.decode(chunk, {stream: true}))
  }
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
