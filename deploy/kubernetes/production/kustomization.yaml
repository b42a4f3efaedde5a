# The shared services, on your PostgreSQL and your NATS cluster, both over verified TLS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobyard
bases:
  - ../base
resources:
  - namespace.yaml
images:
  - name: jobyard
    newName: registry.example.com/jobyard
    newTag: 0.1.0
configMapGenerator:
  - name: jobyard
    literals:
      - PGSSLMODE=verify-full
      - PGSSLROOTCERT=/etc/jobyard/authorities/postgres.pem
      - JOBYARD_NATS_CA=/etc/jobyard/authorities/nats.pem
      - JOBYARD_STREAM_REPLICAS=3
