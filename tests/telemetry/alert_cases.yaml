# For `promtool test rules`. A sample each minute. A case without exp_alerts expects none.
rule_files:
  - ../../deploy/alerts/rules.yaml
tests:
  - name: an old backlog alerts once however many replicas report it, and a short one never
    interval: 1m
    input_series:
      - {series: 'jobyard_oldest_ready_seconds{app="shop", type="pay", instance="a"}', values: 0+60x20}
      - {series: 'jobyard_oldest_ready_seconds{app="shop", type="pay", instance="b"}', values: 0+60x20}
      - {series: 'jobyard_oldest_ready_seconds{app="shop", type="mail"}', values: 590x20}
    alert_rule_test:
      - {alertname: JobyardOldBacklog, eval_time: 15m}
      - alertname: JobyardOldBacklog
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, type: pay}
            exp_annotations:
              summary: A pay job of shop has been ready for 16m 0s
              runbook_url: docs/runbook.md#jobyardoldbacklog

  - name: a rare job's one failure alerts for a while, and a few among many on another scheduler do not
    interval: 1m
    input_series:
      - {series: 'jobyard_job_events_total{app="shop", type="payroll", event="failed", instance="a"}', values: 0x9 1x50}
      - {series: 'jobyard_job_events_total{app="shop", type="payroll", event="completed", instance="a"}', values: 0x60}
      - {series: 'jobyard_job_events_total{app="shop", type="mail", event="failed", instance="a"}', values: 0+5x60}
      - {series: 'jobyard_job_events_total{app="shop", type="mail", event="completed", instance="b"}', values: 0+95x60}
      - {series: 'jobyard_job_events_total{app="shop", type="idle", event="failed", instance="a"}', values: 7x60}
    alert_rule_test:
      - {alertname: JobyardJobsFailing, eval_time: 9m}
      - alertname: JobyardJobsFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, type: payroll}
            exp_annotations:
              summary: 100% of the payroll jobs of shop fail for good
              runbook_url: docs/runbook.md#jobyardjobsfailing
      - {alertname: JobyardJobsFailing, eval_time: 45m}

  - name: retries alert only when they are most attempts, and last
    interval: 1m
    input_series:
      - {series: 'jobyard_job_events_total{app="shop", type="sync", event="retrying", instance="a"}', values: 0+3x30}
      - {series: 'jobyard_job_events_total{app="shop", type="sync", event="completed", instance="a"}', values: 0+1x30}
      - {series: 'jobyard_job_events_total{app="shop", type="mail", event="retrying", instance="a"}', values: 0+1x30}
      - {series: 'jobyard_job_events_total{app="shop", type="mail", event="completed", instance="a"}', values: 0+3x30}
      - {series: 'jobyard_job_events_total{app="shop", type="blip", event="retrying", instance="a"}', values: 0 50x29}
    alert_rule_test:
      - {alertname: JobyardJobsRetrying, eval_time: 14m}
      - alertname: JobyardJobsRetrying
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, app: shop, type: sync}
            exp_annotations:
              summary: 75% of the sync attempts of shop end in a retry
              runbook_url: docs/runbook.md#jobyardjobsretrying

  - name: a blocked lane alerts in its own namespace until it is freed
    interval: 1m
    input_series:
      - {series: 'jobyard_blocked_lanes{namespace="live", app="shop", queue="ledger", instance="a"}', values: 2x5 0x5}
      - {series: 'jobyard_blocked_lanes{namespace="live", app="shop", queue="ledger", instance="b"}', values: 2x5 0x5}
      - {series: 'jobyard_blocked_lanes{namespace="staging", app="shop", queue="ledger", instance="c"}', values: 0x10}
    alert_rule_test:
      - alertname: JobyardLaneBlocked
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: live, app: shop, queue: ledger}
            exp_annotations:
              summary: "The queue ledger of shop has blocked lanes: 2"
              runbook_url: docs/runbook.md#jobyardlaneblocked
      - {alertname: JobyardLaneBlocked, eval_time: 7m}

  - name: halted tasks alert, and those that someone disabled do not
    interval: 1m
    input_series:
      - {series: 'jobyard_tasks{app="shop", type="sync", state="paused"}', values: 1x5 stale}
      - {series: 'jobyard_tasks{app="shop", type="report", state="suspended"}', values: 1x5 stale}
      - {series: 'jobyard_tasks{app="shop", type="tidy", state="disabled"}', values: 1x10}
      - {series: 'jobyard_tasks{app="shop", type="bill", state="active"}', values: 1x10}
    alert_rule_test:
      - alertname: JobyardTaskPaused
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, app: shop, type: sync}
            exp_annotations:
              summary: A sync task of shop is paused after errors
              runbook_url: docs/runbook.md#jobyardtaskpaused
      - {alertname: JobyardTaskPaused, eval_time: 7m}
      - alertname: JobyardTaskSuspended
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, app: shop, type: report, state: suspended}
            exp_annotations:
              summary: A report task of shop is suspended, and makes no runs
              runbook_url: docs/runbook.md#jobyardtasksuspended
      - {alertname: JobyardTaskSuspended, eval_time: 7m}

  - name: a lost server alerts, and a draining one does not
    interval: 1m
    input_series:
      - {series: 'jobyard_servers{app="shop", state="lost"}', values: 0x4 1x5}
      - {series: 'jobyard_servers{app="shop", state="draining"}', values: 3x10}
    alert_rule_test:
      - {alertname: JobyardServerLost, eval_time: 4m}
      - alertname: JobyardServerLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, app: shop, state: lost}
            exp_annotations:
              summary: "shop has lost servers: 1"
              runbook_url: docs/runbook.md#jobyardserverlost

  - name: an outbox that is stuck alerts, and a busy one does not
    interval: 1m
    input_series:
      - {series: 'jobyard_oldest_outbox_seconds{app="shop"}', values: 0+60x10}
      - {series: 'jobyard_oldest_outbox_seconds{app="busy"}', values: 20x10}
    alert_rule_test:
      - {alertname: JobyardOutboxGrowing, eval_time: 6m}
      - alertname: JobyardOutboxGrowing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, app: shop}
            exp_annotations:
              summary: Events of shop have waited 8m 0s to be published
              runbook_url: docs/runbook.md#jobyardoutboxgrowing

  - name: a service is down when no replica is ready or there, and gauges are missed when no replica has them
    interval: 1m
    input_series:
      - {series: 'jobyard_service_ready{component="scheduler", instance="a"}', values: 0x20}
      - {series: 'jobyard_service_ready{component="scheduler", instance="b"}', values: 1x9 0x10}
      - {series: 'jobyard_service_ready{component="settings-service", instance="c"}', values: 1x9 stale}
      - {series: 'jobyard_service_ready{component="overview-api", instance="d"}', values: 1x20}
      - {series: 'jobyard_service_ready{component="executor", instance="e"}', values: 0x20}
      - {series: 'jobyard_oldest_outbox_seconds{app="system"}', values: 0x20}
      - {series: 'jobyard_oldest_ready_seconds{app="shop", type="pay"}', values: 0x9 stale}
    alert_rule_test:
      - {alertname: JobyardServiceDown, eval_time: 9m}
      - alertname: JobyardServiceDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, component: scheduler}
            exp_annotations:
              summary: No scheduler is ready
              runbook_url: docs/runbook.md#jobyardservicedown
          - exp_labels: {severity: critical, component: settings-service}
            exp_annotations:
              summary: No settings-service is ready
              runbook_url: docs/runbook.md#jobyardservicedown
      - {alertname: JobyardGaugesMissing, eval_time: 9m}
      - alertname: JobyardGaugesMissing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No overview-api can read all its gauges, so some of these alerts cannot fire
              runbook_url: docs/runbook.md#jobyardgaugesmissing
