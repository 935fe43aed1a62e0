import {spawnSync} from 'node:child_process'

export function promtool(args: string[], input?: string) {
  const {status, stdout, stderr} = spawnSync('promtool', args, {input, encoding: 'utf8'})
  return {status, output: stdout + stderr}
}

export const promtoolMissing = promtool(['--version']).status !== 0
