// A provider's upgrade: objects that stay, change, arrive and leave, whole kinds among them.
import {renameSync} from 'node:fs'
import {applySetId, PART_OF} from '../../src/apply/inventory.js'
import {
  asText,
  binding,
  configMap,
  crd,
  deployment,
  RBAC,
  role,
  secret,
} from '../integration/apply/manifests.js'
import {core, type Scenario} from './fleet-scenarios.js'
import {hurry, launchInProcess} from './product.js'
import {patiently} from './rig.js'
import {BYSTANDER, type Tenant} from './tenant.js'

const SET = 'provider'

function releases(tenant: Tenant): object[][] {
  const {id, design} = tenant
  const clusterRole = (name: string) => ({
    apiVersion: `${RBAC}/v1`,
    kind: 'ClusterRole',
    metadata: {name: `${id}-${name}`},
    rules: [],
  })
  const definition = (...versions: string[]) =>
    design === 'central' ? [crd(`${id}.example.test`, versions)] : []
  const admission = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: {name: `${id}-admission`},
  }
  const before = [
    ...[configMap('same'), configMap('settings', {a: '1', dropped: '1'}), configMap('old')],
    ...[
      secret('credentials', {token: tenant.plant(), dropped: tenant.plant()}),
      secret('old', {key: tenant.plant()}),
    ],
    ...[role('old', ['get'], ['pods']), binding('old', 'old'), clusterRole('old')],
    ...[deployment('manager'), admission, ...definition('v1')],
  ]
  const after = [
    ...[configMap('same'), configMap('settings', {a: '2'}), configMap('new')],
    ...[
      secret('credentials', {token: tenant.plant()}),
      core('ServiceAccount', 'manager'),
      clusterRole('new'),
    ],
    core('Service', 'metrics', {spec: {ports: [{port: 8443}]}}),
    ...[deployment('manager', {image: 'localhost/app:2'}), ...definition('v2', 'v1')],
  ]
  return [before, after]
}

export function upgrade(tenant: Tenant): Scenario {
  const {chronicle, id} = tenant
  const [before = [], after = []] = releases(tenant)
  const file = tenant.pathOf('release.yaml')
  const publish = (objects: object[]) => renameSync(tenant.save('draft.yaml', asText(objects)), file)
  const common = ['apply', '-f', file, '--set-name', SET, '--prune', '--kubeconfig', tenant.kubeconfig]
  const places = () => chronicle.objects('ConfigMap', `capk-set-${SET}`)[0]?.data.places ?? ''
  return {
    isSelfContained: true,
    async prepare() {
      const copied = {labels: {[PART_OF]: applySetId(`capk-set-${SET}`, id)}}
      await tenant.put(
        'management',
        configMap(`${BYSTANDER}-copied-label`, {}, copied),
        role(BYSTANDER, ['get'], ['pods']),
      )
      publish(before)
      await patiently(async () => {
        const install = launchInProcess(common)
        if ((await install.ended) !== 0) throw new Error(install.output)
      })
    },
    args: ({mode, polls}) => [...common, ...hurry(polls), ...(mode === 'watch' ? ['--watch'] : [])],
    steps: [
      {
        change: async () => publish(after),
        isDone: () => places().includes('Service/') && !places().includes('RoleBinding'),
      },
    ],
  }
}
