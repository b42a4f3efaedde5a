apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  serviceName: nats
  selector:
    matchLabels: {app.kubernetes.io/name: jobyard-nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobyard-nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats
          image: nats:2.15-alpine
          command: [nats-server, --config=/etc/jobyard/users.conf, --jetstream, --store_dir=/data]
          args: [--addr=0.0.0.0, --port=4222, --http_port=8222]
          env:
            # Go does not know the limit below, and would let the heap double before it collects.
            - {name: GOMEMLIMIT, value: 2GiB}
          envFrom:
            - secretRef: {name: nats-passwords}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitoring, containerPort: 8222}
          readinessProbe:
            httpGet: {path: /healthz, port: monitoring}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            # One subscriber can make NATS hold the whole stream: see docs/deploying.md#sizing-nats.
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: users, mountPath: /etc/jobyard, readOnly: true}
      volumes:
        - name: users
          configMap: {name: nats-users}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: nats
spec:
  selector: {app.kubernetes.io/name: jobyard-nats}
  ports:
    - {name: nats, port: 4222, targetPort: nats}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nats
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: jobyard-nats}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {jobyard/client: "true"}
      ports: [{port: 4222}]
