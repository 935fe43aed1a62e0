# The inventory of set "held" in namespace "default", as a killed run left it, and a Namespace that it shares.
apiVersion: v1
kind: ConfigMap
metadata:
  name: capk-set-held
  namespace: default
  labels:
    applyset.kubernetes.io/id: applyset-CPlk-75tzboVjn4XMsCKaljgz2TUBVTcHPRQU_we_NE-v1
  annotations:
    applyset.kubernetes.io/tooling: kubectl-capk/v1
    applyset.kubernetes.io/contains-group-kinds: Namespace,ServiceAccount
    applyset.kubernetes.io/additional-namespaces: ""
    capk.cluster.x-k8s.io/run.v1: '{"holder":"laptop_0a1b2c3d","renewTime":"2024-01-02T03:04:05.000Z"}'
data:
  places: |
    Namespace
    ServiceAccount/default
  former-ids: |
    applyset-QM9aiGpxqSK-oGZw9M2bRzHBwHxw_mkq67Qo8v4yDEw-v1
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: of-former-set
  namespace: default
  labels:
    applyset.kubernetes.io/part-of: applyset-QM9aiGpxqSK-oGZw9M2bRzHBwHxw_mkq67Qo8v4yDEw-v1
---
apiVersion: v1
kind: Namespace
metadata:
  name: shared-sample
  labels:
    shared.v1.capk.cluster.x-k8s.io/applyset-CPlk-75tzboVjn4XMsCKaljgz2TUBVTcHPRQU_we_NE-v1: ""
