apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubectl-capk-alerts
  labels:
    app.kubernetes.io/name: kubectl-capk-alerts
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: kubectl-capk-alerts
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubectl-capk-alerts
    spec:
      serviceAccountName: kubectl-capk-alerts
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: watch
          image: kubectl-capk
          args:
            - why
            - --all-namespaces
            - --watch
            - --no-ssh
            - --output=json
            - --metrics-addr=:8080
          ports:
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          # Memory grows with the fleet, so there is no limit here.
          resources:
            requests:
              cpu: 50m
              memory: 300Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: v1
kind: Service
metadata:
  name: kubectl-capk-alerts
  labels:
    app.kubernetes.io/name: kubectl-capk-alerts
spec:
  selector:
    app.kubernetes.io/name: kubectl-capk-alerts
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
