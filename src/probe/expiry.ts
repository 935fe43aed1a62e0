import type {Identity} from '../kube/endpoint.js'
import {formatDuration} from '../model/duration.js'

const SEVEN_DAYS_MS = 7 * 24 * 3600 * 1000

/** Credentials are whatever a kubeconfig's author wrote, so any of them may not parse. */
function dateFrom(read: () => string | number): Date | undefined {
  try {
    const date = new Date(read())
    return Number.isNaN(date.getTime()) ? undefined : date
  } catch {
    return undefined
  }
}

/** The content of the DER element at an offset, and the offset of the one after it. */
function elementAt(der: Buffer, offset: number): {start: number; end: number} {
  const first = der.readUInt8(offset + 1)
  const lengthBytes = first < 0x80 ? 0 : first - 0x80
  const start = offset + 2 + lengthBytes
  return {start, end: start + (lengthBytes > 0 ? der.readUIntBE(offset + 2, lengthBytes) : first)}
}

/** `X509Certificate` would also decode the public key, which took a fourteenth of a large probe's time. */
function notAfter(pem: string): string {
  const der = Buffer.from(/-----BEGIN CERTIFICATE-----([^-]+)/.exec(pem)?.[1] ?? '', 'base64')
  let offset = elementAt(der, elementAt(der, 0).start).start
  // The version is optional. The serial number, the algorithm and the issuer follow it.
  const fieldsBeforeValidity = der[offset] === 0xa0 ? 4 : 3
  for (let field = 0; field < fieldsBeforeValidity; field++) offset = elementAt(der, offset).end
  const notBefore = elementAt(der, elementAt(der, offset).start)
  const {start, end} = elementAt(der, notBefore.end)
  const time = der.toString('latin1', start, end)
  const century = time.length > 'YYMMDDhhmmssZ'.length ? '' : time < '50' ? '20' : '19'
  return (century + time).replace(/^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)Z$/, '$1-$2-$3T$4:$5:$6Z')
}

export function certificateExpiry({certificate}: Identity): Date | undefined {
  return certificate && dateFrom(() => notAfter(certificate.cert.toString()))
}

/** Of a fixed token that is a JWT. What a login plugin or a token file gives renews itself. */
export function tokenExpiry({token, tokenFile}: Identity): Date | undefined {
  const claims = tokenFile ? undefined : token?.revealText().split('.')[1]
  if (!claims) return undefined
  return dateFrom(() => (JSON.parse(Buffer.from(claims, 'base64url').toString()) as {exp: number}).exp * 1000)
}

export function expiresSoon(expiry: Date, now: Date): boolean {
  return expiry.getTime() - now.getTime() < SEVEN_DAYS_MS
}

export function expiryWarnings(expiries: Readonly<Record<string, Date | undefined>>, now: Date): string[] {
  return Object.entries(expiries).flatMap(([what, expiry]) => {
    if (!expiry || !expiresSoon(expiry, now)) return []
    const leftMs = expiry.getTime() - now.getTime()
    const span = formatDuration(Math.abs(leftMs))
    return `The ${what} ${leftMs > 0 ? `expires in ${span}` : `expired ${span} ago`}.`
  })
}
