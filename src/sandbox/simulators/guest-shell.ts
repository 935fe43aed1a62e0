// The few commands that a simulated guest knows. Nothing runs on this machine.
import {createInterface} from 'node:readline'
import type {ServerChannel} from 'ssh2'

export const USER = 'capk'
const SENTINEL = '/run/cluster-api/bootstrap-success.complete'

export interface GuestShell {
  readonly hostname: string
  isBootstrapped(): boolean
}

function answerTo(line: string, guest: GuestShell): {code: number; text: string} {
  if (line === 'hostname') return {code: 0, text: guest.hostname}
  if (line === 'whoami') return {code: 0, text: USER}
  if (line !== `cat ${SENTINEL}`)
    return {code: 127, text: `This simulated guest knows only hostname, whoami, exit and cat ${SENTINEL}.`}
  return guest.isBootstrapped()
    ? {code: 0, text: 'success'}
    : {code: 1, text: `cat: ${SENTINEL}: No such file or directory`}
}

function answer(channel: ServerChannel, line: string, guest: GuestShell, hasTerminal: boolean): number {
  const {code, text} = answerTo(line, guest)
  const stream = code === 0 || hasTerminal ? channel : channel.stderr
  stream.write(text + (hasTerminal ? '\r\n' : '\n'))
  return code
}

export function runLine(channel: ServerChannel, line: string, guest: GuestShell, hasTerminal: boolean): void {
  channel.exit(answer(channel, line, guest, hasTerminal))
  channel.end()
}

export async function runShell(
  channel: ServerChannel,
  guest: GuestShell,
  hasTerminal: boolean,
): Promise<void> {
  const lines = createInterface({
    input: channel,
    output: hasTerminal ? channel : undefined,
    terminal: hasTerminal,
    prompt: `${USER}@${guest.hostname}:~$ `,
  })
  let code = 0
  let isOpen = true
  lines.once('close', () => {
    isOpen = false
  })
  lines.prompt()
  for await (const typed of lines) {
    const line = typed.trim()
    const exit = /^exit(?: (\d{1,3}))?$/.exec(line)
    if (exit) {
      code = Number(exit[1] ?? code)
      break
    }
    if (line) code = answer(channel, line, guest, hasTerminal)
    if (isOpen) lines.prompt()
  }
  channel.exit(code)
  channel.end()
}
