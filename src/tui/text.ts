import {stripVTControlCharacters} from 'node:util'
import wrapAnsi from 'wrap-ansi'
import {oneLine, widthOf} from '../print/terminal-text.js'

export const unpainted = stripVTControlCharacters

/** Breaks a line, which may have colours, under its own indent. None of it is lost. */
export function fold(line: string, width: number): string[] {
  const bare = unpainted(line)
  if (widthOf(bare) <= width) return [line]
  const indent = ' '.repeat(Math.min(bare.search(/[^ ]|$/), Math.floor(width / 2)))
  const parts = wrapAnsi(line, width - indent.length, {hard: true}).split('\n')
  return parts.map((part) => indent + part)
}

/** Text from a cluster in at most `height` lines. A message can be a megabyte, so only what can fit is read. */
export function paragraph(text: string, width: number, height: number, ending = '…'): string[] {
  const start = text.slice(0, width * (height + 1))
  const lines = fold(oneLine(start), width)
  if (lines.length <= height && start === text) return lines
  const kept = lines.slice(0, Math.max(1, height))
  const [last = ''] = fold(kept.pop() ?? '', Math.max(1, width - ending.length))
  return [...kept, last + ending]
}

/** Banners share a quarter of the screen. */
export function bannerLines(banners: readonly string[], width: number, height: number): string[] {
  const room = Math.floor(height / 4)
  const shown = banners.length > room ? banners.slice(0, room - 1) : [...banners]
  if (shown.length < banners.length) shown.push(`${banners.length - shown.length} warnings do not fit.`)
  return shown.flatMap((text) => paragraph(`! ${text}`, width, Math.floor(room / shown.length)))
}
