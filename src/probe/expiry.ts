import {X509Certificate} from 'node:crypto'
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

export function certificateExpiry({certificate}: Identity): Date | undefined {
  return certificate && dateFrom(() => new X509Certificate(certificate.cert).validTo)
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
