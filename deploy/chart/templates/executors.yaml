{{- range $pool := .Values.executors }}
{{- $suffix := printf "-%s-executor" .name }}
{{- $name := print (include "jobyard.name" $) $suffix }}
{{- $pod := dict "root" $ "name" $name "component" "executor" "measured" true "own" $pool "pods" .pods }}
{{- $grace := dig "graceSeconds" 300 $pool | int }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "jobyard.metadata" (list $ $suffix) | nindent 2 }}
spec:
  {{- if hasKey $pool "replicas" }}
  replicas: {{ int .replicas }}
  {{- end }}
  # Long enough for a version that starts but cannot work to turn unready, which stops the rollout.
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata: {{- include "jobyard.podMetadata" $pod | nindent 6 }}
    spec:
      # Longer than --grace. The pod ends as soon as its jobs have.
      terminationGracePeriodSeconds: {{ add $grace 15 }}
      # So that the pod's own first process collects the processes that handlers leave behind.
      shareProcessNamespace: true
      {{- include "jobyard.executorSpec" $pod | nindent 6 }}
      {{- include "jobyard.spread" $name | nindent 6 }}
      initContainers:
        - name: register
          command: [jobyard, register, {{ quote .module }}]
          # A release that is known gets jobs while the settings-service is down, so its pods must start.
          args: [--if-reachable]
          {{- include "jobyard.executorContainer" $pod | nindent 10 }}
      containers:
        - name: executor
          command: [jobyard, executor, {{ quote .module }}]
          args:
            - --slots={{ include "jobyard.slots" $pool }}
            - --grace={{ $grace }}s
            {{- with .types }}
            - --types={{ join "," . }}
            {{- end }}
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
            - --probe-host=0.0.0.0
            - --probe-port=9090
          {{- include "jobyard.executorContainer" $pod | nindent 10 }}
          ports:
            - {name: probes, containerPort: 9090}
          # Liveness gets ten minutes, because a handler that blocks the event loop holds up the answer too.
          {{- include "jobyard.probes" (list 30 20) | nindent 10 }}
---
{{ include "jobyard.disruptionBudget" (list $ $suffix) }}
{{- end }}
