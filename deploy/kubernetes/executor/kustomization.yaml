# The executors of one app or pool. Copy this folder, and put your own names for `shop` and the image.
#
# Make the Secret shop-executor first, with JOBYARD_NATS_URL and the app's own variables. On a trial, which has no TLS,
# empty JOBYARD_NATS_CA below. In another namespace, also make the ConfigMap jobyard-authorities there.
# To take only some job types, add --types=render,export to the executor's arguments.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
resources:
  - executor.yaml
configMapGenerator:
  - name: shop-executor
    literals:
      - JOBYARD_NATS_CA=/etc/jobyard/authorities/nats.pem
