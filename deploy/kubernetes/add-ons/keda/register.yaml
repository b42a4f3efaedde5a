# At zero replicas a deploy starts no pod, so this declares the new version's job types and tasks.
apiVersion: batch/v1
kind: Job
metadata:
  name: shop-register
spec:
  # A Job cannot be changed, so it must be gone before the next deploy.
  ttlSecondsAfterFinished: 60
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: register
          image: jobyard-example:0.1.0
          command: [jobyard, register, "shop:app"]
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
      volumes:
        - name: tmp
          emptyDir: {}
        - name: authorities
          configMap: {name: jobyard-authorities, optional: true}
        - name: credentials
          secret: {secretName: shop-executor-credentials, optional: true}
