import {spawn} from 'node:child_process'
import {EventEmitter, once} from 'node:events'
import {createInterface} from 'node:readline'
import type {startInTerminal} from '../test/support/index.js'

/** Types into a terminal and reads it over one open connection. Starting tmux for each would take 15 ms. */
export async function controlOf(terminal: Awaited<ReturnType<typeof startInTerminal>>) {
  const socket = (await terminal.tmux('display-message', '-p', '#{socket_path}')).trim()
  const tmux = spawn('tmux', ['-u', '-S', socket, '-C', 'attach'], {stdio: ['pipe', 'pipe', 'inherit']})
  const events = new EventEmitter()
  let reply: string[] | undefined
  let outputs = 0
  createInterface({input: tmux.stdout}).on('line', (line) => {
    if (/^%(end|error) /.test(line)) {
      events.emit('reply', reply?.join('\n'))
      reply = undefined
    } else if (reply) reply.push(line)
    else if (line.startsWith('%begin ')) reply = []
    else if (line.startsWith('%output ')) events.emit('output', ++outputs)
  })
  const nextReply = async (): Promise<string> => (await once(events, 'reply'))[0]
  const command = (line: string) => {
    tmux.stdin.write(`${line}\n`)
    return nextReply()
  }
  await nextReply()
  return {
    type: (character: string) => command(`send-keys -H ${character.charCodeAt(0).toString(16)}`),
    async shown(isShown: (screen: string) => boolean) {
      for (let seen = outputs; !isShown(await command('capture-pane -p')); seen = outputs)
        if (seen === outputs) await once(events, 'output', {signal: AbortSignal.timeout(90_000)})
    },
    close: () => tmux.stdin.end(),
  }
}
