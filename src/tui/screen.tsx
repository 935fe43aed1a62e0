import {Writable} from 'node:stream'
import {Box, render, Text} from 'ink'
import type {ReactElement} from 'react'
import type {Line} from './grid.js'

/** A line with something at each end. */
export interface Bar {
  readonly left: string
  readonly right?: string
}

/** All that is on screen. Its text is safe for a terminal, and fits. */
export interface Frame {
  readonly columns: number
  readonly rows: number
  readonly header: readonly Bar[]
  readonly body: readonly Line[]
  /** Stands in the middle of a body that has nothing to show. */
  readonly placeholder?: readonly string[]
  readonly footer: readonly Bar[]
}

type Strip = Bar | Line | {readonly centred: string}

function StripView({strip}: {readonly strip: Strip}): ReactElement {
  if ('left' in strip) {
    return (
      <Box height={1} justifyContent="space-between">
        <Text wrap="truncate">{strip.left}</Text>
        <Text wrap="truncate">{strip.right}</Text>
      </Box>
    )
  }
  const isCentred = 'centred' in strip
  return (
    <Box height={1} justifyContent={isCentred ? 'center' : 'flex-start'}>
      <Text inverse={!isCentred && strip.isSelected} wrap="truncate">
        {isCentred ? strip.centred : strip.text}
      </Text>
    </Box>
  )
}

function stripsOf({rows, header, body, placeholder = [], footer}: Frame): Strip[] {
  const blanks = (count: number): Strip[] => Array.from({length: count}, () => ({text: ''}))
  const spare = rows - header.length - body.length - placeholder.length - footer.length
  const above = Math.floor(spare / 2)
  const middle = placeholder.map((centred) => ({centred}))
  return [...header, ...body, ...blanks(above), ...middle, ...blanks(spare - above), ...footer]
}

/**
 * Renders frames with Ink. Ink works through every cell that it is given, which takes some 30 ms for a
 * large screen, so it is given only the lines that need layout or style and were not in the frame before.
 */
export class Screen {
  private output = ''
  private rendered = new Map<string, string>()
  private readonly sink = Object.assign(
    new Writable({
      decodeStrings: false,
      write: (text: string, _, done) => {
        this.output = text
        done()
      },
    }),
    {columns: 80},
  )
  // `debug` makes Ink write whole frames at once, whatever CI variables are set. It needs no more of a stream.
  private readonly ink = render(null, {
    stdout: this.sink as unknown as NodeJS.WriteStream,
    debug: true,
    patchConsole: false,
    isScreenReaderEnabled: false,
  })

  lines(frame: Frame): string[] {
    const strips = stripsOf(frame).map((strip) => [JSON.stringify([frame.columns, strip]), strip] as const)
    for (const [id, strip] of strips)
      if ('text' in strip && !strip.isSelected) this.rendered.set(id, strip.text)
    const fresh = [...new Map(strips)].filter(([id]) => !this.rendered.has(id))
    if (fresh.length > 0) {
      this.sink.columns = frame.columns
      this.ink.rerender(
        <Box flexDirection="column" width={frame.columns}>
          {fresh.map(([id, strip]) => (
            <StripView key={id} strip={strip} />
          ))}
        </Box>,
      )
      const lines = this.output.split('\n')
      for (const [at, [id]] of fresh.entries()) this.rendered.set(id, lines[at] ?? '')
    }
    this.rendered = new Map(strips.map(([id]) => [id, this.rendered.get(id) ?? '']))
    return strips.map(([id]) => this.rendered.get(id) ?? '')
  }

  close(): void {
    this.ink.unmount()
  }
}
