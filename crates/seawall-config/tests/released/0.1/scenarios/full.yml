name: Sale day
description: Traffic triples, and then the database slows down.
duration: 1m 30s
preset: adaptive
traffic:
  rate: 80/s
  clients: 4
  timeout: 500ms
service:
  workers: 6
  latency: 25ms
  jitter: 10%
  failure-rate: 0.5%
  slow-rate: 2
  slow-latency: 0.3s
faults:
  - {from: 20s, until: 1m, rate: 240}
  - from: 45s
    workers: 3
    latency: 80ms
    jitter: 30
    failure-rate: 15%
    slow-rate: 5%
    slow-latency: 1s
