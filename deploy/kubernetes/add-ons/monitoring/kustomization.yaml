# Has the Prometheus Operator scrape every service and executor, and evaluate the alerts. It is let in from the
# namespace `monitoring`. If it selects ServiceMonitors and PrometheusRules by a label, give these two that label.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
resources:
  - service-monitor.yaml
  - alerts.yaml
