// Closes connections that have watches open, straight after a reply. Run as a program, with a kubeconfig's path.
import {Client} from '../../src/kube/client.js'
import {resolveKubeconfig} from '../../src/kube/kubeconfig/local.js'
import {Namespaces} from '../../src/model/core.js'
import {Source} from '../../src/watch/source.js'

const {endpoint} = resolveKubeconfig({kubeconfig: process.argv[2]}, {env: {}})

async function useAndClose() {
  const client = new Client(endpoint, {name: 'the cluster', env: {}, timeoutMs: 0})
  const stopping = new AbortController()
  const watching = () =>
    new Promise<void>((resolve) => {
      const onTransition = ({type}) => type === 'watching' && resolve()
      void new Source(client, Namespaces, {signal: stopping.signal, onTransition}).start()
    })
  await Promise.all([watching(), watching()])
  await client.get(Namespaces, {name: 'default'})
  stopping.abort()
  client.close()
}

for (let round = 0; round < 25; round++) await Promise.all(Array.from({length: 8}, useAndClose))
