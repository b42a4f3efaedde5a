# Has the Prometheus Operator scrape every service and executor, and evaluate the alerts.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
resources:
  - service-monitor.yaml
  - alerts.yaml
