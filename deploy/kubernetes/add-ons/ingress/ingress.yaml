# The controller must let through a request of 9 MiB, and must not buffer or cut event streams.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: jobyard
spec:
  tls:
    - hosts: [jobyard.example.com]
      secretName: jobyard-ingress-tls
  rules:
    - host: jobyard.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: jobyard
                port: {name: http}
---
# From anywhere, because a controller may be in any namespace, or outside the cluster. Tokens guard this port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobyard-ingress
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: jobyard-overview-api}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
