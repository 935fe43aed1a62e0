apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubectl-capk-leases
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [controller-leader-election-capk]
    verbs: [get, update]
  # RBAC cannot limit a creation by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubectl-capk-leases
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kubectl-capk-leases
subjects:
  - kind: ServiceAccount
    name: kubectl-capk
