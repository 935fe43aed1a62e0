apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubectl-capk
