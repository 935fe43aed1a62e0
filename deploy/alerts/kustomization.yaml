# `why --watch`, with its metrics. It only reads, so it can run beside any controller. See docs/alerts.md.
# The namespace is the provider's. It is not listed, so that `kubectl delete -k` cannot remove it.
# rules.yaml is for Prometheus, and is no Kubernetes object.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: capk-system
resources:
  - management.yaml
  - central-infra.yaml
  - deployment.yaml
images:
  - name: kubectl-capk
    newName: kubectl-capk
    newTag: dev
