# For VMs that run on the management cluster. Leave it out if every cluster has an infraClusterSecretRef.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-capk-alerts-central-infra
rules:
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances, virtualmachineinstancemigrations]
    verbs: [list, watch]
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes, persistentvolumeclaims, resourcequotas, services]
    verbs: [list, watch]
  # The console of a guest that does not join.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-capk-alerts-central-infra
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubectl-capk-alerts-central-infra
subjects:
  - kind: ServiceAccount
    name: kubectl-capk-alerts
