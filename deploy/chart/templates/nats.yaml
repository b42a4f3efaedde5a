{{- if .Values.nats.bundled }}
{{- $name := print (include "jobyard.name" .) "-nats" }}
{{- $pod := dict "root" . "name" $name "component" "nats" "user" 1000 }}
{{- $nats := include "jobyard.natsUsers" . | fromJson }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "jobyard.metadata" (list . "-nats") | nindent 2 }}
spec:
  serviceName: {{ $name }}
  # Otherwise an upgrade would not replace a pod that cannot start.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata: {{- include "jobyard.podMetadata" $pod | nindent 6 }}
    spec:
      {{- include "jobyard.podSpec" $pod | nindent 6 }}
      initContainers:
        # So the users have just the permissions that this version of Jobyard needs.
        - name: users
          image: {{ include "jobyard.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [sh, -c, 'jobyard nats-users "$@" >/etc/jobyard/users.conf', sh]
          {{- with $nats.options }}
          args: {{ toJson . }}
          {{- end }}
          resources: {{- include "jobyard.fewResources" . | nindent 12 }}
          {{- include "jobyard.confined" . | nindent 10 }}
          volumeMounts:
            - {name: users, mountPath: /etc/jobyard}
      containers:
        - name: nats
          image: {{ quote .Values.nats.image }}
          command: [nats-server, --config=/etc/jobyard/users.conf, --jetstream, --store_dir=/data]
          args: [--addr=0.0.0.0, --port=4222, --http_port=8222]
          env:
            # Go does not know the memory limit, and would let the heap double before it collects.
            - {name: GOMEMLIMIT, value: {{ .Values.nats.goMemoryLimit }}}
            {{- range $nats.users }}
            {{- include "jobyard.env.password" (list $ (include "jobyard.natsPassword" .)) | trim | nindent 12 }}
            {{- end }}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitoring, containerPort: 8222}
          readinessProbe:
            httpGet: {path: /healthz, port: monitoring}
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {{- toYaml .Values.nats.resources | nindent 12 }}
          {{- include "jobyard.confined" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: users, mountPath: /etc/jobyard, readOnly: true}
      volumes:
        - name: users
          emptyDir: {}
  {{- include "jobyard.claim" .Values.nats | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "jobyard.metadata" (list . "-nats") | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: nats, port: 4222, targetPort: nats}
{{- end }}
