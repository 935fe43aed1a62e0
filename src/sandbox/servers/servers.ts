import {tmpdir} from 'node:os'
import {join} from 'node:path'
import type {Binaries} from '../binaries/find.js'
import {allFinished} from '../until.js'
import {SandboxServer} from './api-server.js'
import {type Etcd, startEtcd} from './etcd.js'
import {Authority} from './pki.js'
import {type ScratchFolder, scratchFolder} from './scratch-folder.js'

/** One etcd and the API servers that share it, each under a prefix of its own. */
export class Servers {
  private readonly starts: Promise<SandboxServer>[] = []

  private constructor(
    readonly binaries: Binaries,
    readonly authority: Authority,
    readonly etcd: Etcd,
    private readonly scratch: ScratchFolder,
    private readonly signal?: AbortSignal,
  ) {}

  static async start(binaries: Binaries, parentFolder = tmpdir(), signal?: AbortSignal): Promise<Servers> {
    const authority = await Authority.create()
    const scratch = scratchFolder(parentFolder)
    try {
      const etcd = await startEtcd(binaries.etcd, scratch.path, signal)
      return new Servers(binaries, authority, etcd, scratch, signal)
    } catch (error) {
      await scratch.remove()
      throw error
    }
  }

  get folder(): string {
    return this.scratch.path
  }

  add(name: string, flags: readonly string[] = []): Promise<SandboxServer> {
    const {binaries, authority, etcd, folder, signal} = this
    const setup = {name, flags, authority, program: binaries.apiServer, etcdUrl: etcd.url}
    const start = SandboxServer.start({...setup, folder: join(folder, `${name}-server`)}, signal)
    this.starts.push(start)
    return start
  }

  /** Ends every process and removes every file. */
  async stop(): Promise<void> {
    await allFinished(this.starts.map((start) => start.then((server) => server.stop()).catch(() => {})))
    await this.etcd.child.kill()
    await this.scratch.remove()
  }
}
