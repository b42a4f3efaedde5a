apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: jobyard
spec:
  parentRefs:
    - {name: public, namespace: gateways, sectionName: https}
  hostnames: [jobyard.example.com]
  rules:
    - backendRefs: [{name: jobyard, port: 80}]
      # No limit, because event streams stay open.
      timeouts: {request: 0s}
---
# From anywhere, because a gateway may be in any namespace, or outside the cluster. Tokens guard this port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobyard-gateway
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: jobyard-overview-api}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
