// Who logs in to a guest, and with which key.
import {statSync} from 'node:fs'
import {readTextFile, Unusable} from '../../kube/kubeconfig/files.js'
import {MANAGEMENT} from '../../model/cluster-ref.js'
import {Secrets} from '../../model/core.js'
import {BadInput, Failure} from '../../model/failure.js'
import {beside, keyText} from '../../model/object.js'
import type {Reader} from '../../model/reader.js'
import {Sensitive} from '../../model/sensitive.js'
import {SSH_USER} from '../../ssh/bootstrap-check.js'
import {keyFault, type Login} from '../../ssh/session.js'
import {clusterKeyOf, known, kubevirtClusterOf, type Named} from './named.js'

/** `source` is for messages: `the key in id_ed25519`. */
export type ChosenLogin = Login & {readonly source: string}

export const OWN_LOGIN_HINT =
  'To log in as a user of your own, give --login with --identity or a key in your agent.'

async function readIdentity(path: string): Promise<Sensitive> {
  let key: Sensitive
  try {
    key = Sensitive.of(readTextFile(path))
  } catch (error) {
    if (!(error instanceof Unusable)) throw error
    throw new BadInput(`The key file ${path} ${error.message}.`, 'Give a private key to --identity.')
  }
  const fault = await keyFault(key)
  if (fault === 'encrypted')
    throw new BadInput(
      `The key in ${path} has a passphrase.`,
      'Add it to your agent with ssh-add, and give only --login.',
    )
  if (fault)
    throw new BadInput(
      `${path} holds no private key in OpenSSH's or the traditional PEM format.`,
      'Give the private key, not its .pub file; or add it to your agent, and give only --login.',
    )
  return key
}

/** The login that the flags ask for. Without one, the cluster's key is used. */
export async function ownLogin(
  {login, identity}: {readonly login?: string; readonly identity?: string},
  {SSH_AUTH_SOCK: agent}: NodeJS.ProcessEnv,
): Promise<ChosenLogin | undefined> {
  if (login === '') throw new BadInput('--login names no user.', 'Give one, or leave it out.')
  const user = login ?? SSH_USER
  if (identity !== undefined)
    return {user, privateKey: await readIdentity(identity), source: `the key in ${identity}`}
  if (user === SSH_USER) return undefined
  if (agent && statSync(agent, {throwIfNoEntry: false})) return {user, agent, source: 'any key in your agent'}
  throw new BadInput(
    `There is no key for ${user}: the cluster's is for ${SSH_USER} alone, and SSH_AUTH_SOCK leads to no agent.`,
    'Give --identity, or start ssh-agent and add your key.',
  )
}

export async function clusterLogin(named: Named, reader: Reader): Promise<ChosenLogin> {
  const name = (await kubevirtClusterOf(named, reader))?.spec?.sshKeys?.dataSecretName
  if (!name) throw new Failure(`Cluster ${keyText(clusterKeyOf(named))} has no SSH key.`, OWN_LOGIN_HINT)
  const key = beside(named.object, name)
  const secret = known(await reader.get(MANAGEMENT, Secrets, key))
  const privateKey = secret?.data?.key
  if (privateKey && !(await keyFault(privateKey)))
    return {user: SSH_USER, privateKey, source: "the cluster's key"}
  const fault = secret ? 'holds no usable private key' : 'does not exist'
  throw new Failure(`Secret ${keyText(key)}, for the cluster's SSH key, ${fault}.`, OWN_LOGIN_HINT)
}
