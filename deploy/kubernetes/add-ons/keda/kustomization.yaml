# The executors of one app or pool, scaled from zero. Apply it in place of their own folder. It needs `monitoring`.
#
# In scaled-object.yaml, set `serverAddress` to your Prometheus, and the first `threshold` to the executor's --slots.
# For a pool with --types, add type=~"render|export" to each metric's labels.
# To deploy, change the image in register.yaml too. Its Job must be gone first, which it is a minute after it ends.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
bases:
  - ../../executor
resources:
  - scaled-object.yaml
  - register.yaml
