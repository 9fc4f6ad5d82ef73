# Two gateways in front of a Service named api, sharing their limits through one named redis.
# Set `image` to where you pushed the image, then:
#   kubectl create secret generic penstock --from-literal=admin-token="$(openssl rand -hex 24)"
#   kubectl apply -f docker/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: penstock
data:
  routes.yaml: |
    listen: 8080
    upstream: http://api:9000
    store: redis://redis:6379
    admin:
      listen: 9090
      token: ${ADMIN_TOKEN}
    log: {format: json, access: stdout}
    # A pod gets SIGTERM before every node has stopped sending to it.
    timeouts: {shutdown_delay: 10s, drain: 25s}
    # Behind an Ingress, give its range here, or all callers will share its address.
    trusted_proxies: []
    routes:
      - path: /
        limit: {rate: 100/min, per: ip}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: penstock
spec:
  replicas: 2
  selector:
    matchLabels: {app: penstock}
  template:
    metadata:
      labels: {app: penstock}
    spec:
      # More than shutdown_delay and drain together.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: penstock
          image: registry.example.com/penstock:0.1.0
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
          env:
            - name: ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: penstock, key: admin-token}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          # The gateway takes its workers, its buffer_memory and its bound on keys from the limits.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: "2", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No subPath, which would keep changes to the ConfigMap from arriving.
            - {name: config, mountPath: /etc/penstock, readOnly: true}
            - {name: state, mountPath: /var/lib/penstock}
      volumes:
        - {name: config, configMap: {name: penstock}}
        # The counters are in Redis. Only those of per_node limits would be kept here.
        - {name: state, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: penstock
spec:
  selector: {app: penstock}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: penstock
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: penstock}
