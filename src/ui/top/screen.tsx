import {Box, render, Text} from 'ink'
import {memo, type ReactElement} from 'react'
import type {Line} from './grid.js'
import type {Terminal} from './terminal.js'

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

const BodyLine = memo(
  ({text, isSelected}: Line): ReactElement => (
    <Box height={1} flexShrink={0}>
      <Text inverse={isSelected} wrap="truncate">
        {text}
      </Text>
    </Box>
  ),
)

const BarLine = memo(
  ({left, right}: Bar): ReactElement => (
    <Box height={1} flexShrink={0} justifyContent="space-between">
      <Text wrap="truncate">{left}</Text>
      <Text wrap="truncate">{right}</Text>
    </Box>
  ),
)

/** Lines are keyed by their place on screen, which is what a terminal draws by. */
function placed<T>(items: readonly T[], element: (item: T, key: number) => ReactElement): ReactElement[] {
  return items.map(element)
}

function Bars({bars}: {readonly bars: readonly Bar[]}): ReactElement[] {
  return placed(bars, (bar, key) => <BarLine key={key} {...bar} />)
}

function Screen({columns, rows, header, body, placeholder, footer}: Frame): ReactElement {
  return (
    <Box flexDirection="column" width={columns} height={rows}>
      <Bars bars={header} />
      <Box flexDirection="column" flexGrow={1}>
        {placed(body, (line, key) => (
          <BodyLine key={key} {...line} />
        ))}
        {placeholder && (
          <Box flexDirection="column" flexGrow={1} alignItems="center" justifyContent="center">
            {placed(placeholder, (text, key) => (
              <BodyLine key={key} text={text} />
            ))}
          </Box>
        )}
      </Box>
      <Bars bars={footer} />
    </Box>
  )
}

export interface Canvas {
  draw(frame: Frame): void
  close(): void
}

export function inkCanvas(terminal: Terminal): Canvas {
  // `debug` makes Ink write whole frames at once, whatever CI variables are set. It needs no more of a stream.
  const stdout = terminal as unknown as NodeJS.WriteStream
  const ink = render(null, {stdout, debug: true, patchConsole: false, isScreenReaderEnabled: false})
  return {draw: (frame) => ink.rerender(<Screen {...frame} />), close: () => ink.unmount()}
}
