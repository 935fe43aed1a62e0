// Runs the provider's reconcilers and one more, which labels each machine with the host of its VM:
//   kubectl get kubevirtmachines -L example.com/host
import * as capk from 'kubectl-capk'

const {KubevirtMachines, VirtualMachineInstances, MANAGEMENT} = capk

const machineOfInstance = capk.trigger({
  role: 'infra',
  resource: VirtualMachineInstances,
  via: 'labels',
  keys({metadata: {labels = {}}}) {
    const name = labels['capk.cluster.x-k8s.io/kubevirt-machine-name']
    return name ? [{name, namespace: labels['capk.cluster.x-k8s.io/kubevirt-machine-namespace']}] : []
  },
})

const hostLabel = capk.defineReconciler({
  name: 'host-label',
  resource: KubevirtMachines,
  triggers: [machineOfInstance],
  async observe(reader, machine) {
    const infra = capk.infraRef(machine, machine.spec?.infraClusterSecretRef)
    const namespace = await reader.infraNamespace(infra, machine.metadata.namespace ?? '')
    if (namespace.is === 'unknown') return {machine, vmi: namespace}
    return {
      machine,
      vmi: await reader.get(infra, VirtualMachineInstances, capk.vmKey(machine, namespace.value)),
    }
  },
  plan({machine, vmi}) {
    if (vmi.is === 'unknown') return capk.only(capk.cannotSee('infra', vmi))
    const host = vmi.is === 'present' ? vmi.value.status?.nodeName : undefined
    const wanted = {metadata: {labels: {'example.com/host': host ?? null}}}
    return {
      actions: capk.patch(MANAGEMENT, KubevirtMachines, machine, wanted, 'its VM has moved'),
      next: host ? capk.settled('Labelled', `It runs on ${host}.`) : capk.waiting('NoHost', 'No VM runs.'),
    }
  },
})

const reconcilers = [...capk.RECONCILERS, hostLabel]
const items = await capk.reconcile({reconcilers, mode: 'wait', onNotice: console.error})
console.table(items, ['reconciler', 'name', 'outcome', 'message'])
