# Every value of the chart. One that is misspelt or of the wrong type is refused.
# A Secret or a ConfigMap that you name must be in the release's namespace.

# Built from deploy/Dockerfile.
image:
  repository: jobyard
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, for every pod.
  pullSecrets: []

# The start of every object's name. By default it is the release's name, with "-jobyard" added if that lacks it.
fullnameOverride: ""

# By default the chart makes random passwords and keeps them in the Secret NAME-passwords. To do so it must read the
# cluster, which `helm template` and Argo CD cannot. For those, or to choose the passwords, name a Secret with:
#   JOBYARD_ADMIN_TOKEN       always: 16 characters or more
#   POSTGRES_PASSWORD         for the bundled PostgreSQL, which takes it only when it makes its database
#   NATS_PASSWORD_SERVICES    for the bundled NATS, and one for each of its other users:
#                             NATS_PASSWORD_APP_EXECUTOR, NATS_PASSWORD_APP_CLIENT and NATS_PASSWORD_NAME_SUBSCRIBER
# A password must be letters and digits, and begin with a letter.
existingSecret: ""

# A ConfigMap of CA certificates. Every Jobyard pod has its files in /etc/jobyard/authorities/.
authoritiesConfigMap: ""
# A Secret of client certificates or NATS credentials. The shared services have its files in /etc/jobyard/credentials/.
credentialsSecret: ""

# More variables for the shared services, written as in a container: [{name: JOBYARD_LEASE, value: 30s}]
env: []

postgresql:
  # One server, with no TLS and no backups. For production, set this to false and fill in `external`.
  bundled: true
  # Another major version cannot open this one's data: dump and restore it.
  image: postgres:17-bookworm
  # Kubernetes does not let these two change after the first install.
  storage: 5Gi
  storageClass: ""
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  external:
    # The Secret that holds the database's URL, and its key there.
    secret: ""
    key: JOBYARD_DATABASE_URL
    # Leave sslmode out of the URL, or give the same one here.
    sslMode: verify-full
    # A key of `authoritiesConfigMap`. Without one, the system's authorities are trusted.
    caFile: ""

nats:
  # One server, with no TLS. It restarts when its users or Jobyard's image change.
  bundled: true
  image: nats:2.15-alpine
  # Kubernetes does not let these two change after the first install.
  storage: 5Gi
  storageClass: ""
  # See docs/deploying.md#sizing-nats.
  goMemoryLimit: 2GiB
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 3Gi}
  # Each app in `executors` gets the users APP-executor and APP-client. Name here an app that runs elsewhere, or
  # one that also enqueues jobs of other apps: {crm: [shop, mail], office: []}
  apps: {}
  # Each subscriber, and the app whose events it reads: {billing: shop, audit: "*"}
  subscribers: {}
  external:
    # The Secret that holds the URL with the user `services`, and its key there.
    secret: ""
    key: JOBYARD_NATS_URL
    # A key of `authoritiesConfigMap`.
    caFile: ""
    # How many servers keep the events. Set it to 1 if you have only one.
    streamReplicas: 3

settingsService:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}

scheduler:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

overviewApi:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Pools of executors, each a Deployment. Only the first three fields are required.
executors: []
#  - name: shop-reports
#    module: shop.jobs:app
#    image: registry.example.com/shop:1.4
#    # The name that the code gives to App(). By default, the pool's name.
#    app: shop
#    # By default, all of the app's job types.
#    types: [render, export]
#    slots: 8
#    # How long running jobs get to finish when a pod is stopped.
#    graceSeconds: 300
#    # More options of `jobyard executor`.
#    args: [--max-jobs-per-child=1000]
#    # Without this or `keda`, there is one pod, and an upgrade does not undo `kubectl scale`.
#    replicas: 2
#    # In place of `replicas`. It needs `monitoring`.
#    keda: {minReplicas: 0, maxReplicas: 20}
#    # With an external NATS: the Secret whose key JOBYARD_NATS_URL is the URL with the user APP-executor.
#    natsSecret: shop-nats
#    # A Secret whose files the pool has in /etc/jobyard/credentials/.
#    credentialsSecret: ""
#    # Its token is not mounted. For cloud identities, which mount their own.
#    serviceAccountName: ""
#    # These are written as in a pod. By default, a pod asks for half a core and 1 GiB, and is limited to 1 GiB.
#    resources: {}
#    env: []
#    envFrom: []
#    volumes: []
#    volumeMounts: []
#    # Each field here replaces that of `pods` below.
#    pods: {nodeSelector: {pool: large}}

# For every pod.
pods:
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

mail:
  # The Secret that holds the mail server's URL, and its key there. Without one, Jobyard sends no mail.
  secret: ""
  key: JOBYARD_SMTP_URL
  from: ""

# The host name of the API and the dashboard. `ingress`, `gateway` and `sso` need it.
host: ""

# The controller must let through a request of 9 MiB, and must not buffer or cut event streams.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # Turn it off only if a load balancer ends TLS.
  tls: true
  # The certificate. By default, the Secret NAME-ingress-tls.
  tlsSecret: ""

# An HTTPRoute of the Gateway API, 1.2 or later.
gateway:
  enabled: false
  # Name an HTTPS listener, or tokens may travel unencrypted: [{name: public, namespace: gateways, sectionName: https}]
  parentRefs: []

# Single sign-on by OpenID Connect. Register https://HOST/sign-in/sso/callback with the provider.
# Its other variables, such as JOBYARD_OIDC_GROUPS_CLAIM, go in `env`.
sso:
  enabled: false
  issuer: ""
  clientId: ""
  # The Secret that holds the client's secret, and its key there.
  secret: ""
  key: JOBYARD_OIDC_CLIENT_SECRET
  # [{group: platform, role: admin}, {group: shop-team, role: operator, apps: [shop], tenants: [acme]}]
  groups: []

# A ServiceMonitor and the alerts, for the Prometheus Operator.
monitoring:
  enabled: false
  alerts: true
  # Those by which your Prometheus selects them, such as {release: kube-prometheus-stack}.
  labels: {}
  # Where Prometheus runs, which the network policies let in.
  namespace: monitoring
  # Where KEDA asks for the backlog.
  prometheusUrl: http://prometheus-operated.monitoring:9090

networkPolicy:
  enabled: true
  # The TCP ports that the shared services may call besides DNS: PostgreSQL, PgBouncer, NATS and OTLP over HTTP.
  egressPorts: [5432, 6432, 4222, 4318]
  # Those that the scheduler may call too, if it sends mail.
  mailPorts: [25, 465, 587]
