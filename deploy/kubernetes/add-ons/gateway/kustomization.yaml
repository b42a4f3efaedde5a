# The API and the dashboard, through the Gateway API (1.2 or later). Put your own host name, and your gateway's HTTPS listener.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
resources:
  - route.yaml
