import {rmSync} from 'node:fs'
import {join} from 'node:path'
import {Child} from './child.js'
import {freePort, LOOPBACK, retryingTakenPorts} from './ports.js'

export interface Etcd {
  readonly url: string
  readonly child: Child
}

async function isHealthy(url: string): Promise<boolean> {
  try {
    const reply = await fetch(`${url}/health`, {signal: AbortSignal.timeout(2000)})
    return (await reply.text()).includes('"true"')
  } catch {
    return false
  }
}

export function startEtcd(program: string, folder: string, signal?: AbortSignal): Promise<Etcd> {
  return retryingTakenPorts(async () => {
    const url = `http://${LOOPBACK}:${await freePort()}`
    const peerUrl = `http://${LOOPBACK}:${await freePort()}`
    const data = join(folder, 'etcd')
    rmSync(data, {recursive: true, force: true})
    const flags = [
      `--data-dir=${data}`,
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      `--listen-peer-urls=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster=default=${peerUrl}`,
      '--unsafe-no-fsync',
      // A lone member still sits out one election before it serves.
      '--heartbeat-interval=40',
      '--election-timeout=200',
    ]
    // Before 3.5, etcd starts on ARM only when told to.
    const env = process.arch === 'arm64' ? {ETCD_UNSUPPORTED_ARCH: 'arm64'} : {}
    const child = new Child('etcd', [program, ...flags], join(folder, 'etcd.log'), env)
    await child.untilReady(() => isHealthy(url), signal)
    return {url, child}
  })
}
