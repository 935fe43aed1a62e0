import type {Sensitive} from '../../model/sensitive.js'
import type {Endpoint} from '../endpoint.js'
import {KubeconfigError} from '../errors.js'
import {type Fields, parseKubeconfig, selectEntries, Unusable} from './document.js'
import {textOf} from './files.js'
import {toEndpoint} from './to-endpoint.js'

const ALLOWED_CLUSTER_FIELDS = [
  'server',
  'certificate-authority-data',
  'tls-server-name',
  'insecure-skip-tls-verify',
  'proxy-url',
  'disable-compression',
]
const ALLOWED_USER_FIELDS = [
  'token',
  'client-certificate-data',
  'client-key-data',
  'username',
  'password',
  'as',
  'as-uid',
  'as-groups',
  'as-user-extra',
]

/** With aliases written out. A Secret holds 1 MiB. */
const MOST_BYTES = 8 * 2 ** 20

const RUNS_A_PROGRAM = ['exec', 'auth-provider']
const READS_A_FILE = ['tokenFile', 'client-certificate', 'client-key', 'certificate-authority']

export interface ForeignKubeconfig {
  readonly endpoint: Endpoint
  readonly namespace?: string
}

function refuseUnsafe(entries: readonly Fields[], origin: string): void {
  const field = [...RUNS_A_PROGRAM, ...READS_A_FILE].find((name) => entries.some((entry) => entry.has(name)))
  if (!field) return
  const danger = RUNS_A_PROGRAM.includes(field) ? 'run a program' : 'read a file'
  throw new KubeconfigError(
    'unsafe-kubeconfig',
    `The kubeconfig in ${origin} is refused: its ${field} would ${danger} on this machine.`,
    'Give it an inline token or certificate instead.',
  )
}

/**
 * Reads a kubeconfig that came out of a cluster, such as `Secret team-a/blue-kubeconfig`. Its author
 * is not this machine's user, so it is rebuilt from fields that can neither run nor read anything.
 */
export function readForeignKubeconfig(content: Sensitive, origin: string): ForeignKubeconfig {
  try {
    const config = parseKubeconfig(textOf(content.revealBytes()), {folder: ''}, MOST_BYTES)
    const soleContext = config.contexts.size === 1 ? [...config.contexts.keys()][0] : undefined
    const {context, namespace, cluster, user} = selectEntries(config, {
      context: config.currentContext ?? soleContext,
    })
    if (!context) throw new Unusable('has no current context')
    refuseUnsafe([cluster, user], origin)
    return {
      namespace,
      endpoint: toEndpoint(cluster.only(ALLOWED_CLUSTER_FIELDS), user.only(ALLOWED_USER_FIELDS)),
    }
  } catch (error) {
    if (!(error instanceof Unusable)) throw error
    throw new KubeconfigError(
      'bad-kubeconfig',
      `The kubeconfig in ${origin} ${error.message}.`,
      'Correct it there.',
    )
  }
}
