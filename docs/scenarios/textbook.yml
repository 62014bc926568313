# A retry, a breaker and a time limiter, each with Resilience4j's defaults.
resilience4j:
  retry.instances.textbook.max-attempts: 3
  circuitbreaker.instances.textbook.failure-rate-threshold: 50
  timelimiter.instances.textbook.timeout-duration: 1s
