# Set the image and the --git URL below, and DAMPER_GIT_TOKEN in damper.env.
# kubectl create secret generic damper --from-env-file damper.env
# kubectl apply -f config/deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: damper
spec:
  replicas: 1 # 2 adds a standby, if the configuration sets an owner and uses Nomad
  selector:
    matchLabels: {app.kubernetes.io/name: damper}
  template:
    metadata:
      labels: {app.kubernetes.io/name: damper}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8484"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service called "nomad" or "airflow" would set variables of those names
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: damper
          image: damper:dev # built from the Dockerfile in this directory
          args: [--git, "https://git.example.com/team/config.git", -f, state, --listen, ":8484"]
          envFrom:
            - secretRef: {name: damper}
          ports:
            - {name: http, containerPort: 8484}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: damper
  labels: {app.kubernetes.io/name: damper}
spec:
  selector: {app.kubernetes.io/name: damper}
  ports:
    - {name: http, port: 8484, targetPort: http}
