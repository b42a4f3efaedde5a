{{- define "jobyard.policy" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "jobyard.metadata" . | nindent 2 }}
{{- end }}

{{/* Takes a list of TCP ports. */}}
{{- define "jobyard.ports" -}}
{{- $ports := list }}
{{- range . }}{{ $ports = append $ports (dict "port" (int .)) }}{{ end }}
{{- uniq $ports | toYaml }}
{{- end }}

{{- define "jobyard.clients" -}}
- podSelector: {}
- namespaceSelector:
    matchLabels: {jobyard/client: "true"}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- $name := include "jobyard.name" . }}
{{- $ours := printf "{app.kubernetes.io/part-of: jobyard, app.kubernetes.io/instance: %q}" .Release.Name }}

{{- $ports := .Values.networkPolicy.egressPorts }}
{{- if .Values.postgresql.bundled }}{{ $ports = append $ports 5432 }}{{ end }}
{{- if .Values.nats.bundled }}{{ $ports = append $ports 4222 }}{{ end }}
{{- $mailPorts := ternary list .Values.networkPolicy.mailPorts (empty .Values.mail.secret) }}
{{- $ssoPorts := list }}
{{- if .Values.sso.enabled }}
  {{- $ssoPorts = list "443" (regexFind `:\d+$` (urlParse .Values.sso.issuer).host | trimPrefix ":") | compact }}
{{- end }}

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
        {{- include "jobyard.ports" (prepend $ports 53) | nindent 8 }}

{{- include "jobyard.policy" (list . "-doctor") }}
# Just what the services may call, so that `helm test` fails on a port that is closed to them.
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-doctor}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        {{- include "jobyard.ports" (concat (list 53) $ports $mailPorts $ssoPorts) | nindent 8 }}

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
    - ports: {{- include "jobyard.ports" $mailPorts | nindent 8 }}
{{- end }}

{{- if .Values.sso.enabled }}
{{- include "jobyard.policy" (list . "-sso") }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}-overview-api}
  policyTypes: [Egress]
  egress:
    - ports: {{- include "jobyard.ports" $ssoPorts | nindent 8 }}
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
