firefly.data:
  orchestration.resiliency:
    circuit-breaker-failure-rate-threshold: 45.0
    retry-wait-duration: 2s
    bulkhead-enabled: true
  enrichment.providers:
    credit:
      retry-max-attempts: 5
      rate-limiter-enabled: true
      rate-limiter-limit-for-period: 20
      timeout-duration: 15s
    ratings:
      circuit-breaker-enabled: false
      retry-wait-duration-ms: 700
