apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubectl-capk
  labels:
    app.kubernetes.io/name: kubectl-capk
spec:
  # One writes, and one stands by.
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kubectl-capk
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubectl-capk
    spec:
      serviceAccountName: kubectl-capk
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: kubectl-capk
      containers:
        - name: controller
          image: kubectl-capk
          args:
            - reconcile
            - --all-namespaces
            - --watch
            - --leader-elect
            - --lease-namespace=$(POD_NAMESPACE)
            - --allow-disruption
            - --health-addr=:9440
            - --metrics-addr=:8080
            - --log-format=json
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: health
              containerPort: 9440
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 5
          # Two minutes, so that a restart of the API server restarts no pod.
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          # Memory grows with the fleet, so there is no limit here.
          resources:
            requests:
              cpu: 100m
              memory: 384Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
