# The inventory of set "sample" in namespace "default", in the first format.
apiVersion: v1
kind: ConfigMap
metadata:
  name: capk-set-sample
  namespace: default
  labels:
    applyset.kubernetes.io/id: applyset-8Qk7JWJvupYCyB9xQWVOZmIEzL_8gbwNtOxOVp8K2ts-v1
  annotations:
    applyset.kubernetes.io/tooling: kubectl-capk/v1
    applyset.kubernetes.io/contains-group-kinds: ConfigMap,ServiceAccount
    applyset.kubernetes.io/additional-namespaces: kube-public
data:
  places: |
    ConfigMap/default
    ServiceAccount/kube-public
