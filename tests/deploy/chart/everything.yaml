# Every option that goes with the bundled servers.
image: {repository: registry.example.com/jobyard, tag: 0.1.0, pullPolicy: Always, pullSecrets: [registry]}
authoritiesConfigMap: authorities
credentialsSecret: credentials
env: [{name: JOBYARD_LEASE, value: 30s}]
nats:
  apps: {office: [shop]}
  subscribers: {billing: shop, audit: "*"}
executors:
  - {name: shop, module: "shop:app", image: "jobyard-example:0.1.0", types: [wait, keep_busy], replicas: 2}
  - name: checksums
    app: shop
    module: shop:app
    image: jobyard-example:0.1.0
    types: [checksum]
    slots: 2
    graceSeconds: 1000000
    args: [--max-jobs-per-child=10]
    keda: {minReplicas: 0, maxReplicas: 5}
    credentialsSecret: credentials
    serviceAccountName: default
    resources: {requests: {cpu: 1, memory: 2Gi}, limits: {memory: 2Gi}}
    env: [{name: SHOP_MODE, value: test}]
    envFrom: [{secretRef: {name: credentials}}]
    volumes: [{name: scratch, emptyDir: {}}]
    volumeMounts: [{name: scratch, mountPath: /scratch}]
    pods: {nodeSelector: {pool: large}, labels: {}}
pods:
  labels: {team: platform}
  annotations: {example.com/owner: platform}
  nodeSelector: {pool: jobs}
  tolerations: [{key: jobs, operator: Exists}]
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: disk, operator: In, values: [ssd]}]}}
  priorityClassName: system-cluster-critical
mail: {secret: mail, from: "Jobyard <jobs@example.com>"}
host: jobyard.example.com
ingress: {enabled: true, className: traefik, annotations: {cert-manager.io/cluster-issuer: public}}
gateway: {enabled: true, parentRefs: [{name: public, namespace: gateways, sectionName: https}]}
sso:
  enabled: true
  issuer: https://login.example.com:8443/realms/main
  clientId: jobyard
  secret: sso
  groups:
    - {group: "platform: $(HOME) $$ 'ops'", role: admin}
    - {group: shop-team, role: operator, apps: [shop], tenants: [acme]}
monitoring: {enabled: true, labels: {release: prometheus}}
