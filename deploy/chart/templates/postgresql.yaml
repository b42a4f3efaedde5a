{{- if .Values.postgresql.bundled }}
{{- $name := print (include "jobyard.name" .) "-postgres" }}
{{- $pod := dict "root" . "name" $name "component" "postgres" "user" 999 }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "jobyard.metadata" (list . "-postgres") | nindent 2 }}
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
      containers:
        - name: postgres
          image: {{ quote .Values.postgresql.image }}
          # Statements and the details of errors quote job arguments, which must stay out of logs.
          args: [postgres, --log_min_error_statement=panic, --log_error_verbosity=terse, --max_connections=200]
          env:
            - {name: POSTGRES_USER, value: jobyard}
            - {name: POSTGRES_DB, value: jobyard}
            {{- include "jobyard.env.password" (list . "POSTGRES_PASSWORD") | trim | nindent 12 }}
            # A folder of its own, because the top of a volume belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=jobyard]}
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {{- toYaml .Values.postgresql.resources | nindent 12 }}
          {{- include "jobyard.confined" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: sockets, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: sockets
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        # A container's own 64 MB is too little for a large parallel query.
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 512Mi}
  {{- include "jobyard.claim" .Values.postgresql | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "jobyard.metadata" (list . "-postgres") | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
{{- end }}
