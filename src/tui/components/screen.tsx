import {Box, Text, useApp, useStdout} from 'ink'
import {type ReactNode, useEffect, useState} from 'react'
import {useCommands} from '../hooks/use-keys.js'
import {App, type AppProps} from './app.js'

const SMALLEST = {width: 29, height: 8}
const CLEAR = '\u001b[2J\u001b[H'
/** By then Ink has drawn a frame of the new size. */
const AFTER_RESIZE_MS = 50

/** All of `top`, at the size of its terminal. It needs a `Keyboard` around it. */
export function Screen({onSuspend, ...props}: AppProps & {onSuspend?(): void}): ReactNode {
  const {exit} = useApp()
  // Ink draws its whole frame again after anything that is written through it.
  const {stdout, write} = useStdout()
  const [resizes, setResizes] = useState(0)
  useEffect(() => {
    const onResize = (): void => setResizes((count) => count + 1)
    const timer = resizes > 0 ? setTimeout(write, AFTER_RESIZE_MS, CLEAR) : undefined
    stdout.on('resize', onResize)
    return () => {
      stdout.off('resize', onResize)
      clearTimeout(timer)
    }
  }, [stdout, write, resizes])
  useCommands({
    quit: () => exit(),
    redraw: () => write(CLEAR),
    suspend: () => {
      onSuspend?.()
      write(CLEAR)
    },
  })

  // Ink erases to the end of each line, which in many terminals would take a last column with it.
  const size = {width: (stdout.columns || 80) - 1, height: stdout.rows || 24}
  const isVisible = size.width >= SMALLEST.width && size.height >= SMALLEST.height
  return (
    <Box {...size}>
      {!isVisible && <Text>Too small; q quits</Text>}
      <Box flexDirection="column" width="100%" display={isVisible ? 'flex' : 'none'}>
        <App {...props} {...(isVisible ? size : SMALLEST)} isVisible={isVisible} />
      </Box>
    </Box>
  )
}
