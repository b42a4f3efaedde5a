apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: {app.kubernetes.io/name: jobyard-postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: jobyard-postgres}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          # Another major version cannot open this one's data.
          image: postgres:15-bookworm
          # Statements and the details of errors quote job arguments, which must stay out of logs.
          args: [postgres, --log_min_error_statement=panic, --log_error_verbosity=terse, --max_connections=200]
          env:
            - {name: POSTGRES_USER, value: jobyard}
            - {name: POSTGRES_DB, value: jobyard}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: jobyard-trial, key: POSTGRES_PASSWORD}}
            # A folder of its own, because the top of a volume belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=jobyard]}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: sockets, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: sockets
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        # A container's own 64 MB is too little for a large parallel query.
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 512Mi}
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
  name: postgres
spec:
  selector: {app.kubernetes.io/name: jobyard-postgres}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: jobyard-postgres}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [settings-service, scheduler, overview-api]}
      ports: [{port: 5432}]
