# One controller and one standby. See docs/in-cluster.md.
# The namespace is the provider's. It is not listed, so that `kubectl delete -k` cannot remove it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: capk-system
resources:
  - rights
  - controller
labels:
  - pairs:
      capk.cluster.x-k8s.io/shard: all
    includeSelectors: true
images:
  - name: kubectl-capk
    newName: kubectl-capk
    newTag: dev
