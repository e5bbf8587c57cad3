# Three brokers on a PostgreSQL of your own. Push the image, put its name below, and then:
#   kubectl create secret generic hoofbeat --from-literal=DATABASE_URL=postgres://… --from-literal=ADMIN_PASSWORD=…
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: hoofbeat
data:
  hoofbeat.yaml: |
    host: 0.0.0.0
    http:
      host: 0.0.0.0
    store:
      postgres: ${DATABASE_URL}
    # Fixed, so that a NetworkPolicy can name it. The host is the pod's own address.
    cluster:
      port: 61615
    auth:
      users:
        - { name: admin, password: '${ADMIN_PASSWORD}', groups: [admins] }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hoofbeat
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: hoofbeat }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: hoofbeat }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than the preStop hook and drainMs together.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: hoofbeat }
      containers:
        - name: hoofbeat
          image: registry.example/hoofbeat:latest
          args: [serve, --config, /etc/hoofbeat/hoofbeat.yaml]
          envFrom:
            - secretRef: { name: hoofbeat }
          ports:
            - { name: ws, containerPort: 61614 }
            - { name: tcp, containerPort: 61613 }
            - { name: http, containerPort: 8161 }
            - { name: cluster, containerPort: 61615 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          # A change of leader takes a moment, which must not take every pod out of the Service.
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 3
          # Not /readyz: a restart cures no outage of the database.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # The Service goes on sending clients for a moment after the pod is told to end.
            preStop:
              exec:
                command: [sleep, "3"]
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 3Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/hoofbeat, readOnly: true }
            # Workers reach their parent by a Unix socket here.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: hoofbeat }
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: hoofbeat
spec:
  selector: { app.kubernetes.io/name: hoofbeat }
  ports:
    - { name: ws, port: 61614, targetPort: ws }
    - { name: tcp, port: 61613, targetPort: tcp }
    - { name: http, port: 8161, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hoofbeat
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: hoofbeat }
