{{/* Takes `root`, `name` and `component`, and optionally `pods`, and `measured` for a pod that serves metrics. */}}
{{- define "jobyard.podMetadata" -}}
{{- $pods := .pods | default dict -}}
labels:
  app.kubernetes.io/name: {{ .name }}
  app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
  app.kubernetes.io/component: {{ .component }}
  {{- if .measured }}
  app.kubernetes.io/part-of: jobyard
  {{- end }}
  {{- with dig "labels" .root.Values.pods.labels $pods }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with dig "annotations" .root.Values.pods.annotations $pods }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* What every pod's spec has. Takes `root`, and optionally `pods` and `user`. */}}
{{- define "jobyard.podSpec" -}}
{{- $user := .user | default 65532 -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ $user }}
  runAsGroup: {{ $user }}
  fsGroup: {{ $user }}
  {{- if .user }}
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with dig $field (get $.root.Values.pods $field) ($.pods | default dict) }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "jobyard.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/*
What every container that runs Jobyard has. Takes `root`, `image`, `resources`, the chart's `variables` as text, and
`own`: the values or the pool, whichever gives the user's variables and files.
*/}}
{{- define "jobyard.container" -}}
{{- $env := concat (fromYamlArray .variables) (.own.env | default list) -}}
{{- $seen := dict -}}
{{- range $env -}}
  {{- if hasKey $seen .name -}}
    {{- fail (printf "env sets %s, which is set already: give it once, and by the chart's own value if there is one" .name) -}}
  {{- end -}}
  {{- $_ := set $seen .name true -}}
{{- end -}}
image: {{ quote .image }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
env: {{- toYaml $env | nindent 2 }}
{{- with .own.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
resources: {{- toYaml .resources | nindent 2 }}
{{ include "jobyard.confined" . }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if .root.Values.authoritiesConfigMap }}
  - {name: authorities, mountPath: /etc/jobyard/authorities, readOnly: true}
  {{- end }}
  {{- if .own.credentialsSecret }}
  - {name: credentials, mountPath: /etc/jobyard/credentials, readOnly: true}
  {{- end }}
  {{- with .own.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* Takes `root` and `own`. */}}
{{- define "jobyard.volumes" -}}
volumes:
  - name: tmp
    emptyDir: {}
  {{- with .root.Values.authoritiesConfigMap }}
  - name: authorities
    configMap: {name: {{ quote . }}}
  {{- end }}
  {{- with .own.credentialsSecret }}
  - name: credentials
    secret: {secretName: {{ quote . }}}
  {{- end }}
  {{- with .own.volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{/* For a command that ends soon. */}}
{{- define "jobyard.fewResources" -}}
requests: {cpu: 50m, memory: 128Mi}
limits: {memory: 256Mi}
{{- end -}}

{{/* Takes the liveness probe's period and its number of failures. */}}
{{- define "jobyard.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: probes}
  periodSeconds: 2
  failureThreshold: 150
readinessProbe:
  httpGet: {path: /readyz, port: probes}
  periodSeconds: 3
  timeoutSeconds: 3
  failureThreshold: 2
livenessProbe:
  httpGet: {path: /healthz, port: probes}
  periodSeconds: {{ first . }}
  timeoutSeconds: 5
  failureThreshold: {{ last . }}
{{- end -}}

{{/* Takes the pods' name. */}}
{{- define "jobyard.spread" -}}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {app.kubernetes.io/name: {{ . }}}
{{- end -}}

{{/* Takes the root, and what follows the release's name. */}}
{{- define "jobyard.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "jobyard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: {{ include "jobyard.name" (first .) }}{{ last . }}}
{{- end -}}

{{/* Kubernetes keeps such a claim when its StatefulSet is deleted. Takes the server's values. */}}
{{- define "jobyard.claim" -}}
volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ .storage }}}
{{- end -}}
