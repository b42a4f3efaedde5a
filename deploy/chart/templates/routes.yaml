{{- $name := include "jobyard.name" . }}
{{- if .Values.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "jobyard.metadata" (list . "") | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .Values.ingress.tls }}
  tls:
    - hosts: [{{ quote .Values.host }}]
      secretName: {{ .Values.ingress.tlsSecret | default (print $name "-ingress-tls") | quote }}
  {{- end }}
  rules:
    - host: {{ quote .Values.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ quote $name }}
                port: {name: http}
{{- end }}
{{- if .Values.gateway.enabled }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{- include "jobyard.metadata" (list . "") | nindent 2 }}
spec:
  parentRefs: {{- toYaml .Values.gateway.parentRefs | nindent 4 }}
  hostnames: [{{ quote .Values.host }}]
  rules:
    - backendRefs: [{name: {{ quote $name }}, port: 80}]
      # No limit, because event streams stay open.
      timeouts: {request: 0s}
{{- end }}
