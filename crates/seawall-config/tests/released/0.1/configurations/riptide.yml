riptide:
  defaults:
    connections: {connect-timeout: 150 milliseconds, socket-timeout: 2 seconds}
  clients:
    orders:
      base-url: https://orders.example
      transient-fault-detection.enabled: true
      threads: {min-size: 2, max-size: 8, queue-size: 4}
      retry:
        enabled: true
        max-retries: 3
        max-duration: 20 seconds
        backoff: {enabled: true, delay: 50 milliseconds, max-delay: 1 second}
      circuit-breaker: {enabled: true, failure-threshold: 3 out of 5, delay: 30 seconds}
      backup-request: {enabled: true, delay: 75 milliseconds}
      timeouts: {enabled: true, global: 1 minute}
