# The executors of one app or pool, scaled from zero. Apply it in place of their own folder. It needs `monitoring`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
bases:
  - ../../executor
resources:
  - scaled-object.yaml
  - register.yaml
