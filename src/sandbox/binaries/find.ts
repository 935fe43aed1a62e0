import {accessSync, constants, copyFileSync, mkdirSync, renameSync, statSync} from 'node:fs'
import {basename, delimiter, join, resolve} from 'node:path'
import {cacheFolder} from '../../kube/cache-folder.js'
import {BadInput, explain, Failure, sentence} from '../../model/failure.js'
import {scratchFolder} from '../servers/scratch-folder.js'
import {CONDA_PROGRAMS, installFromConda} from './conda.js'
import {type Archive, fetchArchive, officialArchive} from './envtest.js'

const PROGRAMS = ['etcd', 'kube-apiserver', 'kubectl']
const CACHED = 'kubernetes-1.34'

export interface Binaries {
  readonly etcd: string
  readonly apiServer: string
  readonly kubectl?: string
}

interface Search {
  readonly env?: NodeJS.ProcessEnv
  readonly needsKubectl?: boolean
  readonly archive?: Archive
  readonly signal?: AbortSignal
  /** Told before anything is fetched. */
  readonly onFetch?: (notice: string) => void
}

/** One way to get the programs. It works in a scratch folder, and gives the folder that they are in. */
interface Route {
  readonly name: string
  fetch(folder: string): Promise<string>
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK)
    return statSync(path).isFile()
  } catch {
    return false
  }
}

function programIn(folders: readonly string[], name: string): string | undefined {
  return folders.map((folder) => resolve(folder, name)).find(isProgram)
}

/** A program appears in the cache whole or not at all. */
async function fillCache(route: Route, cache: string): Promise<void> {
  mkdirSync(cache, {recursive: true})
  const scratch = scratchFolder(cache)
  try {
    const source = await route.fetch(scratch.path)
    const staged = join(scratch.path, CACHED)
    mkdirSync(staged)
    for (const name of PROGRAMS) {
      if (!isProgram(join(source, name))) throw new Error(`it brought no ${name}`)
      copyFileSync(join(source, name), join(staged, name))
    }
    mkdirSync(join(cache, CACHED), {recursive: true})
    for (const name of PROGRAMS) renameSync(join(staged, name), join(cache, CACHED, name))
  } finally {
    await scratch.remove()
  }
}

/** Looks in `KUBEBUILDER_ASSETS`, our cache and `PATH`, and failing those fetches into the cache. */
export async function findBinaries(search: Search = {}): Promise<Binaries> {
  const {env = process.env, archive = officialArchive(), needsKubectl, signal, onFetch} = search
  if (process.platform === 'win32') throw new Failure('The sandbox needs Linux or macOS.', 'Run it in WSL.')
  const cache = cacheFolder(env)
  const path = env.PATH?.split(delimiter).filter(Boolean) ?? []
  const assets = env.KUBEBUILDER_ASSETS ? [env.KUBEBUILDER_ASSETS] : []
  const lacking = assets.length > 0 && PROGRAMS.slice(0, 2).find((name) => !programIn(assets, name))
  if (lacking) {
    throw new BadInput(
      `KUBEBUILDER_ASSETS names ${assets[0]}, which has no ${lacking} to run.`,
      'Correct it, or unset it to have the programs fetched.',
    )
  }
  const installed = (): Binaries | undefined => {
    const [etcd, apiServer, kubectl] = PROGRAMS.map((name) =>
      programIn([...assets, join(cache, CACHED), ...path], name),
    )
    return etcd && apiServer && (kubectl || !needsKubectl) ? {etcd, apiServer, kubectl} : undefined
  }

  const conda = CONDA_PROGRAMS.map((name) => programIn(path, name)).find(Boolean)
  const routes: Route[] = []
  if (conda)
    routes.push({name: basename(conda), fetch: (folder) => installFromConda(conda, folder, env, signal)})
  if (archive)
    routes.push({name: archive.url, fetch: (folder) => fetchArchive(archive, PROGRAMS, folder, signal)})
  const problems: string[] = []
  for (const route of routes) {
    if (installed()) break
    onFetch?.(`Fetching etcd, kube-apiserver and kubectl into ${cache}, once, using ${route.name}.`)
    await fillCache(route, cache).catch((error) =>
      problems.push(sentence(`${route.name} failed: ${explain(error)}`)),
    )
    signal?.throwIfAborted()
  }
  const binaries = installed()
  if (binaries) return binaries
  throw new Failure(
    ['Cannot find or fetch etcd and kube-apiserver.', ...problems].join('\n'),
    'Put them on PATH, or set KUBEBUILDER_ASSETS to their folder.',
  )
}
