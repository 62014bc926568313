# Prometheus alert rules for Seawall. `promtool test rules alerts.test.yml` tries each one.
groups:
  - name: seawall
    rules:
      # A breaker in an outage goes half-open every few seconds, so one look at it proves nothing.
      - alert: SeawallBreakerOpen
        expr: avg_over_time((seawall_circuit_breaker_state > bool 0)[2m:15s]) > 0.5
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The breaker {{ $labels.name }} on {{ $labels.instance }} keeps refusing calls.

      - alert: SeawallCallsFailing
        expr: |
          sum by (job, name) (rate(seawall_calls_total{outcome=~"failed|rejected"}[5m]))
            / sum by (job, name) (rate(seawall_calls_total{outcome!="cancelled"}[5m])) > 0.1
          and sum by (job, name) (rate(seawall_calls_total[5m])) > 0.1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 10% of the calls through {{ $labels.name }} fail or are rejected.

      - alert: SeawallCallsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, name, le) (rate(seawall_call_duration_seconds_bucket[5m]))) > 2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The 99th percentile of {{ $labels.name }} is over 2 seconds.

      - alert: SeawallLimitRejecting
        expr: sum by (job, name, policy) (rate(seawall_rejections_total{policy!="circuit_breaker"}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.policy }} of {{ $labels.name }} keeps turning calls away.

      - alert: SeawallRetryBudgetSpent
        expr: sum by (job, name) (rate(seawall_retry_budget_attempts_total{outcome="rejected"}[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The calls through {{ $labels.name }} want more retries than their budget allows.

      - alert: SeawallStoreUnreachable
        expr: max by (job, instance) (seawall_fleet_degraded) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The shared policies on {{ $labels.instance }} cannot reach their store, and decide alone.

      - alert: SeawallReloadFailed
        expr: seawall_config_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The configuration files on {{ $labels.instance }} hold an edit that failed to load.

      - alert: SeawallInjectingFaults
        expr: seawall_fault_injector_active == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The fault injector {{ $labels.name }} on {{ $labels.instance }} has been on for an hour.
