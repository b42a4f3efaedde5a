# The executors of one app or pool. Copy this folder, and put your own names for `shop` and the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
resources:
  - executor.yaml
configMapGenerator:
  - name: shop-executor
    literals:
      - JOBYARD_NATS_CA=/etc/jobyard/authorities/nats.pem
