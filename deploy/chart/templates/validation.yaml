{{- /* What values.schema.json cannot refuse, or not with a clear message. */}}
{{- $name := include "jobyard.name" . }}
{{- $faults := list }}

{{- if not (regexMatch "^[a-z][a-z0-9-]{0,39}$" $name) }}
  {{- $faults = append $faults (printf "%q cannot begin the objects' names: set fullnameOverride to at most 40 letters, digits and hyphens, with a letter first" $name) }}
{{- end }}

{{- range $server := list "postgresql" "nats" }}
  {{- $values := get $.Values $server }}
  {{- if and $values.bundled (or $values.external.secret $values.external.caFile) }}
    {{- $faults = append $faults (printf "%s.external is filled in, but would not be used: set %s.bundled to false" $server $server) }}
  {{- else if not (or $values.bundled $values.external.secret) }}
    {{- $faults = append $faults (printf "%s.bundled is false: set %s.external.secret to the Secret that holds your server's URL" $server $server) }}
  {{- else if and $values.external.caFile (not $.Values.authoritiesConfigMap) }}
    {{- $faults = append $faults (printf "%s.external.caFile is a key of a ConfigMap: name that in authoritiesConfigMap" $server) }}
  {{- end }}
{{- end }}

{{- with .Values.postgresql.external }}
  {{- if and (eq .sslMode "verify-ca") (not .caFile) }}
    {{- $faults = append $faults "postgresql.external.sslMode is verify-ca: set postgresql.external.caFile, or use verify-full" }}
  {{- end }}
{{- end }}

{{- $installed := lookup "apps/v1" "Deployment" .Release.Namespace (print $name "-scheduler") }}
{{- if and .Values.postgresql.bundled (eq (dig "metadata" "annotations" "jobyard/postgresql" "" $installed) "external") }}
  {{- $faults = append $faults "this release uses your own PostgreSQL, and these values would move it to the bundled one, without its jobs: pass your values file again, or uninstall first if you mean it" }}
{{- end }}

{{- if .Values.nats.bundled }}
  {{- $owners := dict }}
  {{- range (include "jobyard.natsUsers" . | fromJson).users }}
    {{- $password := include "jobyard.natsPassword" . }}
    {{- if hasKey $owners $password }}
      {{- $faults = append $faults (printf "the NATS users %s and %s would share the password %s: rename one" (get $owners $password) . $password) }}
    {{- end }}
    {{- $_ := set $owners $password . }}
  {{- end }}
  {{- if hasKey .Values.nats.apps "system" }}
    {{- $faults = append $faults "nats.apps: the app \"system\" is Jobyard's own" }}
  {{- end }}
{{- else if or .Values.nats.apps .Values.nats.subscribers }}
  {{- $faults = append $faults "nats.apps and nats.subscribers are for the bundled NATS: make the users of your own with `jobyard nats-users`" }}
{{- end }}

{{- $pools := dict }}
{{- range $pool := .Values.executors }}
  {{- $wrong := list }}
  {{- if hasKey $pools .name }}{{ $wrong = append $wrong "two pools have this name" }}{{ end }}
  {{- $_ := set $pools .name true }}
  {{- if eq (.app | default .name) "system" }}
    {{- $wrong = append $wrong "the app \"system\" is Jobyard's own: set app to yours" }}
  {{- end }}
  {{- /* The longest names made of the two are those of the pool's Job and of KEDA's autoscaler. */}}
  {{- if gt (len (print $name .name)) 44 }}
    {{- $wrong = append $wrong (printf "its name and %q may have 44 characters together: shorten it, or set fullnameOverride" $name) }}
  {{- end }}
  {{- if and $.Values.nats.bundled .natsSecret }}
    {{- $wrong = append $wrong "natsSecret is for an external NATS: leave it out, or set nats.bundled to false" }}
  {{- else if not (or $.Values.nats.bundled .natsSecret) }}
    {{- $wrong = append $wrong "set natsSecret to the Secret that holds its JOBYARD_NATS_URL" }}
  {{- end }}
  {{- range .args }}
    {{- if regexMatch "^--(slots|grace|types|probe-host|probe-port)(=|$)" . }}
      {{- $wrong = append $wrong (printf "the chart gives %s itself: use the pool's slots, graceSeconds and types" (splitList "=" . | first)) }}
    {{- end }}
  {{- end }}
  {{- with .keda }}
    {{- if hasKey $pool "replicas" }}{{ $wrong = append $wrong "give replicas or keda, not both" }}{{ end }}
    {{- if not $.Values.monitoring.enabled }}{{ $wrong = append $wrong "keda reads the backlog from Prometheus: set monitoring.enabled" }}{{ end }}
    {{- if gt (int .minReplicas) (int .maxReplicas) }}{{ $wrong = append $wrong "keda.minReplicas is above keda.maxReplicas" }}{{ end }}
  {{- end }}
  {{- range $wrong }}{{ $faults = append $faults (printf "the pool %s: %s" $pool.name .) }}{{ end }}
{{- end }}

{{- range $option, $needed := dict "ingress" list "gateway" (list "parentRefs") "sso" (list "issuer" "clientId" "secret" "groups") }}
  {{- $values := get $.Values $option }}
  {{- if and $values.enabled (not $.Values.host) }}
    {{- $faults = append $faults (printf "%s.enabled needs host, such as jobyard.example.com" $option) }}
  {{- end }}
  {{- range $needed }}
    {{- if and $values.enabled (not (get $values .)) }}
      {{- $faults = append $faults (printf "%s.enabled needs %s.%s" $option $option .) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if ne (empty .Values.mail.secret) (empty .Values.mail.from) }}
  {{- $faults = append $faults "mail needs both mail.secret and mail.from" }}
{{- end }}

{{- with $faults }}{{ fail (printf "\n- %s" (join "\n- " .)) }}{{ end }}
