apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-executor
spec:
  # No `replicas`, so that applying this does not undo `kubectl scale` or an autoscaler.
  # Long enough for a version that starts but cannot work to turn unready, which stops the rollout.
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: shop-executor}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shop-executor
        app.kubernetes.io/component: executor
        app.kubernetes.io/part-of: jobyard
    spec:
      # Longer than --grace by 5 s or more. The pod ends as soon as its jobs have.
      terminationGracePeriodSeconds: 315
      # So that the pod's own first process collects the processes that handlers leave behind.
      shareProcessNamespace: true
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
            matchLabels: {app.kubernetes.io/name: shop-executor}
      initContainers:
        - name: register
          image: jobyard-example:0.1.0
          command: [jobyard, register, "shop:app"]
          # A release that is known gets jobs while the settings-service is down, so its pods must start.
          args: [--if-reachable]
          envFrom:
            - configMapRef: {name: shop-executor}
            - secretRef: {name: shop-executor}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: authorities, mountPath: /etc/jobyard/authorities, readOnly: true}
            - {name: credentials, mountPath: /etc/jobyard/credentials, readOnly: true}
      containers:
        - name: executor
          image: jobyard-example:0.1.0
          command: [jobyard, executor, "shop:app"]
          args: [--slots=8, --grace=5m, --probe-host=0.0.0.0, --probe-port=9090]
          envFrom:
            - configMapRef: {name: shop-executor}
            - secretRef: {name: shop-executor}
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
          # Ten minutes, because a handler that blocks the event loop holds up the answer too.
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 30
            timeoutSeconds: 5
            failureThreshold: 20
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1Gi}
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
          secret: {secretName: shop-executor-credentials, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shop-executor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: shop-executor}
---
# Nothing calls an executor. What its handlers call is left open.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shop-executor
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: shop-executor}
  policyTypes: [Ingress]
