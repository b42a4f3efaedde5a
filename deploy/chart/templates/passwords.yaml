{{- if not .Values.existingSecret }}
{{- $name := include "jobyard.passwordsSecret" . }}
{{- $wanted := list "JOBYARD_ADMIN_TOKEN" "POSTGRES_PASSWORD" }}
{{- range (include "jobyard.natsUsers" . | fromJson).users }}
  {{- $wanted = append $wanted (include "jobyard.natsPassword" .) }}
{{- end }}

{{- /* From a cluster, even an empty list has its kind and version. */}}
{{- if not (lookup "v1" "Service" .Release.Namespace "") }}
  {{- $needed := list "JOBYARD_ADMIN_TOKEN" }}
  {{- if .Values.postgresql.bundled }}{{ $needed = append $needed "POSTGRES_PASSWORD" }}{{ end }}
  {{- if .Values.nats.bundled }}{{ $needed = concat $needed (slice $wanted 2) }}{{ end }}
  {{- fail (printf "The chart cannot read the cluster, as under `helm template` or Argo CD, so it would make new passwords each time. Set existingSecret to the name of a Secret with the keys %s. For a preview, use --dry-run=server." (join ", " $needed)) }}
{{- end }}

{{- $passwords := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
{{- $claim := printf "data-%s-postgres-0" (include "jobyard.name" .) }}
{{- if and .Values.postgresql.bundled (not $passwords.POSTGRES_PASSWORD) (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim) }}
  {{- fail (printf "The volume claim %s holds a database whose password is not in the Secret %s. Set existingSecret to the Secret that has it, or delete the claim and its data to start anew." $claim $name) }}
{{- end }}
{{- range $wanted }}
  {{- /* It begins with letters, or NATS would try to read it as a number. */}}
  {{- $_ := set $passwords . (get $passwords . | default (print "jy" (randAlphaNum 40) | b64enc)) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata: {{- include "jobyard.metadata" (list . "-passwords") | nindent 2 }}
  annotations:
    # The volumes outlive the release, and are of no use without it.
    helm.sh/resource-policy: keep
data: {{- toYaml $passwords | nindent 2 }}
{{- end }}
