import {spawn} from 'node:child_process'
import {channel} from 'node:diagnostics_channel'
import {once} from 'node:events'
import {text} from 'node:stream/consumers'
import {Sensitive} from '../model/sensitive.js'
import type {ClientCertificate, ExecPlugin} from './endpoint.js'
import {KubeconfigError} from './errors.js'

/** Whoever subscribes gets, as text, what plugins would otherwise write to our stderr. */
const pluginOutput = channel('kubectl-capk:login-plugin')

export interface IssuedCredential {
  readonly token?: Sensitive
  readonly certificate?: ClientCertificate
  readonly expiresAt?: number
}

interface ExecCredential {
  readonly status?: {
    readonly token?: string
    readonly clientCertificateData?: string
    readonly clientKeyData?: string
    readonly expirationTimestamp?: string
  }
}

function failure({command}: ExecPlugin, what: string, next = 'Run it by hand to see why.'): KubeconfigError {
  return new KubeconfigError('bad-kubeconfig', `The login plugin ${command} ${what}.`, next)
}

function parseCredential(output: string, plugin: ExecPlugin): IssuedCredential {
  let status: ExecCredential['status']
  try {
    status = (JSON.parse(output) as ExecCredential).status
  } catch {
    throw failure(plugin, 'did not print an ExecCredential')
  }
  const {token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp} = status ?? {}
  if (!token && !(cert && key)) throw failure(plugin, 'gave neither a token nor a certificate with its key')
  return {
    token: token ? Sensitive.of(token) : undefined,
    certificate: cert && key ? {cert: Buffer.from(cert), key: Sensitive.of(key)} : undefined,
    expiresAt: expirationTimestamp ? Date.parse(expirationTimestamp) : undefined,
  }
}

/** Runs the user's own login plugin, which may talk to them on the terminal. */
export async function runExecPlugin(plugin: ExecPlugin, signal: AbortSignal): Promise<IssuedCredential> {
  const interactive = plugin.interactiveMode !== 'Never' && process.stdin.isTTY === true
  if (plugin.interactiveMode === 'Always' && !interactive) {
    throw failure(plugin, 'needs a terminal', 'Run this command on one.')
  }
  const request = {
    kind: 'ExecCredential',
    apiVersion: plugin.apiVersion,
    spec: {cluster: plugin.cluster, interactive},
  }
  const env = Object.fromEntries(
    Object.entries(plugin.env).map(([name, value]) => [name, value.revealText()]),
  )
  const child = spawn(plugin.command, plugin.args, {
    env: {...process.env, ...env, KUBERNETES_EXEC_INFO: JSON.stringify(request)},
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', pluginOutput.hasSubscribers ? 'pipe' : 'inherit'],
    signal,
  })
  child.stderr?.setEncoding('utf8').on('data', (said: string) => pluginOutput.publish(said))
  const [output] = await Promise.all([child.stdout ? text(child.stdout) : '', once(child, 'close')]).catch(
    (error: NodeJS.ErrnoException) => {
      signal.throwIfAborted()
      if (error.code !== 'ENOENT') throw failure(plugin, `could not be started (${error.code})`)
      throw failure(
        plugin,
        'is not installed',
        plugin.installHint?.trim() ?? 'Install it, or put it on the PATH.',
      )
    },
  )
  if (child.exitCode !== 0)
    throw failure(plugin, `failed (${child.signalCode ?? `exit code ${child.exitCode}`})`)
  return parseCredential(output, plugin)
}
