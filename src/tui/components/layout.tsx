import {isDeepStrictEqual} from 'node:util'
import {Box, Text} from 'ink'
import {type FunctionComponent, memo, type ReactNode} from 'react'
import type {Paint} from '../../print/style.js'

/**
 * Ink draws the whole screen again whenever a `Box` or `Text` is rendered, changed or not. So they stand in
 * components made by this, which take plain data: a change that cannot be seen then costs no frame.
 */
export function pure<Props>(component: FunctionComponent<Readonly<Props>>): FunctionComponent<Props> {
  return memo(component, isDeepStrictEqual)
}

/** A line with something at each end. The right end gives way first. */
export const Bar = pure<{left: string; right?: string}>(({left, right}) => (
  <Box height={1} flexShrink={0} justifyContent="space-between" columnGap={1}>
    <Text wrap="truncate">{left}</Text>
    <Box flexShrink={1000}>
      <Text wrap="truncate">{right}</Text>
    </Box>
  </Box>
))

/** With `fills` they take the spare height, and stand at its start or in its middle. */
export const Lines = pure<{lines: readonly string[]; marked?: number; fills?: 'flex-start' | 'center'}>(
  ({lines, marked, fills}) => (
    <Box flexDirection="column" flexShrink={0} flexGrow={fills ? 1 : 0} justifyContent={fills}>
      {lines.map((line, at) => (
        <Box key={at} justifyContent={fills}>
          <Text wrap="truncate" inverse={at === marked}>
            {line || ' '}
          </Text>
        </Box>
      ))}
    </Box>
  ),
)

/** Each hint is a key and a word. Those for help and quit are the last to go. */
export function Hints(
  props: Readonly<{hints: (string | false | undefined)[]; width: number; paint: Paint}>,
): ReactNode {
  const shown = [...props.hints, '? help', 'q quit'].filter((hint) => typeof hint === 'string')
  while (shown.length > 2 && shown.join('  ').length > props.width) shown.splice(-3, 1)
  return (
    <Bar left={shown.map((hint) => hint.replace(/\S+$/, (word) => props.paint('dim', word))).join('  ')} />
  )
}
