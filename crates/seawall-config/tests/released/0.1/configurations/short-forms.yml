# The blocks that may be a single value.
seawall:
  pipelines:
    search:
      timeout: 3s
      attempt-timeout: 300ms
    reports:
      time-limiter: 1m
