# The API and the dashboard, from outside the cluster. Put your own host name, and its certificate in the
# Secret jobyard-ingress-tls.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
resources:
  - ingress.yaml
