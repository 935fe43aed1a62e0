import {generateKeyPairSync} from 'node:crypto'
import {Failure} from '../model/failure.js'
import {Sensitive} from '../model/sensitive.js'

/** Named as in the provider's key Secret. */
type KeyPair = {readonly key: Sensitive; readonly pub: Sensitive}

function newPrivateKey(): Sensitive {
  const {privateKey} = generateKeyPairSync('ec', {namedCurve: 'P-384'})
  return Sensitive.of(privateKey.export({type: 'sec1', format: 'pem'}))
}

/** A new ECDSA P-384 pair, or the pair of the given private key. */
export async function keyPair(key: Sensitive = newPrivateKey()): Promise<KeyPair> {
  const {default: ssh2} = await import('ssh2')
  const parsed = ssh2.utils.parseKey(key.revealBytes())
  if (parsed instanceof Error || !parsed?.isPrivateKey()) {
    throw new Failure(
      "The SSH key Secret's `key` is not an unencrypted private key.",
      'Correct it, or remove it.',
    )
  }
  return {key, pub: Sensitive.of(`${parsed.type} ${parsed.getPublicSSH().toString('base64')}\n`)}
}
