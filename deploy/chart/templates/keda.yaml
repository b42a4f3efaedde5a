{{- range $pool := .Values.executors }}
{{- if .keda }}
{{- $name := printf "%s-%s" (include "jobyard.name" $) .name }}
{{- $labels := printf "%s, app=%q" (include "jobyard.metricLabels" $) (.app | default .name) }}
{{- with .types }}{{ $labels = printf "%s, type=~%q" $labels (join "|" .) }}{{ end }}
{{- $least := .keda.minReplicas | default 0 | int }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "jobyard.metadata" (list $ (printf "-%s-executor" .name)) | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ $name }}-executor
  minReplicaCount: {{ $least }}
  maxReplicaCount: {{ int .keda.maxReplicas }}
  pollingInterval: 10
  cooldownPeriod: 300
  # Jobs must still run while Prometheus is away.
  fallback: {failureThreshold: 3, replicas: {{ max $least (min 2 .keda.maxReplicas) }}}
  # Every overview-api reports the same gauges, hence `max`. The trigger that asks for more executors wins.
  triggers:
    - name: slots
      type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote $.Values.monitoring.prometheusUrl }}
        # No series means that nobody knows the backlog, not that there is none.
        ignoreNullValues: "false"
        threshold: {{ include "jobyard.slots" $pool | quote }}
        query: |
          sum(max by (type) (
            jobyard_ready_slots{ {{- $labels -}} }
            + jobyard_running_slots{ {{- $labels -}} }
          ))
    # Pollers take no slots, but need one executor however many they are.
    - name: pollers
      type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote $.Values.monitoring.prometheusUrl }}
        ignoreNullValues: "false"
        threshold: "1"
        query: |
          max(
            jobyard_ready_jobs{ {{- $labels -}} }
            + jobyard_running_jobs{ {{- $labels -}} }
          ) > bool 0
{{- $template := include "jobyard.registerPod" (dict "root" $ "name" (print $name "-register") "component" "register" "own" $pool "pods" .pods) }}
---
# At zero replicas a deploy starts no pod, so this declares the new version's job types and tasks.
# A Job cannot be changed, so each version of it has a name of its own.
apiVersion: batch/v1
kind: Job
metadata: {{- include "jobyard.metadata" (list $ (printf "-%s-register-%s" .name (sha256sum $template | trunc 8))) | nindent 2 }}
spec:
  # At a first install, the services may take minutes to start.
  backoffLimit: 20
  template: {{- $template | nindent 4 }}
{{- end }}
{{- end }}
