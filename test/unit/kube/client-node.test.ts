import {mkdirSync, mkdtempSync, rmSync, writeFileSync} from 'node:fs'
import {tmpdir} from 'node:os'
import {join} from 'node:path'
import {rootCertificates} from 'node:tls'
import {KubeConfig} from '@kubernetes/client-node'
import {expect, it, onTestFinished, vi} from 'vitest'
import {resolveExported} from '../../../src/kube/kubeconfig/client-node.js'

it("a KubeConfig that was loaded in a pod keeps reading the pod's token file", () => {
  const root = mkdtempSync(join(tmpdir(), 'capk-pod-'))
  onTestFinished(() => {
    vi.unstubAllEnvs()
    rmSync(root, {recursive: true})
  })
  const folder = join(root, 'var/run/secrets/kubernetes.io/serviceaccount')
  mkdirSync(folder, {recursive: true})
  for (const [name, text] of Object.entries({'ca.crt': rootCertificates[0], token: 't', namespace: 'team-a'}))
    writeFileSync(join(folder, name), text)
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1')
  vi.stubEnv('KUBERNETES_SERVICE_PORT', '6443')
  const kubeconfig = new KubeConfig()
  kubeconfig.loadFromCluster(root)
  expect(resolveExported(kubeconfig.exportConfig(), {})).toMatchObject({
    namespace: 'team-a',
    endpoint: {
      server: 'https://127.0.0.1:6443',
      identity: {tokenFile: join(folder, 'token'), oidc: undefined},
    },
  })
})
