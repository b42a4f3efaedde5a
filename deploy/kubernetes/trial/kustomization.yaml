# Everything, with one PostgreSQL and one NATS of its own. `deploy/trial kubernetes` makes the Secrets too.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
bases:
  - ../base
  - ../executor
  - ../../nats
resources:
  - namespace.yaml
  - postgres.yaml
  - nats.yaml
configMapGenerator:
  - name: jobyard
    literals:
      - PGSSLMODE=disable
  - name: shop-executor
    behavior: replace
    literals:
      - JOBYARD_NATS_CA=
