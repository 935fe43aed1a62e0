const NEWLINE = 0x0a

/** Splits on bytes, since a chunk can end inside a line or a character. */
export class LineSplitter {
  /** What has come since the last line break. The caller decides how much is too much. */
  unfinishedBytes = 0
  private pieces: Buffer[] = []

  /** The lines that this chunk completes. */
  take(chunk: Buffer): string[] {
    const lines: string[] = []
    let start = 0
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const piece = chunk.subarray(start, end)
      const line = this.pieces.length > 0 ? Buffer.concat([...this.pieces, piece]) : piece
      this.pieces = []
      this.unfinishedBytes = 0
      start = end + 1
      lines.push(line.toString())
    }
    if (start < chunk.length) this.pieces.push(chunk.subarray(start))
    this.unfinishedBytes += chunk.length - start
    return lines
  }
}
