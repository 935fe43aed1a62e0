import {type Command, ModuleLoader, Plugin} from '@oclif/core'
import type {Manifest} from './manifest.js'

/**
 * Our commands, as oclif.manifest.json lists them. oclif's own loading searches for the package, reads
 * through the thread pool and starts a collator to sort: together, as long as Node takes to start.
 */
export class ManifestPlugin extends Plugin {
  constructor(root: string, manifest: Manifest) {
    super({root, isRoot: true})
    this.root = root
    this.pjson = manifest.pjson
    this.manifest = manifest
    const {name, version} = this.pjson
    Object.assign(this, {name, alias: name, version, type: 'core', hooks: {}, isRoot: true, valid: true})
    this.commands = Object.values(this.manifest.commands).map((command) => ({
      ...command,
      load: () => this.loadCommand(command),
    }))
  }

  private async loadCommand(command: Command.Cached): Promise<Command.Class> {
    const {module} = await ModuleLoader.loadWithDataFromManifest<{default: Command.Class}>(command, this.root)
    return Object.assign(module.default, {id: command.id, plugin: this})
  }
}
