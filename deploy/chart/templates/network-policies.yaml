{{- define "jobyard.policy" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "jobyard.metadata" . | nindent 2 }}
{{- end }}

{{- define "jobyard.clients" -}}
- podSelector: {}
- namespaceSelector:
    matchLabels: {jobyard/client: "true"}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $name := include "jobyard.name" . }}
{{- $ours := printf "{app.kubernetes.io/part-of: jobyard, app.kubernetes.io/instance: %q}" .Release.Name }}

{{- include "jobyard.policy" (list . "-services") }}
spec:
  podSelector:
    matchLabels: {{ $ours }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [settings-service, scheduler, overview-api]}
  policyTypes: [Ingress, Egress]
  # By port, since only you know the servers' addresses.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53}
        {{- $ports := list }}
        {{- range .Values.networkPolicy.egressPorts }}{{ $ports = append $ports (int .) }}{{ end }}
        {{- if .Values.postgresql.bundled }}{{ $ports = append $ports 5432 }}{{ end }}
        {{- if .Values.nats.bundled }}{{ $ports = append $ports 4222 }}{{ end }}
        {{- range uniq $ports }}
        - {port: {{ . }}}
        {{- end }}

{{- include "jobyard.policy" (list . "-api-clients") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-overview-api}
  policyTypes: [Ingress]
  ingress:
    - from: {{- include "jobyard.clients" . | nindent 8 }}
      ports: [{port: 8080}]

{{- if or .Values.ingress.enabled .Values.gateway.enabled }}
{{- include "jobyard.policy" (list . "-ingress") }}
# From anywhere, because a controller may be in any namespace, or outside the cluster. Tokens guard this port.
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-overview-api}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
{{- end }}

{{- if .Values.mail.secret }}
{{- include "jobyard.policy" (list . "-mail") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-scheduler}
  policyTypes: [Egress]
  egress:
    - ports:
        {{- range .Values.networkPolicy.mailPorts }}
        - {port: {{ int . }}}
        {{- end }}
{{- end }}

{{- if .Values.sso.enabled }}
{{- include "jobyard.policy" (list . "-sso") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-overview-api}
  policyTypes: [Egress]
  egress:
    - ports:
        {{- range list "443" (regexFind `:\d+$` (urlParse .Values.sso.issuer).host | trimPrefix ":") | compact | uniq }}
        - {port: {{ . }}}
        {{- end }}
{{- end }}

{{- if .Values.monitoring.enabled }}
{{- include "jobyard.policy" (list . "-metrics") }}
spec:
  podSelector:
    matchLabels: {{ $ours }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.monitoring.namespace }}}
      ports: [{port: 9090}]
{{- end }}

{{- range .Values.executors }}
{{- include "jobyard.policy" (list $ (printf "-%s-executor" .name)) }}
# Nothing calls an executor. What its handlers call is left open.
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-{{ .name }}-executor}
  policyTypes: [Ingress]
{{- end }}

{{- if .Values.postgresql.bundled }}
{{- include "jobyard.policy" (list . "-postgres") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-postgres}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/instance: {{ quote .Release.Name }}}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [settings-service, scheduler, overview-api, doctor]}
      ports: [{port: 5432}]
{{- end }}

{{- if .Values.nats.bundled }}
{{- include "jobyard.policy" (list . "-nats") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-nats}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{- include "jobyard.clients" . | nindent 8 }}
      ports: [{port: 4222}]
{{- end }}
{{- end }}
