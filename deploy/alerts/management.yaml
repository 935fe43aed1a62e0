apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubectl-capk-alerts
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-capk-alerts
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources:
      - clusters
      - clusterclasses
      - machines
      - machinedeployments
      - machinedrainrules
      - machinehealthchecks
      - machinepools
      - machinesets
    verbs: [get, list, watch]
  # A Cluster or Machine may refer to any provider's kinds.
  - apiGroups: [infrastructure.cluster.x-k8s.io, controlplane.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [hypershift.openshift.io]
    resources: [hostedclusters, nodepools]
    verbs: [get, list, watch]
  # The version that a kind is stored in, which can be read while its webhook is down.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # The kubeconfigs of infra and workload clusters. The list and the watch ask only for metadata.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  # Whether a controller is down, and why.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-capk-alerts
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubectl-capk-alerts
subjects:
  - kind: ServiceAccount
    name: kubectl-capk-alerts
