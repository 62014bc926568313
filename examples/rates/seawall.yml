# Edit a limit while the service runs, and it takes effect within a second.
seawall:
  pipelines:
    # Admits the requests that the service gets. Its deadline also bounds the calls below.
    api:
      timeout: {timeout-duration: 5s}
      rate-limiter: {limit-for-period: 100, limit-refresh-period: 1s, timeout-duration: 0s}
      bulkhead: {max-concurrent-calls: 50}

    # Falls back from one provider to the other. It gives up on the first soon, to leave time for that.
    either:
      timeout: {timeout-duration: 1500ms}

    # The provider that is asked first.
    primary:
      retry: {max-attempts: 2, wait-duration: 50ms}
      circuit-breaker:
        sliding-window-size: 10
        minimum-number-of-calls: 4
        wait-duration-in-open-state: 5s
        permitted-number-of-calls-in-half-open-state: 2
      attempt-timeout: {timeout-duration: 700ms}
      http:
        base-url: https://primary.example/v1
        connect-timeout: 300ms

    # The fallback, which charges by the call.
    backup:
      preset: standard
      rate-limiter: {limit-for-period: 10, limit-refresh-period: 1s, timeout-duration: 0s}
      http:
        base-url: https://backup.example/v1
