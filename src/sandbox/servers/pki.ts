import {KeyObject, randomBytes, webcrypto} from 'node:crypto'
import {isIP} from 'node:net'
import * as x509 from '@peculiar/x509'

const ALGORITHM = {name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256'}
const DAY_MS = 86_400_000

/** Both in PEM. */
export interface KeyPair {
  readonly cert: string
  readonly key: string
}

interface Validity {
  readonly notBefore?: Date
  readonly notAfter?: Date
}

function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify'])
}

function basics({notBefore, notAfter}: Validity = {}) {
  return {
    serialNumber: `01${randomBytes(12).toString('hex')}`,
    signingAlgorithm: ALGORITHM,
    notBefore: notBefore ?? new Date(Date.now() - DAY_MS),
    notAfter: notAfter ?? new Date(Date.now() + 365 * DAY_MS),
  }
}

/** A certificate authority whose key never leaves memory. */
export class Authority {
  readonly cert: string

  private constructor(
    private readonly certificate: x509.X509Certificate,
    private readonly signingKey: webcrypto.CryptoKey,
    /** Shared by all serving certificates, so that one can be replaced under a running server. */
    private readonly servingKeys: webcrypto.CryptoKeyPair,
  ) {
    this.cert = `${certificate.toString('pem')}\n`
  }

  static async create(name = 'capk-sandbox'): Promise<Authority> {
    const keys = await newKeys()
    const certificate = await x509.X509CertificateGenerator.createSelfSigned({
      ...basics(),
      name: [{CN: [name]}],
      keys,
      extensions: [
        new x509.BasicConstraintsExtension(true, undefined, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      ],
    })
    return new Authority(certificate, keys.privateKey, await newKeys())
  }

  serving(hosts: readonly string[] = ['localhost', '127.0.0.1'], validity?: Validity): Promise<KeyPair> {
    return this.issue([{CN: ['server']}], this.servingKeys, validity, [
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(
        hosts.map((value) => ({type: isIP(value) ? 'ip' : 'dns', value})),
      ),
    ])
  }

  async client(user: string, groups: readonly string[] = [], validity?: Validity): Promise<KeyPair> {
    const subject = [...groups.map((group) => ({O: [group]})), {CN: [user]}]
    return this.issue(subject, await newKeys(), validity, [
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
    ])
  }

  private async issue(
    subject: x509.JsonName,
    keys: webcrypto.CryptoKeyPair,
    validity: Validity | undefined,
    extensions: x509.Extension[],
  ): Promise<KeyPair> {
    const certificate = await x509.X509CertificateGenerator.create({
      ...basics(validity),
      subject,
      issuer: this.certificate.subject,
      publicKey: keys.publicKey,
      signingKey: this.signingKey,
      extensions: [new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true), ...extensions],
    })
    const key = KeyObject.from(keys.privateKey).export({type: 'sec1', format: 'pem'}).toString()
    return {cert: `${certificate.toString('pem')}\n`, key}
  }
}
