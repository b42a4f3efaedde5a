{{- $name := print (include "jobyard.name" .) "-doctor" }}
{{- $variables := print (include "jobyard.env.servers" .) (include "jobyard.env.scheduler" .) (include "jobyard.env.overview-api" .) }}
{{- $pod := dict "root" . "name" $name "component" "doctor" "own" .Values "image" (include "jobyard.image" .) "variables" $variables "resources" (include "jobyard.fewResources" . | fromYaml) }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $metadata := merge (dict "annotations" $hook) (include "jobyard.podMetadata" $pod | fromYaml) (include "jobyard.metadata" (list . "-doctor") | fromYaml) }}
apiVersion: v1
kind: Pod
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  restartPolicy: Never
  {{- include "jobyard.podSpec" $pod | nindent 2 }}
  containers:
    - name: doctor
      command: [jobyard, doctor, --running]
      {{- include "jobyard.container" $pod | nindent 6 }}
  {{- include "jobyard.volumes" $pod | nindent 2 }}
