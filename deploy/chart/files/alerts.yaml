# Written by scripts/wrap-alerts from deploy/alerts/rules.yaml.
groups:
  - name: jobyard
    rules:
      - alert: JobyardOldBacklog
        expr: max by (namespace, app, type) (jobyard_oldest_ready_seconds) > 600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A {{ $labels.type }} job of {{ $labels.app }} has been ready for {{ $value | humanizeDuration }}"
          runbook_url: docs/runbook.md#jobyardoldbacklog

      - alert: JobyardJobsFailing
        expr: |
          sum by (namespace, app, type) (increase(jobyard_job_events_total{event=~"failed|timed_out"}[30m]))
          / sum by (namespace, app, type) (increase(jobyard_job_events_total{event=~"completed|failed|timed_out"}[30m]))
          > 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.type }} jobs of {{ $labels.app }} fail for good"
          runbook_url: docs/runbook.md#jobyardjobsfailing

      # With the default settings, a job is retried for over half an hour before it counts as failed.
      - alert: JobyardJobsRetrying
        expr: |
          sum by (namespace, app, type) (increase(jobyard_job_events_total{event="retrying"}[10m]))
          / sum by (namespace, app, type) (increase(jobyard_job_events_total{event=~"retrying|completed|failed|timed_out"}[10m]))
          > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.type }} attempts of {{ $labels.app }} end in a retry"
          runbook_url: docs/runbook.md#jobyardjobsretrying

      - alert: JobyardLaneBlocked
        expr: max by (namespace, app, queue) (jobyard_blocked_lanes) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The queue {{ $labels.queue }} of {{ $labels.app }} has blocked lanes: {{ $value }}"
          runbook_url: docs/runbook.md#jobyardlaneblocked

      - alert: JobyardTaskPaused
        expr: max by (namespace, app, type) (jobyard_tasks{state="paused"}) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "A {{ $labels.type }} task of {{ $labels.app }} is paused after errors"
          runbook_url: docs/runbook.md#jobyardtaskpaused

      - alert: JobyardTaskSuspended
        expr: max by (namespace, app, type, state) (jobyard_tasks{state=~"suspended|invalid"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A {{ $labels.type }} task of {{ $labels.app }} is {{ $labels.state }}, and makes no runs"
          runbook_url: docs/runbook.md#jobyardtasksuspended

      - alert: JobyardServerLost
        expr: max by (namespace, app, state) (jobyard_servers{state=~"lost|crashed"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.app }} has {{ $labels.state }} servers: {{ $value }}"
          runbook_url: docs/runbook.md#jobyardserverlost

      # By age, because a busy app has a large outbox that drains, and a quiet one a small outbox that is stuck.
      - alert: JobyardOutboxGrowing
        expr: max by (namespace, app) (jobyard_oldest_outbox_seconds) > 60
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Events of {{ $labels.app }} have waited {{ $value | humanizeDuration }} to be published"
          runbook_url: docs/runbook.md#jobyardoutboxgrowing

      # The rules above are silent when their metrics are missing. These two are not.
      - alert: JobyardServiceDown
        expr: |
          max by (namespace, component) (jobyard_service_ready{component!="executor"}) == 0
          or absent(jobyard_service_ready{component="scheduler"})
          or absent(jobyard_service_ready{component="settings-service"})
          or absent(jobyard_service_ready{component="overview-api"})
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "No {{ $labels.component }} is ready"
          runbook_url: docs/runbook.md#jobyardservicedown

      - alert: JobyardGaugesMissing
        expr: |
          max by (namespace) (jobyard_service_ready{component="overview-api"}) == 1
          unless (max by (namespace) (jobyard_oldest_ready_seconds) and max by (namespace) (jobyard_oldest_outbox_seconds))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No overview-api can read all its gauges, so some of these alerts cannot fire"
          runbook_url: docs/runbook.md#jobyardgaugesmissing
