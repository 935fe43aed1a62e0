import {expect, it} from 'vitest'
import {certificateExpiry} from '../../../src/probe/expiry.js'
import {Authority} from '../../../src/sandbox/servers/pki.js'

const expiryOf = (pem: string) =>
  certificateExpiry({certificate: {cert: Buffer.from(pem), key: undefined as any}})

it("reads a certificate's expiry, also after 2050", async () => {
  const distant = await (await Authority.create()).client('user', [], {
    notAfter: new Date('2061-02-03T04:05:06Z'),
  })
  expect(expiryOf(distant.cert)).toEqual(new Date('2061-02-03T04:05:06Z'))
})

it('gives none for what is no certificate', () => {
  expect(['', '-----BEGIN CERTIFICATE-----\nMIIB\n'].map(expiryOf)).toEqual([undefined, undefined])
})
