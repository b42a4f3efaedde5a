apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobyard-services
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: jobyard}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [settings-service, scheduler, overview-api]}
  policyTypes: [Ingress, Egress]
  # By port, since only you know the servers' addresses.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53}
        - {port: 5432} # PostgreSQL
        - {port: 6432} # PgBouncer
        - {port: 4222} # NATS
        - {port: 4318} # OTLP over HTTP
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobyard-mail
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: jobyard-scheduler}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 25}, {port: 465}, {port: 587}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobyard-api-clients
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: jobyard-overview-api}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {jobyard/client: "true"}
      ports: [{port: 8080}]
