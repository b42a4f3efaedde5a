{{/* What a pool's containers have. Takes `root`, and the pool as `own`. */}}
{{- define "jobyard.executorContainer" -}}
{{- $user := print (.own.app | default .own.name) "-executor" -}}
{{- $variables := include "jobyard.env.nats" (list .root $user .own.natsSecret "JOBYARD_NATS_URL") -}}
{{- $resources := .own.resources | default (dict "requests" (dict "cpu" "500m" "memory" "1Gi") "limits" (dict "memory" "1Gi")) -}}
{{- include "jobyard.container" (dict "root" .root "own" .own "image" .own.image "variables" $variables "resources" $resources) -}}
{{- end -}}

{{- define "jobyard.executorSpec" -}}
{{ include "jobyard.podSpec" . }}
{{- with .own.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{ include "jobyard.volumes" . }}
{{- end -}}

{{- define "jobyard.slots" -}}
{{ .slots | default 8 | int }}
{{- end -}}

{{- define "jobyard.registerPod" -}}
metadata: {{- include "jobyard.podMetadata" . | nindent 2 }}
spec:
  restartPolicy: OnFailure
  {{- include "jobyard.executorSpec" . | nindent 2 }}
  containers:
    - name: register
      command: [jobyard, register, {{ quote .own.module }}]
      {{- include "jobyard.executorContainer" . | nindent 6 }}
{{- end -}}
