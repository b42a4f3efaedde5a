{{- if .Values.monitoring.enabled }}
{{- $name := include "jobyard.name" . }}
apiVersion: v1
kind: Service
metadata: {{- include "jobyard.metadata" (list . "-metrics") | nindent 2 }}
spec:
  clusterIP: None
  # A service that is not ready has the most to report.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/part-of: jobyard, app.kubernetes.io/instance: {{ quote .Release.Name }}}
  ports:
    - {name: probes, port: 9090, targetPort: probes}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "jobyard.metadata" (list . "" .Values.monitoring.labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-metrics}
  endpoints:
    - {port: probes, path: /metrics, interval: 15s}
{{- if .Values.monitoring.alerts }}
{{- /* Each rule reads only this release's metrics, and its alerts name the release. */}}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range $alerts.groups }}
  {{- range .rules }}
    {{- $scoped := regexReplaceAll `\b(jobyard_\w+)(?:\{([^}]*)\})?` .expr (printf "${1}{%s, ${2}}" (include "jobyard.metricLabels" $)) }}
    {{- $_ := set . "expr" (replace ", }" "}" $scoped) }}
    {{- $_ := set .labels "release" $.Release.Name }}
  {{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "jobyard.metadata" (list . "" .Values.monitoring.labels) | nindent 2 }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- end }}
