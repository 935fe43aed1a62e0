import {channel} from 'node:diagnostics_channel'

/** Gets `true` when a login plugin starts and `false` when it ends. Between them, it may be asking the user. */
export const loginTerminal = channel('kubectl-capk:login-terminal')
