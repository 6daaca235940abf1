# For `promtool test rules`. Each alert has one case that must fire and others that must not.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: up{job="apilb",instance="bad"}
        values: 1 0x30
      - series: up{job="apilb",instance="blip"}
        values: 1 0 1x30
    alert_rule_test:
      - alertname: ApilbDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: apilb, instance: bad}
            exp_annotations: {summary: apilb on bad does not answer}

  - interval: 1m
    input_series:
      - series: apilb_live{job="apilb",instance="bad"}
        values: 1 0x30
      - series: apilb_live{job="apilb",instance="good"}
        values: 1x30
    alert_rule_test:
      - alertname: ApilbStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: apilb, instance: bad}
            exp_annotations: {summary: A worker of apilb on bad has stopped turning}

  - interval: 1m
    input_series:
      - series: apilb_usable_backends{job="apilb",instance="bad"}
        values: 3 0x30
      - series: apilb_usable_backends{job="apilb",instance="good"}
        values: 3 1x30
    alert_rule_test:
      - alertname: ApilbNoUsableBackend
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: apilb, instance: bad}
            exp_annotations: {summary: apilb on bad has no apiserver to send clients to}

  - interval: 1m
    input_series:
      - series: apilb_frontend_closes_total{job="apilb",instance="bad",frontend="f",reason="max_connections"}
        values: 0+5x30
      - series: apilb_frontend_closes_total{job="apilb",instance="good",frontend="f",reason="finished"}
        values: 0+5x30
      - series: apilb_frontend_closes_total{job="apilb",instance="blip",frontend="f",reason="no_backend"}
        values: 0 0 0 0 0 9x30
    alert_rule_test:
      - alertname: ApilbRefusingClients
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: apilb, instance: bad, frontend: f}
            exp_annotations: {summary: apilb on bad keeps turning clients away from f}

  - interval: 1m
    input_series:
      - series: apilb_backend_health{job="apilb",instance="one",backend="dead",state="refused"}
        values: 1x30
      - series: apilb_backend_intent{job="apilb",instance="one",backend="dead",intent="active"}
        values: 1x30
      - series: apilb_backend_health{job="apilb",instance="two",backend="dead",state="refused"}
        values: 1x30
      - series: apilb_backend_intent{job="apilb",instance="two",backend="dead",intent="active"}
        values: 1x30
      - series: apilb_backend_health{job="apilb",instance="one",backend="drained",state="refused"}
        values: 1x30
      - series: apilb_backend_intent{job="apilb",instance="one",backend="drained",intent="active"}
        values: 0x30
      - series: apilb_backend_health{job="apilb",instance="one",backend="good",state="ready"}
        values: 1x30
      - series: apilb_backend_intent{job="apilb",instance="one",backend="good",intent="active"}
        values: 1x30
    alert_rule_test:
      - alertname: ApilbBackendNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: apilb, backend: dead, state: refused}
            exp_annotations: {summary: dead is refused}

  - interval: 1m
    input_series:
      - series: apilb_backend_health_changes_total{job="apilb",instance="one",backend="flapping"}
        values: 0+1x30
      - series: apilb_backend_health_changes_total{job="apilb",instance="one",backend="restarted"}
        values: 0 1 2 3 4x30
    alert_rule_test:
      - alertname: ApilbBackendFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: apilb, backend: flapping}
            exp_annotations: {summary: The health of flapping keeps changing}

  - interval: 1m
    input_series:
      - series: apilb_backend_failovers_total{job="apilb",instance="one",backend="resetting",reason="closed_early"}
        values: 0+50x30
      - series: apilb_backend_attempts_total{job="apilb",instance="one",backend="resetting"}
        values: 0+100x30
      - series: apilb_backend_failovers_total{job="apilb",instance="one",backend="good",reason="closed_early"}
        values: 0+1x30
      - series: apilb_backend_attempts_total{job="apilb",instance="one",backend="good"}
        values: 0+100x30
    alert_rule_test:
      - alertname: ApilbBackendFailingClients
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: apilb, backend: resetting}
            exp_annotations: {summary: Over a tenth of the connections to resetting need another backend}

  - interval: 1m
    input_series:
      - series: apilb_frontend_connections{job="apilb",instance="bad",frontend="f"}
        values: 45x30
      - series: apilb_frontend_connections{job="apilb",instance="bad",frontend="g"}
        values: 45x30
      - series: apilb_max_connections{job="apilb",instance="bad"}
        values: 100x30
      - series: apilb_frontend_connections{job="apilb",instance="good",frontend="f"}
        values: 70x30
      - series: apilb_max_connections{job="apilb",instance="good"}
        values: 100x30
    alert_rule_test:
      - alertname: ApilbNearConnectionLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: apilb, instance: bad}
            exp_annotations: {summary: apilb on bad is near --max-connections}

  - interval: 1m
    input_series:
      - series: apilb_reloads_total{job="apilb",instance="bad",result="failed"}
        values: 0 1x30
      - series: apilb_reloads_total{job="apilb",instance="bad",result="ok"}
        values: 4x30
      - series: apilb_reloads_total{job="apilb",instance="mended",result="failed"}
        values: 0 1x30
      - series: apilb_reloads_total{job="apilb",instance="mended",result="ok"}
        values: 0 0 1x30
    alert_rule_test:
      - alertname: ApilbReloadFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: apilb, instance: bad, result: failed}
            exp_annotations: {summary: apilb on bad could not reload and may not survive a restart}

  - interval: 1m
    input_series:
      - series: apilb_state_file_saved{job="apilb",instance="bad"}
        values: 1 0x30
      - series: apilb_state_file_saved{job="apilb",instance="mended"}
        values: 1 0 0 1x30
    alert_rule_test:
      - alertname: ApilbStateNotSaved
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: apilb, instance: bad}
            exp_annotations: {summary: apilb on bad would lose its runtime changes at a restart}

  - interval: 1m
    input_series:
      - series: apilb_warnings{job="apilb",instance="bad",kind="discovery_failing"}
        values: 0 1x30
      - series: apilb_warnings{job="apilb",instance="bad",kind="state_not_saved"}
        values: 1x30
      - series: apilb_warnings{job="apilb",instance="blip",kind="clients_shed"}
        values: 0 1 1 0x30
    alert_rule_test:
      - alertname: ApilbWarning
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: apilb, instance: bad, kind: discovery_failing}
            exp_annotations: {summary: apilb on bad warns of discovery_failing}

  - interval: 1m
    input_series:
      - series: apilb_backend_suspect{job="apilb",instance="a",backend="bad"}
        values: 1 1 1 1 0 1x30
      - series: apilb_backend_suspect{job="apilb",instance="b",backend="bad"}
        values: 0x30
      - series: apilb_backend_suspect{job="apilb",instance="a",backend="blip"}
        values: 0 0 0 1 0x30
    alert_rule_test:
      - alertname: ApilbBackendSuspect
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: apilb, backend: bad}
            exp_annotations: {summary: bad passes its probes but fails clients}

  - interval: 1m
    input_series:
      - series: apilb_backend_certificate_expiry_timestamp_seconds{job="apilb",backend="soon"}
        values: 1200000x30
      - series: apilb_backend_certificate_expiry_timestamp_seconds{job="apilb",backend="later"}
        values: 1300000x30
      - series: apilb_backend_certificate_expiry_timestamp_seconds{job="apilb",backend="unseen"}
        values: 0x30
    alert_rule_test:
      - alertname: ApilbCertificateExpiring
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, job: apilb, backend: soon}
            exp_annotations:
              summary: The certificate of soon expires within 14 days, or has expired
