import {writeFileSync} from 'node:fs'
import {createServer} from 'node:net'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {setTimeout as sleep} from 'node:timers/promises'
import {childController} from '../../src/kube/abort.js'
import {isApiError} from '../../src/kube/errors.js'
import {simulatedPoolCrd} from '../../src/sandbox/crds/capk.js'
import {scratchFolder} from '../../src/sandbox/servers/scratch-folder.js'
import {crdsOf, listen, startFleet} from '../support/index.js'
import {History, type Role} from './history.js'

/** Only the product's writes, without bodies: the log is read after every seed. */
const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  rules: [
    {level: 'None', users: ['admin', 'simulator', 'system:apiserver', 'system:sandbox']},
    {level: 'Metadata', verbs: ['create', 'update', 'patch', 'delete', 'deletecollection']},
  ],
}
const PATIENCE_MS = 120_000

/** For the harness's own requests, which a restart that some seed asked for can meet. */
export async function patiently<T>(work: () => Promise<T>): Promise<T> {
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(200)) {
    try {
      return await work()
    } catch (error) {
      if (Date.now() > deadline || isApiError(error, 'invalid')) throw error
    }
  }
}

/** In a namespace with this label, a webhook that is down stands before each of the product's creations and updates. */
export const DEAD_WEBHOOK_LABEL = 'dead-webhook'

const deadWebhook = (port: number) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: {name: 'dead'},
  webhooks: [
    {
      name: 'dead.example.test',
      clientConfig: {url: `https://127.0.0.1:${port}`},
      rules: [
        {
          apiGroups: ['*'],
          apiVersions: ['*'],
          resources: ['*'],
          operations: ['CREATE', 'UPDATE'],
          scope: 'Namespaced',
        },
      ],
      namespaceSelector: {matchLabels: {[DEAD_WEBHOOK_LABEL]: 'true'}},
      // A tenant's account has the name of its namespace.
      matchConditions: [{name: 'product', expression: 'request.userInfo.username == request.namespace'}],
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    },
  ],
})

/** The servers and simulators that all seeds share. */
export async function startRig() {
  const scratch = scratchFolder(tmpdir())
  const policy = join(scratch.path, 'audit-policy.json')
  writeFileSync(policy, JSON.stringify(AUDIT_POLICY))
  const fleet = await startFleet({
    infra: 'both',
    flags: [`--audit-policy-file=${policy}`, '--enable-priority-and-fairness=false'],
  })
  const hangingUp = createServer((socket) => socket.destroy())
  await fleet.management.apply([simulatedPoolCrd(), deadWebhook(await listen(hangingUp))])
  const stopping = childController()
  let restarting: Promise<void> = Promise.resolve()
  let tenants = 0

  const rig = {
    fleet,
    folder: scratch.path,
    history: await History.follow(fleet, stopping.signal),
    serving: await fleet.authority.serving(),
    /** Goes up as a restart begins and as it ends, so it is odd during one. */
    restartMarks: 0,
    newTenantId: () => `t${String(++tenants).padStart(6, '0')}`,
    /** The provider's CRDs, with the old status shape or the new. It changes them for every tenant. */
    installProvider: (set: 'capk-old' | 'capk') => patiently(() => fleet.management.apply(crdsOf(set))),
    restart(role: Role) {
      restarting = restarting.then(async () => {
        // A lost reply would have this simulator make a second MachineSet, and it is not what is being tested.
        await fleet.simulators.stop('cluster-api')
        rig.restartMarks++
        await fleet[role].restart()
        await fleet.simulators.start('cluster-api')
        rig.restartMarks++
      })
      return restarting
    },
    async stop() {
      await restarting
      stopping.abort()
      hangingUp.close()
      await fleet.stop()
      await scratch.remove()
    },
  }
  return rig
}

export type Rig = Awaited<ReturnType<typeof startRig>>
