apiVersion: v1
kind: Service
metadata:
  name: jobyard-metrics
  labels: {app.kubernetes.io/name: jobyard-metrics}
spec:
  clusterIP: None
  # A service that is not ready has the most to report.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/part-of: jobyard}
  ports:
    - {name: probes, port: 9090, targetPort: probes}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: jobyard
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: jobyard-metrics}
  endpoints:
    - {port: probes, path: /metrics, interval: 15s}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobyard-metrics
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: jobyard}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 9090}]
