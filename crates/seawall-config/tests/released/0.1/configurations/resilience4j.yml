resilience4j:
  circuitbreaker:
    configs:
      default: {slidingWindowSize: 20, registerHealthIndicator: true}
      strict:
        slidingWindowType: TIME_BASED
        failureRateThreshold: 30
        slowCallDurationThreshold: 2000
        waitDurationInOpenState: 10s
        recordExceptions: [java.io.IOException, java.util.concurrent.TimeoutException]
    instances:
      stock: {baseConfig: strict, permittedNumberOfCallsInHalfOpenState: 4}
      legacy: {ringBufferSizeInClosedState: 8}
  retry:
    instances:
      stock:
        maxAttempts: 4
        waitDuration: PT0.2S
        enableExponentialBackoff: true
        ignoreExceptions: org.springframework.web.client.HttpClientErrorException
  ratelimiter:
    instances.stock: {limitForPeriod: 40, limitRefreshPeriod: 1s}
  timelimiter:
    instances.stock.timeoutDuration: 3s
  bulkhead:
    bulkhead-aspect-order: 1
    instances.stock: {maxConcurrentCalls: 12, maxWaitDuration: 10ms}
  thread-pool-bulkhead:
    instances.reports: {coreThreadPoolSize: 2, maxThreadPoolSize: 4}
