{{- define "jobyard.name" -}}
{{- .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-jobyard" .Release.Name) (contains "jobyard" .Release.Name)) -}}
{{- end -}}

{{- define "jobyard.image" -}}
{{- printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end -}}

{{- define "jobyard.passwordsSecret" -}}
{{- .Values.existingSecret | default (printf "%s-passwords" (include "jobyard.name" .)) -}}
{{- end -}}

{{/* An object's metadata. Takes the root, what follows the release's name, and optionally more labels. */}}
{{- define "jobyard.metadata" -}}
{{- $root := first . -}}
{{- $name := print (include "jobyard.name" $root) (index . 1) -}}
{{- $labels := dict
  "app.kubernetes.io/name" $name
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_")
-}}
{{- if eq (len .) 3 }}{{ $labels = merge $labels (last .) }}{{ end -}}
{{- toYaml (dict "name" $name "namespace" $root.Release.Namespace "labels" $labels) -}}
{{- end -}}

{{/* The labels by which Prometheus tells this release's metrics from any other's. */}}
{{- define "jobyard.metricLabels" -}}
namespace="{{ .Release.Namespace }}", service="{{ include "jobyard.name" . }}-metrics"
{{- end -}}

{{/* Where the bundled NATS finds the password of a user. */}}
{{- define "jobyard.natsPassword" -}}
NATS_PASSWORD_{{ . | upper | replace "-" "_" }}
{{- end -}}

{{/* The bundled NATS's `users`, and the `options` of `jobyard nats-users` that make them. */}}
{{- define "jobyard.natsUsers" -}}
{{- $apps := dict -}}
{{- range .Values.executors }}{{ $_ := set $apps (.app | default .name) list }}{{ end -}}
{{- range $app, $others := .Values.nats.apps }}{{ $_ := set $apps $app $others }}{{ end -}}
{{- $users := list "services" -}}
{{- $options := list -}}
{{- range $app, $others := $apps -}}
  {{- $users = concat $users (list (print $app "-client") (print $app "-executor")) -}}
  {{- $options = append $options (printf "--app=%s=%s" $app (join "," $others) | trimSuffix "=") -}}
{{- end -}}
{{- range $name, $app := .Values.nats.subscribers -}}
  {{- $users = append $users (print $name "-subscriber") -}}
  {{- $options = append $options (printf "--subscriber=%s=%s" $name $app) -}}
{{- end -}}
{{- toJson (dict "users" $users "options" $options) -}}
{{- end -}}
