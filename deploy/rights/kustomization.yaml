apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - leases.yaml
  - management.yaml
  - central-infra.yaml
