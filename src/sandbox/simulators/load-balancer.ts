import {randomInt} from 'node:crypto'
import {createServer} from 'node:net'
import {childController, onAbort} from '../../kube/abort.js'
import {API_SERVER_PORT} from '../../model/capk.js'
import {type Service, Services} from '../../model/core.js'
import {keyText} from '../../model/object.js'
import {hasFault} from '../faults.js'
import {listen} from '../servers/ports.js'
import {apiServerOf, type Listener} from './guest.js'
import {Vmis, Vms} from './kinds.js'
import type {Simulator, Workload} from './simulator.js'
import type {Site} from './site.js'

/** At random, so that sandboxes on one machine do not meet. If they do, the retry picks another. */
const anyAddress = (): string => `127.${randomInt(160, 250)}.${randomInt(256)}.${randomInt(1, 255)}`

/** Gives each LoadBalancer Service a loopback address, whose port 6443 leads to the guests that it selects. */
export async function simulateLoadBalancer(
  simulator: Simulator,
  site: Site,
  workload: Workload,
): Promise<void> {
  const [services, vms, vmis] = await Promise.all([site.table(Services), site.table(Vms), site.table(Vmis)])
  const balancers = new Map<string, {readonly ip: string; readonly closing: AbortController}>()

  const backendOf = ({metadata, spec}: Service): Listener | undefined => {
    const selector = Object.entries(spec?.selector ?? {})
    return vmis.store
      .all()
      .filter(
        ({metadata: {namespace, labels}}) =>
          namespace === metadata.namespace && selector.every(([key, value]) => labels?.[key] === value),
      )
      .map((vmi) => apiServerOf({vmi, vm: vms.get(vmi.metadata)}, simulator.pace, workload))
      .find(Boolean)
  }

  const open = async (service: Service) => {
    const ip = service.status?.loadBalancer?.ingress?.[0]?.ip ?? anyAddress()
    const closing = childController(simulator.signal)
    const server = createServer({noDelay: true}, (connection) => {
      connection
        .on('error', () => {})
        .on(
          'close',
          onAbort(closing.signal, () => connection.destroy()),
        )
      const backend = backendOf(service)
      if (backend) backend(connection)
      else connection.resetAndDestroy()
    })
    await listen(server, API_SERVER_PORT, ip)
    onAbort(closing.signal, () => server.close())
    return {ip, closing}
  }

  const wake = simulator.loop('load balancer', async (key) => {
    const service = services.get(key)
    const id = keyText(key)
    if (service?.spec?.type !== 'LoadBalancer' || hasFault(service, 'no-address')) {
      balancers.get(id)?.closing.abort()
      balancers.delete(id)
      return
    }
    // An ingress that somebody else wrote stays.
    const [ingress] = service.status?.loadBalancer?.ingress ?? []
    if (ingress && !ingress.ip?.startsWith('127.')) return
    const balancer = balancers.get(id) ?? (await open(service))
    balancers.set(id, balancer)
    if (!ingress) await services.setStatus(service, {loadBalancer: {ingress: [{ip: balancer.ip}]}})
  })
  services.onChange(simulator.signal, ({metadata}) => wake(metadata))
}
