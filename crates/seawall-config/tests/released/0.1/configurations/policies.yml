# Every policy, under the names that `seawall check` prints.
seawall:
  pipelines:
    full:
      timeout: {enabled: true, timeout-duration: 2m, event-consumer-buffer-size: 11}
      retry:
        enabled: true
        max-attempts: 4
        max-duration: 1m 30s
        wait-duration: 250ms
        enable-exponential-backoff: true
        exponential-backoff-multiplier: 3
        exponential-max-wait-duration: 4s
        enable-randomized-wait: true
        randomized-wait-factor: 0.25
        whole-milliseconds: true
        max-retry-after: 7s
        retry-exceptions: [io, timeout, client-timeout, http-429, http-5xx]
        ignore-exceptions: [http-4xx]
        fail-after-max-attempts: true
        event-consumer-buffer-size: 12
        budget: {enabled: true, percent: 15%, minimum: 6, window: 20s}
      hedge:
        enabled: true
        delay: 300ms
        percentile: 97.5
        min-delay: 5ms
        max-delay: 900ms
        max-attempts: 3
        budget: {enabled: true, percent: 8, minimum: 2, window: 15s}
      circuit-breaker:
        enabled: true
        sliding-window-type: TIME_BASED
        sliding-window-size: 30
        max-window: 5m
        minimum-number-of-calls: 25
        failure-rate-threshold: 40
        slow-call-duration-threshold: 1.5s
        slow-call-rate-threshold: 70
        count-hanging-calls: true
        record-exceptions: [any]
        ignore-exceptions: [breaker-open, rate-limited, bulkhead-full, overloaded, throttled]
        initial-state: METRICS_ONLY
        automatic-transition-from-open-to-half-open-enabled: true
        permitted-number-of-calls-in-half-open-state: 7
        ramp-up-duration: 12s
        max-wait-duration-in-half-open-state: 45s
        transition-to-state-after-wait-duration: BY_RESULTS
        wait-duration-in-open-state: PT8S
        enable-exponential-backoff: true
        exponential-backoff-multiplier: 1.5
        exponential-max-wait-duration-in-open-state: 2 minutes
        enable-randomized-wait: true
        randomized-wait-factor: 0.1
        whole-milliseconds: true
        register-health-indicator: true
        allow-health-indicator-to-fail: true
        event-consumer-buffer-size: 13
      adaptive-throttle:
        {enabled: true, window: 40s, minimum-number-of-calls: 14, failure-rate-threshold: 22, max-rejection-rate: 80}
      rate-limiter:
        enabled: true
        limit-for-period: 600
        limit-refresh-period: 2s
        timeout-duration: 35ms
        smooth-burst: 9
        drain-on: [http-429]
        register-health-indicator: yes
        allow-health-indicator-to-fail: off
        event-consumer-buffer-size: 14
      adaptive-limit:
        {enabled: true, initial-limit: 30, min-limit: 3, max-limit: 300, tolerance: 2.5, max-wait-duration: 45ms, max-waiting: 60}
      bulkhead:
        {enabled: true, max-concurrent-calls: 70, max-wait-duration: 55ms, max-waiting: 80, event-consumer-buffer-size: 15}
      attempt-timeout: {enabled: true, timeout-duration: 5s, event-consumer-buffer-size: 16}
      thread-pool-bulkhead:
        enabled: true
        core-thread-pool-size: 2
        max-thread-pool-size: 6
        queue-capacity: 18
        keep-alive-duration: 25s
        grow-first: true
        stack-size: 262144
        event-consumer-buffer-size: 17
      fault-injector: {enabled: true, active: false, failure-rate: 0.5%, latency: 65ms, latency-rate: 12, seed: 42}
      http:
        base-url: https://shop.example/v1
        url-resolution: rfc
        connect-timeout: 750ms
        read-timeout: 6s
        transient-fault-detection: false
        retry-default-statuses: false

    # The default of every key.
    empty:
      timeout:
      retry:
      hedge:
      circuit-breaker:
      adaptive-throttle:
      rate-limiter:
      adaptive-limit:
      bulkhead:
      attempt-timeout:
      thread-pool-bulkhead:
      fault-injector:
      http:

    standard: {preset: standard}
    adaptive: {preset: adaptive}
    hedged: {preset: hedged}

    api.example.com:
      order: [bulkhead, attempt-timeout, retry]
      retry: {max-attempts: unlimited, max-duration: none}
      attempt-timeout: &second {timeout-duration: 1s}
      bulkhead: {}
    merged:
      timeout: {<<: *second}
