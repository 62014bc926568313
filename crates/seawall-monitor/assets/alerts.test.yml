# Each alert fires for `bad`, and none for `good`.
rule_files: [alerts.yml]
evaluation_interval: 15s
tests:
  - interval: 1m
    input_series:
      - { series: 'seawall_circuit_breaker_state{name="bad"}', values: 0+0x63 1 2 1 2 1 1 2 }
      - { series: 'seawall_circuit_breaker_state{name="good"}', values: 0+0x69 1 }
      - { series: 'seawall_calls_total{name="bad",outcome="succeeded"}', values: 0+85x70 }
      - { series: 'seawall_calls_total{name="bad",outcome="failed"}', values: 0+8x70 }
      - { series: 'seawall_calls_total{name="bad",outcome="rejected"}', values: 0+7x70 }
      - { series: 'seawall_calls_total{name="good",outcome="succeeded"}', values: 0+95x70 }
      - { series: 'seawall_calls_total{name="good",outcome="failed"}', values: 0+5x70 }
      - { series: 'seawall_calls_total{name="good and quiet",outcome="failed"}', values: 0+1x70 }
      - { series: 'seawall_call_duration_seconds_bucket{name="bad",le="2.0"}', values: 0+95x70 }
      - { series: 'seawall_call_duration_seconds_bucket{name="bad",le="3.0"}', values: 0+100x70 }
      - { series: 'seawall_call_duration_seconds_bucket{name="bad",le="+Inf"}', values: 0+100x70 }
      - { series: 'seawall_call_duration_seconds_bucket{name="good",le="2.0"}', values: 0+100x70 }
      - { series: 'seawall_call_duration_seconds_bucket{name="good",le="+Inf"}', values: 0+100x70 }
      - { series: 'seawall_rejections_total{name="bad",policy="bulkhead"}', values: 0+60x70 }
      - { series: 'seawall_rejections_total{name="good",policy="bulkhead"}', values: 9+0x70 }
      - { series: 'seawall_retry_budget_attempts_total{name="bad",outcome="rejected"}', values: 0+60x70 }
      - { series: 'seawall_retry_budget_attempts_total{name="good",outcome="granted"}', values: 0+60x70 }
      - { series: 'seawall_fleet_degraded{instance="bad"}', values: 1+0x70 }
      - { series: 'seawall_fleet_degraded{instance="good"}', values: 0+0x69 1 }
      - { series: 'seawall_config_last_reload_successful{instance="bad"}', values: 0+0x70 }
      - { series: 'seawall_config_last_reload_successful{instance="good"}', values: 1+0x70 }
      - { series: 'seawall_fault_injector_active{name="bad"}', values: 1+0x70 }
      - { series: 'seawall_fault_injector_active{name="good"}', values: 0+0x40 1+0x29 }
    promql_expr_test:
      - expr: count by (alertname, name, instance) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="SeawallBreakerOpen",name="bad"}', value: 1 }
          - { labels: '{alertname="SeawallCallsFailing",name="bad"}', value: 1 }
          - { labels: '{alertname="SeawallCallsSlow",name="bad"}', value: 1 }
          - { labels: '{alertname="SeawallLimitRejecting",name="bad"}', value: 1 }
          - { labels: '{alertname="SeawallRetryBudgetSpent",name="bad"}', value: 1 }
          - { labels: '{alertname="SeawallStoreUnreachable",instance="bad"}', value: 1 }
          - { labels: '{alertname="SeawallReloadFailed",instance="bad"}', value: 1 }
          - { labels: '{alertname="SeawallInjectingFaults",name="bad"}', value: 1 }
