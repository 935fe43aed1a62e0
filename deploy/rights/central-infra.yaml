# For VMs that run on the management cluster. Leave it out if every cluster has an infraClusterSecretRef.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-capk-central-infra
rules:
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [get, list, watch, delete]
  # To evict a VM whose run strategy is Manual or RerunOnFailure.
  - apiGroups: [subresources.kubevirt.io]
    resources: [virtualmachines/restart]
    verbs: [update]
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, delete]
  # To see that a VM which has no recorded location went with its namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # User data.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-capk-central-infra
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubectl-capk-central-infra
subjects:
  - kind: ServiceAccount
    name: kubectl-capk
