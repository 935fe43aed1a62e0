import type {Client} from '../src/kube/client.js'
import {Source} from '../src/watch/source.js'

/** Gives a way to await the next change of a kind that passes a test. */
export async function nextChangeOf(
  client: Client,
  resource,
  options: {namespace?: string; signal: AbortSignal},
) {
  let onChange = (_: any) => {}
  await new Source(client, resource, {...options, onChange: ({after}) => after && onChange(after)}).start()
  return (isAwaited: (object) => boolean) =>
    new Promise<void>((resolve) => {
      onChange = (object) => isAwaited(object) && resolve()
    })
}
