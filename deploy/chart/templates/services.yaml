{{- range $component, $service := dict "settings-service" .Values.settingsService "scheduler" .Values.scheduler "overview-api" .Values.overviewApi }}
{{- $name := printf "%s-%s" (include "jobyard.name" $) $component }}
{{- $pod := dict "root" $ "name" $name "component" $component "measured" true "own" $.Values "image" (include "jobyard.image" $) }}
{{- $isApi := eq $component "overview-api" }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "jobyard.metadata" (list $ (print "-" $component)) | nindent 2 }}
  annotations:
    jobyard/postgresql: {{ ternary "bundled" "external" $.Values.postgresql.bundled }}
spec:
  replicas: {{ int $service.replicas }}
  # Long enough for a version that starts but cannot work to turn unready, which stops the rollout.
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata: {{- include "jobyard.podMetadata" $pod | nindent 6 }}
    spec:
      terminationGracePeriodSeconds: {{ ternary 45 30 $isApi }}
      {{- include "jobyard.podSpec" $pod | nindent 6 }}
      {{- include "jobyard.spread" $name | nindent 6 }}
      initContainers:
        - name: migrate
          command: [jobyard, migrate]
          {{- $_ := set $pod "variables" (include "jobyard.env.database" $) }}
          {{- $_ := set $pod "resources" (include "jobyard.fewResources" $ | fromYaml) }}
          {{- include "jobyard.container" $pod | nindent 10 }}
      containers:
        - name: {{ $component }}
          command: [jobyard, {{ $component }}]
          args: [{{ if $isApi }}--host=0.0.0.0, --port=8080, {{ end }}--probe-host=0.0.0.0, --probe-port=9090]
          {{- $_ := set $pod "variables" (print (include "jobyard.env.servers" $) (include (print "jobyard.env." $component) $)) }}
          {{- $_ := set $pod "resources" $service.resources }}
          {{- include "jobyard.container" $pod | nindent 10 }}
          ports:
            {{- if $isApi }}
            - {name: http, containerPort: 8080}
            {{- end }}
            - {name: probes, containerPort: 9090}
          {{- include "jobyard.probes" (list 10 6) | nindent 10 }}
          {{- if $isApi }}
          lifecycle:
            # Proxies go on sending requests for a moment after the pod has left the Service.
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
      {{- include "jobyard.volumes" $pod | nindent 6 }}
---
{{ include "jobyard.disruptionBudget" (list $ (print "-" $component)) }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "jobyard.metadata" (list . "") | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: {{ include "jobyard.name" . }}-overview-api}
  ports:
    - {name: http, port: 80, targetPort: http}
