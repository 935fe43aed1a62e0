import type {Client} from '../../kube/client.js'
import {systemClock} from '../../kube/clock.js'
import {ConfigMaps} from '../../model/core.js'
import {listWatch} from '../../watch/list-watch.js'
import {type ConfigMapChoice, scopeOf} from '../input/config-maps.js'
import {Faults} from '../input/faults.js'
import {listFiles, versionOf} from '../input/files.js'
import type {InputOptions} from '../input/load.js'
import {fingerprint, follow, type WatchOptions} from './drift.js'

/** Looking beats file events, which miss an editor's rename and the link swap of a mounted ConfigMap. */
const FILE_POLL_MS = 250

/** Whether the files are still as they were when their last change was announced. */
export type IsSettled = () => Promise<boolean>

async function filesVersion({paths, recursive, variables}: InputOptions): Promise<string> {
  const files = [...(await listFiles(paths, recursive, new Faults())), ...(variables?.files ?? [])]
  return (await Promise.all(files.map(versionOf))).join('\n')
}

/** A change counts once the files have stood still for a poll, so that half a save is not applied. */
async function watchFiles(input: InputOptions, {signal, onEvent}: WatchOptions): Promise<IsSettled> {
  let announced = await filesVersion(input)
  const poll = async (): Promise<void> => {
    for (let previous = announced; !signal.aborted; ) {
      await systemClock.sleep(FILE_POLL_MS, signal)
      const current = await filesVersion(input)
      if (current === previous && current !== announced) {
        announced = current
        onEvent('the input changed')
      }
      previous = current
    }
  }
  void poll()
  return async () => (await filesVersion(input)) === announced
}

function watchConfigMaps(client: Client, choice: ConfigMapChoice, options: WatchOptions): Promise<void> {
  const {signal, syncPeriodMs, onEvent} = options
  let states: Map<string, string> | undefined
  const summary = (): string => [...(states ?? [])].sort().join()
  return follow(
    listWatch(client, ConfigMaps, {...scopeOf(choice), signal, syncPeriodMs}),
    options,
    (event) => {
      const before = states && summary()
      if (event.type === 'synced')
        states = new Map(event.objects.map((map) => [map.metadata.name, fingerprint(map)]))
      else if (event.type === 'DELETED') states?.delete(event.object.metadata.name)
      else if ('object' in event) states?.set(event.object.metadata.name, fingerprint(event.object))
      if (before !== undefined && before !== summary()) onEvent('the provider ConfigMap changed')
      else if ('object' in event) onEvent()
    },
  )
}

/** Resolves once the present state is noted, so that a change after that cannot be missed. */
export async function watchSources(
  client: Client,
  input: InputOptions,
  options: WatchOptions,
): Promise<IsSettled> {
  if (input.configMap) await watchConfigMaps(client, input.configMap, options)
  return watchFiles(input, options)
}
