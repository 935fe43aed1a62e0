import {accessSync, constants, statSync} from 'node:fs'
import {delimiter, join} from 'node:path'
import {Failure} from '../../model/failure.js'

export interface Binaries {
  readonly etcd: string
  readonly apiServer: string
  readonly kubectl?: string
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK)
    return statSync(path).isFile()
  } catch {
    return false
  }
}

export async function findBinaries(env: NodeJS.ProcessEnv = process.env): Promise<Binaries> {
  const folders = [env.KUBEBUILDER_ASSETS ?? '', ...(env.PATH ?? '').split(delimiter)].filter(Boolean)
  const find = (name: string) => folders.map((folder) => join(folder, name)).find(isProgram)
  const [etcd, apiServer, kubectl] = ['etcd', 'kube-apiserver', 'kubectl'].map(find)
  if (etcd && apiServer) return {etcd, apiServer, kubectl}
  throw new Failure('Cannot find etcd and kube-apiserver.', 'Set KUBEBUILDER_ASSETS to their folder.')
}
