import {join} from 'node:path'
import {onAbort} from '../../kube/abort.js'
import {Child} from '../servers/child.js'

export const CONDA_PROGRAMS = ['micromamba', 'mamba', 'conda']
const PACKAGES = ['kubernetes-server=1.34.3', 'kubernetes-client=1.34.3', 'etcd']

/** Makes a throwaway environment in the folder, and gives the place of its programs. They are static. */
export async function installFromConda(
  program: string,
  folder: string,
  env: NodeJS.ProcessEnv,
  signal?: AbortSignal,
): Promise<string> {
  const prefix = join(folder, 'conda')
  const options = ['--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge']
  const unregistered = {...env, CONDA_REGISTER_ENVS: 'false', MAMBA_REGISTER_ENVS: 'false'}
  const installer = new Child(
    'it',
    [program, 'create', ...options, ...PACKAGES],
    join(folder, 'conda.log'),
    unregistered,
  )
  const stopListening = onAbort(signal, () => void installer.kill())
  await installer.ended
  stopListening()
  if (!installer.succeeded) throw installer.failure()
  return join(prefix, 'bin')
}
