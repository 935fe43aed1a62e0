import {createHash} from 'node:crypto'
import {createWriteStream} from 'node:fs'
import {basename, join} from 'node:path'
import {Readable} from 'node:stream'
import {pipeline} from 'node:stream/promises'
import {childController} from '../../kube/abort.js'
import {explain} from '../../model/failure.js'

const RELEASE = 'envtest-v1.34.1'
const SILENCE_MS = 30_000

/** As published by the controller-tools project. */
const SHA512: Readonly<Record<string, string>> = {
  'darwin-amd64':
    'd9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0',
  'darwin-arm64':
    '43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809',
  'linux-amd64':
    'c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd',
  'linux-arm64':
    'bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903',
}

export interface Archive {
  readonly url: string
  readonly sha512: string
}

export function officialArchive(
  platform: string = process.platform,
  arch: string = process.arch,
): Archive | undefined {
  const target = `${platform}-${arch === 'x64' ? 'amd64' : arch}`
  const sha512 = SHA512[target]
  const url = `https://github.com/kubernetes-sigs/controller-tools/releases/download/${RELEASE}/${RELEASE}-${target}.tar.gz`
  return sha512 ? {url, sha512} : undefined
}

async function download(url: string, path: string, signal: AbortSignal | undefined): Promise<string> {
  const transfer = childController(signal)
  const patience = setTimeout(() => transfer.abort(new Error('the server went silent')), SILENCE_MS)
  const hash = createHash('sha512')
  try {
    const reply = await fetch(url, {signal: transfer.signal})
    if (!reply.ok || !reply.body) throw new Error(`the server answered ${reply.status}`)
    const body = Readable.fromWeb(reply.body).on('data', (chunk: Buffer) => {
      hash.update(chunk)
      patience.refresh()
    })
    await pipeline(body, createWriteStream(path))
    return hash.digest('hex')
  } catch (error) {
    // fetch keeps the reason in its cause.
    throw error instanceof TypeError && error.cause ? new Error(explain(error.cause)) : error
  } finally {
    clearTimeout(patience)
    transfer.abort()
  }
}

/** Unpacks the named programs into the folder, and nothing before the whole archive has passed its checksum. */
export async function fetchArchive(
  {url, sha512}: Archive,
  programs: readonly string[],
  folder: string,
  signal?: AbortSignal,
): Promise<string> {
  const file = join(folder, 'envtest.tar.gz')
  if ((await download(url, file, signal)) !== sha512) throw new Error('its checksum is wrong')
  const {extract} = await import('tar')
  await extract({file, cwd: folder, filter: (path) => programs.includes(basename(path))})
  return join(folder, 'controller-tools/envtest')
}
