# The three shared services. An overlay adds the ConfigMap `jobyard`; the Secret `jobyard` is yours to make.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings-service.yaml
  - scheduler.yaml
  - overview-api.yaml
  - network-policies.yaml
