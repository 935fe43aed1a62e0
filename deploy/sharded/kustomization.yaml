# Three shards, each with a standby. See docs/in-cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: capk-system
resources:
  - ../rights
  - shard-0
  - shard-1
  - shard-2
patches:
  - target:
      kind: Role
      name: kubectl-capk-leases
    patch: |
      - op: add
        path: /rules/-
        value:
          apiGroups: [coordination.k8s.io]
          resources: [leases]
          resourceNames:
            - controller-leader-election-capk-shard-0-of-3
            - controller-leader-election-capk-shard-1-of-3
            - controller-leader-election-capk-shard-2-of-3
          verbs: [get, update]
images:
  - name: kubectl-capk
    newName: kubectl-capk
    newTag: dev
