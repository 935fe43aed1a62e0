// Loaded into the product by a soak. On SIGUSR2 it prints what the process holds.
import {createHook} from 'node:async_hooks'
import {getHeapSpaceStatistics, setFlagsFromString} from 'node:v8'
import {runInNewContext} from 'node:vm'

// Node's own list of active resources leaves out timers that do not keep the process alive.
const timers = new Set()
createHook({init: (_, type, __, timer) => type === 'Timeout' && timers.add(timer)}).enable()

let collect
process.on('SIGUSR2', () => {
  setFlagsFromString('--expose-gc')
  collect ??= runInNewContext('gc')
  for (const timer of timers) if (timer._destroyed) timers.delete(timer)
  collect()
  collect()
  // Compiled code grows for as long as the optimiser finds work.
  const data = getHeapSpaceStatistics().filter(({space_name}) => !/code|trusted/.test(space_name))
  const sample = {
    heap: data.reduce((sum, space) => sum + space.space_used_size, 0),
    buffers: process.memoryUsage().arrayBuffers,
    sockets: process.getActiveResourcesInfo().filter((type) => type === 'TCPSocketWrap').length,
    timers: timers.size,
  }
  process.stderr.write(`SAMPLE ${JSON.stringify(sample)}\n`)
})
