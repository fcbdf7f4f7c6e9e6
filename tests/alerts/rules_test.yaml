rule_files: [../../deploy/alerts.yaml]
tests:
  - name: an app that is mostly down alerts, and a blip or one blind replica does not
    interval: 1m
    input_series:
      - {series: 'reconciler_app_healthy{app="down", instance="a"}', values: 1 1 0 0 0 0 1 0 0 0 0}
      - {series: 'reconciler_app_healthy{app="blip", instance="a"}', values: 1 1 1 1 1 1 1 1 0 1 1}
      - {series: 'reconciler_app_healthy{app="seen", instance="a"}', values: 0x10}
      - {series: 'reconciler_app_healthy{app="seen", instance="b"}', values: 1x10}
    alert_rule_test:
      - eval_time: 9m
        alertname: ReconcilerAppUnhealthy
        exp_alerts:
          - exp_labels: {app: down, severity: critical}
            exp_annotations:
              summary: down is unhealthy, or its health is unknown
              description: "Run: reconciler status --app down"
  - name: a commit that is held alerts after a while, and so does a part that fails
    interval: 1m
    input_series:
      - {series: 'reconciler_app_deployed{app="shop"}', values: 0x300}
      - {series: 'reconciler_held_changes{app="shop"}', values: 1x300}
      - {series: 'reconciler_failing{part="git"}', values: 0x290 1x10}
    promql_expr_test:
      - eval_time: 20m
        expr: ALERTS{alertstate="firing"}
      - eval_time: 5h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="ReconcilerAppNotDeployed"}', value: 1}
          - {labels: '{alertname="ReconcilerApprovalAwaited"}', value: 1}
          - {labels: '{alertname="ReconcilerPartFailing"}', value: 1}
  - name: a daemon that stops reporting alerts
    interval: 1m
    input_series:
      - {series: 'reconciler_failing{part="git"}', values: 0 0 stale}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="ReconcilerDown"}', value: 1}
