import {copyFileSync} from 'node:fs'
import {aborted} from '../kube/abort.js'
import {explain, Failure} from '../model/failure.js'
import {findBinaries} from '../sandbox/binaries/find.js'
import {withFleet} from '../sandbox/fleet.js'
import {Home, writeState} from '../sandbox/state.js'
import {HEALTHY_CLUSTER, stageTrouble, WATCHABLE_PACE} from './demo-fleet.js'
import type {SupervisorMessage} from './sandbox.js'

interface Supervision {
  readonly id: string
  readonly env: NodeJS.ProcessEnv
  readonly signal: AbortSignal
  tell(message: SupervisorMessage): void
  log(line: string): void
}

async function serve({id, env, signal, tell, log}: Supervision): Promise<void> {
  const home = new Home(env)
  const run = home.claim(id)
  try {
    tell({is: 'busy', doing: 'Starting etcd and three API servers'})
    const binaries = await findBinaries({env, signal})
    await withFleet({binaries, parentFolder: run.folder, signal, log}, async (fleet) => {
      tell({is: 'busy', doing: 'Adding the clusters'})
      await stageTrouble(fleet, signal)
      await fleet.addCluster(HEALTHY_CLUSTER)
      await fleet.simulation.idle(signal)
      Object.assign(fleet.pace, WATCHABLE_PACE)
      copyFileSync(fleet.kubeconfig, home.kubeconfig)
      writeState(
        run,
        fleet.members.map(({role, access}) => ({role, context: access.name, server: access.server})),
      )
      tell({is: 'ready'})
      await aborted(signal)
    })
  } finally {
    home.release(run)
  }
}

/** Keeps a sandbox running until the signal aborts. */
export async function superviseSandbox(supervision: Supervision): Promise<void> {
  try {
    await serve(supervision)
  } catch (error) {
    const known = error instanceof Failure ? error : {message: explain(error), next: undefined}
    supervision.tell({is: 'failed', message: known.message, next: known.next})
    throw error
  }
}
