import {X509Certificate} from 'node:crypto'
import {rootCertificates} from 'node:tls'
import {expect, it} from 'vitest'
import {certificateExpiry} from '../../../src/probe/expiry.js'
import {Authority} from '../../../src/sandbox/servers/pki.js'

const expiryOf = (pem: string) =>
  certificateExpiry({certificate: {cert: Buffer.from(pem), key: undefined as any}})

it("reads a certificate's expiry as OpenSSL does, before and after 2050", async () => {
  const distant = await (await Authority.create()).client('user', [], {
    notAfter: new Date('2061-02-03T04:05:06Z'),
  })
  for (const pem of [...rootCertificates, distant.cert])
    expect(expiryOf(pem)).toEqual(new Date(new X509Certificate(pem).validTo))
})

it('gives none for what is no certificate', () => {
  expect(['', '-----BEGIN CERTIFICATE-----\nMIIB\n'].map(expiryOf)).toEqual([undefined, undefined])
})
