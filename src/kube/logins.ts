import {createHash} from 'node:crypto'
import {Sensitive} from '../model/sensitive.js'
import {unlessAborted} from './abort.js'
import type {ExecPlugin, IssuedCredential, OidcLogin} from './endpoint.js'

/** One way to log in, which every connection with the same settings shares, so that the user is asked once. */
export class Login {
  private static readonly all = new Map<string, Login>()
  private latest?: IssuedCredential
  private turn: Promise<unknown> = Promise.resolve()

  static for(settings: ExecPlugin | OidcLogin): Login {
    const revealed = JSON.stringify(settings, function (this: Record<string, unknown>, name, value) {
      const original = this[name]
      return original instanceof Sensitive ? original.revealBase64() : value
    })
    const id = createHash('sha256').update(revealed).digest('hex')
    const login = Login.all.get(id) ?? new Login()
    Login.all.set(id, login)
    return login
  }

  /** The latest credential while it lasts, else a new one from `issue`. Callers take turns. */
  credential(issue: () => Promise<IssuedCredential>, signal: AbortSignal): Promise<IssuedCredential> {
    const credential = this.turn.then(async () => {
      signal.throwIfAborted()
      if (!this.latest || Date.now() >= (this.latest.expiresAt ?? Infinity)) this.latest = await issue()
      return this.latest
    })
    this.turn = credential.catch(() => {})
    return unlessAborted(credential, signal)
  }

  forget(rejected: IssuedCredential | undefined): void {
    if (this.latest === rejected) this.latest = undefined
  }
}
