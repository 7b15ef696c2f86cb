rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ebbtide_oldest_teardown_seconds{pool="cloud", instance="a"}', values: 0+60x20}
      - {series: 'ebbtide_oldest_teardown_seconds{pool="cloud", instance="b"}', values: 0+60x20}
      - {series: 'ebbtide_processes{role="beat"}', values: 1 1 0x10}
    alert_rule_test:
      - {eval_time: 14m, alertname: EbbtideTeardownStuck, exp_alerts: []}
      - eval_time: 17m
        alertname: EbbtideTeardownStuck
        exp_alerts:
          - exp_labels: {pool: cloud, severity: critical}
            exp_annotations: {summary: "An instance of pool cloud will not go, and still bills. See ebbtide instances."}
      - eval_time: 5m
        alertname: EbbtideProcessMissing
        exp_alerts:
          - {exp_labels: {role: beat, severity: critical}, exp_annotations: {summary: No beat is running.}}
