apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -shard-1
resources:
  - ../../controller
labels:
  - pairs:
      capk.cluster.x-k8s.io/shard: "1"
    includeSelectors: true
patches:
  - target:
      kind: Deployment
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --shard=1/3
