import {type ChildProcess, spawn} from 'node:child_process'
import {channel} from 'node:diagnostics_channel'
import {once} from 'node:events'
import type {Readable} from 'node:stream'
import {isatty} from 'node:tty'
import {Sensitive} from '../model/sensitive.js'
import {maybe, shaped, text, time} from '../model/shape.js'
import type {ExecPlugin, IssuedCredential} from './endpoint.js'
import {KubeconfigError} from './errors.js'
import {parseYaml} from './kubeconfig/document.js'
import {textOf, Unusable} from './kubeconfig/files.js'
import {loginTerminal} from './login-terminal.js'

/** Whoever subscribes gets, as text, what plugins would otherwise write to our stderr. */
const pluginOutput = channel('kubectl-capk:login-plugin')

const MOST_OUTPUT_BYTES = 2 ** 20

interface ExecCredential {
  readonly apiVersion?: string
  readonly status?: {
    readonly token?: string
    readonly clientCertificateData?: string
    readonly clientKeyData?: string
    readonly expirationTimestamp?: string
  }
}

const STATUS = {
  token: maybe(text),
  clientCertificateData: maybe(text),
  clientKeyData: maybe(text),
  expirationTimestamp: maybe(time),
}
const isExecCredential = shaped({status: maybe(shaped(STATUS))}, {kind: (kind) => kind === 'ExecCredential'})

function failure({command}: ExecPlugin, what: string, next = 'Run it by hand to see why.'): KubeconfigError {
  return new KubeconfigError('bad-kubeconfig', `The login plugin ${command} ${what}.`, next)
}

async function readOutput(stdout: Readable, plugin: ExecPlugin): Promise<Buffer> {
  let output = Buffer.alloc(0)
  for await (const chunk of stdout) {
    output = Buffer.concat([output, chunk])
    if (output.length > MOST_OUTPUT_BYTES) throw failure(plugin, 'printed more than 1 MiB')
  }
  return output
}

/** kubectl takes YAML too. */
function documentIn(output: Buffer): unknown {
  try {
    return parseYaml(textOf(output))
  } catch (error) {
    if (error instanceof Unusable) return undefined
    throw error
  }
}

function parseCredential(output: Buffer, plugin: ExecPlugin): IssuedCredential {
  const document = documentIn(output)
  if (!isExecCredential(document)) throw failure(plugin, 'did not print an ExecCredential')
  const {apiVersion = plugin.apiVersion, status} = document as ExecCredential
  if (apiVersion !== plugin.apiVersion) {
    const next = "Update the plugin, or the apiVersion in the kubeconfig's exec."
    throw failure(plugin, `did not answer in ${plugin.apiVersion}`, next)
  }
  const {token, clientCertificateData: cert, clientKeyData: key, expirationTimestamp} = status ?? {}
  if (Boolean(cert) !== Boolean(key)) throw failure(plugin, 'gave only one of a certificate and its key')
  if (!token && !cert) throw failure(plugin, 'gave neither a token nor a certificate with its key')
  return {
    token: token ? Sensitive.of(token) : undefined,
    certificate: cert && key ? {cert: Buffer.from(cert), key: Sensitive.of(key)} : undefined,
    expiresAt: expirationTimestamp ? Date.parse(expirationTimestamp) : undefined,
  }
}

function killGroup(child: ChildProcess): void {
  try {
    if (child.pid) process.kill(-child.pid, 'SIGKILL')
  } catch {
    child.kill('SIGKILL')
  }
}

/** Runs the user's own login plugin, which may talk to them on the terminal. */
export async function runExecPlugin(plugin: ExecPlugin, signal: AbortSignal): Promise<IssuedCredential> {
  // A full screen holds the terminal in raw mode. It would take the user's keys, and draw over the question.
  const isScreenUp = isatty(0) && process.stdin.isRaw
  const interactive = plugin.interactiveMode !== 'Never' && !plugin.isUnattended && isatty(0) && !isScreenUp
  if (plugin.interactiveMode === 'Always' && !interactive) {
    throw failure(
      plugin,
      'needs a terminal',
      isScreenUp ? 'Quit, and start again.' : 'Run this command on one.',
    )
  }
  const request = {
    kind: 'ExecCredential',
    apiVersion: plugin.apiVersion,
    spec: {cluster: plugin.cluster, interactive},
  }
  const env = Object.fromEntries(
    Object.entries(plugin.env).map(([name, value]) => [name, value.revealText()]),
  )
  loginTerminal.publish(true)
  try {
    const child = spawn(plugin.command, plugin.args, {
      env: {...process.env, ...env, KUBERNETES_EXEC_INFO: JSON.stringify(request)},
      stdio: [
        interactive ? 'inherit' : 'ignore',
        'pipe',
        plugin.isUnattended ? 'ignore' : isScreenUp || pluginOutput.hasSubscribers ? 'pipe' : 'inherit',
      ],
      detached: plugin.isUnattended,
      windowsHide: true,
      signal,
    })
    child.stderr?.setEncoding('utf8').on('data', (said: string) => pluginOutput.publish(said))
    const [output] = await Promise.all([
      readOutput(child.stdout as Readable, plugin),
      once(child, 'close'),
    ]).finally(() => (plugin.isUnattended ? killGroup(child) : child.kill()))
    if (child.exitCode !== 0)
      throw failure(plugin, `failed (${child.signalCode ?? `exit code ${child.exitCode}`})`)
    return parseCredential(output, plugin)
  } catch (error) {
    signal.throwIfAborted()
    if (error instanceof KubeconfigError) throw error
    const {code} = error as NodeJS.ErrnoException
    if (code !== 'ENOENT') throw failure(plugin, `could not be started (${code})`)
    throw failure(
      plugin,
      'is not installed',
      plugin.installHint?.trim() ?? 'Install it, or put it on the PATH.',
    )
  } finally {
    loginTerminal.publish(false)
  }
}
