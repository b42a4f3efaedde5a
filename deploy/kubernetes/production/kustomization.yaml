# The shared services, on your PostgreSQL and your NATS cluster, both over verified TLS.
#
# Put your image below. Then apply namespace.yaml, and make these in the namespace:
#   Secret jobyard                  JOBYARD_DATABASE_URL, JOBYARD_NATS_URL, JOBYARD_ADMIN_TOKEN (16 random characters
#                                   or more), and JOBYARD_SMTP_URL if you send mail
#   ConfigMap jobyard-authorities   postgres.pem and nats.pem: the authorities that signed the servers' certificates
#   Secret jobyard-credentials      Optional: client certificates or NATS credentials, for /etc/jobyard/credentials/
#
# All other variables go under `literals`. If a server has an unusual port, add it to ../base/network-policies.yaml.
# A current kubectl warns that `bases` is deprecated, but Debian 12's cannot read a folder under `resources`.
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
