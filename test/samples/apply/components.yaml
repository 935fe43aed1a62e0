apiVersion: v1
kind: ConfigMap
metadata:
  name: toy-settings
  labels:
    cluster.x-k8s.io/provider: infrastructure-toy
data:
  greeting: "${GREETING:=hello}"
  region: "${REGION}"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: toy-manager
  labels:
    cluster.x-k8s.io/provider: infrastructure-toy
