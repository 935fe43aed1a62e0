apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-capk
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kubevirtclusters, kubevirtmachines]
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kubevirtmachinetemplates]
    verbs: [get, list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [kubevirtclusters/status, kubevirtmachines/status, kubevirtmachinetemplates/status]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines, machinepools]
    verbs: [get, list, watch]
  # Core Cluster API's work on Nodes, which is done only while core is down.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines/status, machinepools, machinepools/status]
    verbs: [patch]
  # Kubeconfigs and bootstrap data are read; SSH keys are made.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Whether a rival is running, in whichever namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [controller-leader-election-capk, controller-leader-election-capi]
    verbs: [get, list, watch]
  # The stored version and the shape of the status.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - clusters.cluster.x-k8s.io
      - machines.cluster.x-k8s.io
      - machinepools.cluster.x-k8s.io
      - kubevirtclusters.infrastructure.cluster.x-k8s.io
      - kubevirtmachines.infrastructure.cluster.x-k8s.io
      - kubevirtmachinetemplates.infrastructure.cluster.x-k8s.io
    verbs: [get]
  # A cluster's extra resources, which are deleted with it.
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts]
    verbs: [list, delete]
  - apiGroups: [apps]
    resources: [deployments]
    # A get tells which namespace a rival's Lease stands for.
    verbs: [get, list, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubectl-capk
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubectl-capk
subjects:
  - kind: ServiceAccount
    name: kubectl-capk
