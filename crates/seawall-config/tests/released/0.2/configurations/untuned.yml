seawall.pipelines:
  feed:
    timeout: {timeout-duration: 20s, idle-timeout: 45s}
    circuit-breaker: {outage-after: 2s, probe-interval: 100ms}
    adaptive-limit: {oldest-first: true}
    attempt-timeout: {timeout-duration: adaptive, idle-timeout: 15s}
    http: {idle-timeout: 1m}
