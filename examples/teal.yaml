# A cluster for the sandbox, with mistakes that `kubectl apply --dry-run=server` lets through.
# `kubectl capk check -f examples/teal.yaml` names them.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: teal
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [10.243.0.0/16]
    services:
      cidrBlocks: [10.243.128.0/20]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: KubevirtCluster
    name: teal
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: teal-cp
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: KubevirtCluster
metadata:
  name: teal
spec:
  infraClusterSecretRef:
    namespace: capk-system
    name: external-infra-kubeconfig
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: teal-cp
spec:
  replicas: 2
  version: v1.34.1
  kubeadmConfigSpec:
    format: cloud-config
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: KubevirtMachineTemplate
        name: teal
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: teal-md
spec:
  clusterName: teal
  replicas: 1
  selector:
    matchLabels:
      pool: teal-md
  template:
    metadata:
      labels:
        pool: teal-md
    spec:
      clusterName: teal
      version: v1.34.1
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: teal-wrokers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: KubevirtMachineTemplate
        name: teal
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: teal-workers
spec:
  template:
    spec:
      format: cloud-config
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: KubevirtMachineTemplate
metadata:
  name: teal
spec:
  template:
    spec:
      virtualMachineTemplate:
        spec:
          runStrategy: Always
          dataVolumeTemplates:
            - metadata:
                name: root
              spec:
                source:
                  registry:
                    url: docker://localhost/node:v1.34.1
                storage:
                  storageClassName: fast
                  resources:
                    requests:
                      storage: 20Gi
          template:
            spec:
              evictionStrategy: External
              domain:
                cpu:
                  cores: 2
                memory:
                  guest: 4Gi
                devices:
                  disks:
                    - name: root
                      disk:
                        bus: virtio
              volumes:
                - name: root
                  dataVolume:
                    name: root
