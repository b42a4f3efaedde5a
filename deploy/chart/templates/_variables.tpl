{{/* Each of these is a list of a container's variables, which may be empty. */}}

{{/* Takes the variable, the Secret and the key. */}}
{{- define "jobyard.env.secret" }}
- name: {{ index . 0 }}
  valueFrom: {secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 | quote }}}}
{{- end }}

{{/* Takes the variable and its text. Kubernetes would read $(NAME) as another variable, and $$ as $. */}}
{{- define "jobyard.env.text" }}
- {name: {{ index . 0 }}, value: {{ index . 1 | toString | replace "$" "$$" | quote }}}
{{- end }}

{{/* Takes the root and the password's name. */}}
{{- define "jobyard.env.password" }}
{{- include "jobyard.env.secret" (list (last .) (include "jobyard.passwordsSecret" (first .)) (last .)) }}
{{- end }}

{{- define "jobyard.env.database" }}
{{- if .Values.postgresql.bundled }}
{{- include "jobyard.env.password" (list . "POSTGRES_PASSWORD") }}
- {name: JOBYARD_DATABASE_URL, value: "postgresql://jobyard:$(POSTGRES_PASSWORD)@{{ include "jobyard.name" . }}-postgres:5432/jobyard"}
- {name: PGSSLMODE, value: disable}
{{- else }}
{{- with .Values.postgresql.external }}
{{- include "jobyard.env.secret" (list "JOBYARD_DATABASE_URL" .secret .key) }}
- {name: PGSSLMODE, value: {{ .sslMode }}}
{{- if .caFile }}
- {name: PGSSLROOTCERT, value: /etc/jobyard/authorities/{{ .caFile }}}
{{- else if eq .sslMode "verify-full" }}
- {name: PGSSLROOTCERT, value: system}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root, the user of the bundled NATS, and the Secret and key of an external one's URL. */}}
{{- define "jobyard.env.nats" }}
{{- $root := first . }}
{{- if $root.Values.nats.bundled }}
{{- $password := include "jobyard.natsPassword" (index . 1) }}
{{- include "jobyard.env.password" (list $root $password) }}
- {name: JOBYARD_NATS_URL, value: "nats://{{ index . 1 }}:$({{ $password }})@{{ include "jobyard.name" $root }}-nats:4222"}
{{- else }}
{{- include "jobyard.env.secret" (list "JOBYARD_NATS_URL" (index . 2) (index . 3)) }}
{{- with $root.Values.nats.external.caFile }}
- {name: JOBYARD_NATS_CA, value: /etc/jobyard/authorities/{{ . }}}
{{- end }}
{{- end }}
{{- end }}

{{- define "jobyard.env.servers" }}
{{- include "jobyard.env.database" . }}
{{- include "jobyard.env.nats" (list . "services" .Values.nats.external.secret .Values.nats.external.key) }}
{{- end }}

{{- define "jobyard.env.settings-service" }}
{{- include "jobyard.env.password" (list . "JOBYARD_ADMIN_TOKEN") }}
{{- end }}

{{- define "jobyard.env.scheduler" }}
{{- if not .Values.nats.bundled }}
{{- include "jobyard.env.text" (list "JOBYARD_STREAM_REPLICAS" .Values.nats.external.streamReplicas) }}
{{- end }}
{{- if .Values.mail.secret }}
{{- include "jobyard.env.secret" (list "JOBYARD_SMTP_URL" .Values.mail.secret .Values.mail.key) }}
{{- include "jobyard.env.text" (list "JOBYARD_MAIL_FROM" .Values.mail.from) }}
{{- end }}
{{- end }}

{{- define "jobyard.env.overview-api" }}
{{- include "jobyard.env.password" (list . "JOBYARD_ADMIN_TOKEN") }}
{{- if .Values.sso.enabled }}
{{- include "jobyard.env.text" (list "JOBYARD_PUBLIC_URL" (print "https://" .Values.host)) }}
{{- with .Values.sso }}
{{- include "jobyard.env.text" (list "JOBYARD_OIDC_ISSUER" .issuer) }}
{{- include "jobyard.env.text" (list "JOBYARD_OIDC_CLIENT_ID" .clientId) }}
{{- include "jobyard.env.secret" (list "JOBYARD_OIDC_CLIENT_SECRET" .secret .key) }}
{{- include "jobyard.env.text" (list "JOBYARD_OIDC_GROUPS" (toJson .groups)) }}
{{- end }}
{{- end }}
{{- end }}
