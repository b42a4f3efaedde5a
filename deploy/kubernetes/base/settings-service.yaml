apiVersion: apps/v1
kind: Deployment
metadata:
  name: jobyard-settings-service
spec:
  replicas: 2
  # Long enough for a version that starts but cannot work to turn unready, which stops the rollout.
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: jobyard-settings-service}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jobyard-settings-service
        app.kubernetes.io/component: settings-service
        app.kubernetes.io/part-of: jobyard
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: jobyard-settings-service}
      initContainers:
        - name: migrate
          image: jobyard:0.1.0
          command: [jobyard, migrate]
          envFrom:
            - configMapRef: {name: jobyard}
          env:
            - name: JOBYARD_DATABASE_URL
              valueFrom: {secretKeyRef: {name: jobyard, key: JOBYARD_DATABASE_URL}}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: authorities, mountPath: /etc/jobyard/authorities, readOnly: true}
            - {name: credentials, mountPath: /etc/jobyard/credentials, readOnly: true}
      containers:
        - name: settings-service
          image: jobyard:0.1.0
          command: [jobyard, settings-service]
          args: [--probe-host=0.0.0.0, --probe-port=9090]
          envFrom:
            - configMapRef: {name: jobyard}
          env:
            - name: JOBYARD_DATABASE_URL
              valueFrom: {secretKeyRef: {name: jobyard, key: JOBYARD_DATABASE_URL}}
            - name: JOBYARD_NATS_URL
              valueFrom: {secretKeyRef: {name: jobyard, key: JOBYARD_NATS_URL}}
            - name: JOBYARD_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: jobyard, key: JOBYARD_ADMIN_TOKEN}}
          ports:
            - {name: probes, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: authorities, mountPath: /etc/jobyard/authorities, readOnly: true}
            - {name: credentials, mountPath: /etc/jobyard/credentials, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: authorities
          configMap: {name: jobyard-authorities, optional: true}
        - name: credentials
          secret: {secretName: jobyard-credentials, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobyard-settings-service
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: jobyard-settings-service}
